package verify_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestACommitThatFailsValidationIsNotServed(t *testing.T) {
	t.Parallel()
	const command = "! grep -r bad . && echo spoilt > d/f"
	repo := gittest.NewRepo(t, gittest.Files{"d/f": "good"})
	site := daemontest.NewSite(t).Start()
	m := site.Connect(validated, repo.Path, command)
	require.Equal(t, "good", m.Read("base", "d/f"), "the command has a copy")
	bad := repo.Commit("master", gittest.Files{"d/f": "bad hunter2"})
	repo.Commit("new", gittest.Files{"d/f": "bad"})

	assert.Contains(t, m.Update().Error, "commit "+bad[:7]+" is refused: validate failed (exit status 1)")
	assert.NotEmpty(t, m.Logged("validate failed"))
	assert.Empty(t, m.Logged("hunter2"))
	site.Restart()
	m = site.Connect(validated, repo.Path, command)

	assert.Equal(t, "good", m.Read("base", "d/f"))
	assert.Equal(t, bridge.StateFailing, m.Status().State)
	assert.Equal(t, "./d/f:bad hunter2", m.Status().ValidateOutput["master"])
	assert.Contains(t, m.Refusal("new"), "validate failed", "it has no good commit")
	assert.Contains(t, m.Refusal(bad), "validate failed")
	assert.NotContains(t, m.Refusal(bad), "hunter2")
	assert.Contains(t, m.Failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{bad}}), "validate failed")
	_, errors := m.Deploy(bridge.Update{Commit: bad, Timeout: 3600})
	assert.Contains(t, errors, "validate failed")

	repo.Git("branch", "-D", "new")
	repo.Commit("master", gittest.Files{"d/f": "mended"})
	assert.Equal(t, bridge.Changed, m.Update().Result)
	assert.Equal(t, "mended", m.Read("base", "d/f"))
	m.Rollback()
	assert.Equal(t, "good", m.Read("base", "d/f"))
}

func TestTheLastGoodCommitIsServedWhileValidateRuns(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, gittest.Files{"f": "1"}), t.TempDir()
	m := daemontest.Serve(t, "{gitfs_remotes: [%q], gitfs_update_interval: 1, gitsnap_validate: %q}",
		repo.Path, "until grep -q 1 f || test -e "+dir+"/go; do sleep 0.05; done")
	require.Equal(t, "1", m.Read("base", "f"))

	repo.Commit("master", gittest.Files{"f": "2"})
	gittest.Eventually(t, "the check to begin", func() bool { return len(m.Status().Checking) > 0 })

	assert.Equal(t, "1", m.Read("base", "f"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	m.AwaitContent("f", "2")
}
