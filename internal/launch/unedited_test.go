package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
)

func TestAnEditToAnyFileThatSaltReadsIsNoticed(t *testing.T) {
	write := func(name, text string) func(string) error {
		return func(dir string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
	}
	for name, test := range map[string]struct {
		edit      func(dir string) error
		isNoticed bool
	}{
		"the main file":       {write("etc/master", "include: ../more/a.conf"), true},
		"a drop-in":           {write("etc/master.d/git.conf", "a: 2"), true},
		"a new drop-in":       {write("etc/master.d/new.conf", ""), true},
		"a nested include":    {write("nested/b.conf", "a: 2"), true},
		"a deleted drop-in":   {func(dir string) error { return os.Remove(dir + "/etc/master.d/git.conf") }, true},
		"a deleted main file": {func(dir string) error { return os.Remove(dir + "/etc/master") }, true},
		"the minion's file":   {write("etc/minion", ""), false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range map[string]string{
				"etc/master": "include: ../more/a.conf", "etc/master.d/git.conf": "", "more/a.conf": "include: [a.conf, ../nested/*]", "nested/b.conf": "",
			} {
				require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
				require.NoError(t, write(name, text)(dir))
			}
			changed := func() time.Time {
				files := configFiles{seen: map[string]bool{}}
				require.NoError(t, files.read(dir+"/etc/master", "master.d/*.conf"))
				return files.changed
			}
			// Clocks tick coarsely, so it may take a few starts until one is known to be later.
			var started time.Time
			gittest.Eventually(t, "a master that started after its config was written", func() bool {
				master := exec.Command("true")
				require.NoError(t, master.Start())
				started = startOf(master.Process.Pid)
				require.NoError(t, master.Wait())
				return started.After(changed())
			})

			gittest.Eventually(t, "the edit's time to differ", func() bool { return time.Since(started) > 20*time.Millisecond })
			require.NoError(t, test.edit(dir))

			assert.Equal(t, test.isNoticed, changed().After(started))
		})
	}
}
