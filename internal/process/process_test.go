package process_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/process"
)

func TestAChildIsFoundUntilItEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "held")
	require.NoError(t, os.WriteFile(path, []byte("read line"), 0o600))
	held, err := os.Open(path)
	require.NoError(t, err)
	defer held.Close()
	cmd := exec.Command("sh", path) // the script's path stands for a verb
	cmd.ExtraFiles = []*os.File{held}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	pid := cmd.Process.Pid
	gittest.Eventually(t, "its command line", func() bool { return len(process.WithVerb(path)) > 0 })

	child, isRunning := process.Find(pid)
	require.True(t, isRunning)
	assert.True(t, process.Descends(pid, os.Getppid()))
	assert.False(t, process.Descends(os.Getpid(), pid))
	assert.Equal(t, []process.Command{{PID: pid, UID: os.Geteuid(), Args: []string{"sh", path}}}, process.WithVerb(path))
	assert.Equal(t, []int{pid}, process.Holders(path, path))

	require.NoError(t, stdin.Close())
	gittest.Eventually(t, "a zombie not to count", func() bool { return !child.Running() })
}
