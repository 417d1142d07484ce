package daemon_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const validated = "gitsnap_poll: false\ngitfs_remotes: [%q]\ngitsnap_validate: %q\n"

func TestACommitThatFailsValidationIsNotServed(t *testing.T) {
	t.Parallel()
	const command = "! grep -r bad . && echo spoilt > d/f"
	repo := gittest.NewRepo(t, files{"d/f": "good"})
	site := newSite(t).start()
	m := site.connect(validated, repo.Path, command)
	require.Equal(t, "good", m.read("base", "d/f"), "the command has a copy")
	bad := repo.Commit("master", files{"d/f": "bad hunter2"})
	repo.Commit("new", files{"d/f": "bad"})

	assert.Contains(t, m.update().Error, "commit "+bad[:7]+" is refused: validate failed (exit status 1)")
	assert.NotEmpty(t, m.logged("validate failed"))
	assert.Empty(t, m.logged("hunter2"))
	site.restart()
	m = site.connect(validated, repo.Path, command)

	assert.Equal(t, "good", m.read("base", "d/f"))
	assert.Equal(t, bridge.StateFailing, m.status().State)
	assert.Equal(t, "./d/f:bad hunter2", m.status().ValidateOutput["master"])
	assert.Contains(t, m.refusal("new"), "validate failed", "it has no good commit")
	assert.Contains(t, m.refusal(bad), "validate failed")
	assert.NotContains(t, m.refusal(bad), "hunter2")
	assert.Contains(t, m.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{bad}}), "validate failed")
	_, errors := m.deploy(bridge.Update{Commit: bad, Timeout: 3600})
	assert.Contains(t, errors, "validate failed")

	repo.Git("branch", "-D", "new")
	repo.Commit("master", files{"d/f": "mended"})
	assert.Equal(t, bridge.Changed, m.update().Result)
	assert.Equal(t, "mended", m.read("base", "d/f"))
	m.rollback()
	assert.Equal(t, "good", m.read("base", "d/f"))
}

func TestTheLastGoodCommitIsServedWhileValidateRuns(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, files{"f": "1"}), t.TempDir()
	m := serve(t, "{gitfs_remotes: [%q], gitfs_update_interval: 1, gitsnap_validate: %q}",
		repo.Path, "until grep -q 1 f || test -e "+dir+"/go; do sleep 0.05; done")
	require.Equal(t, "1", m.read("base", "f"))

	repo.Commit("master", files{"f": "2"})
	gittest.Eventually(t, "the check to begin", func() bool { return len(m.status().Checking) > 0 })

	assert.Equal(t, "1", m.read("base", "f"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	m.awaitContent("f", "2")
}
