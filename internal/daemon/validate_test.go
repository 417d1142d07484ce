package daemon_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
	"gitsnap/internal/process"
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
	assert.Contains(t, m.failure(bridge.OpPin, bridge.Pin{Env: "base", Commits: []string{bad}}), "validate failed")
	_, errors := m.deploy(bridge.Update{Commit: bad, Timeout: 3600})
	assert.Contains(t, errors, "validate failed")

	repo.Git("branch", "-D", "new")
	repo.Commit("master", files{"d/f": "mended"})
	assert.Equal(t, bridge.Changed, m.update().Result)
	assert.Equal(t, "mended", m.read("base", "d/f"))
	m.rollback()
	assert.Equal(t, "good", m.read("base", "d/f"))
}

func TestValidateRunsOncePerCommitUnlessAskedAgain(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, files{"f": "1"}), t.TempDir()
	command := `echo "$GITSNAP_COMMIT $GITSNAP_REMOTE $(cat "$GITSNAP_DIR/f")" >> ` + dir + "/runs; test -e " + dir + "/mended"
	m := serve(t, validated, repo.Path, command)
	run := head(repo) + " " + repo.Path + " 1\n"

	m.update()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mended"), nil, 0o600))
	assert.Equal(t, bridge.Failed, m.update().Result)
	assert.Equal(t, run, content(t, dir, "runs"))

	m.deploy(bridge.Update{Recheck: true})
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	repo.Git("branch", "dev", "master")
	m.deploy(bridge.Update{Recheck: true})
	assert.Equal(t, "1", m.read("base", "f"))
	assert.Equal(t, "1", m.read("v1", "f"))
	assert.Equal(t, run+run, content(t, dir, "runs"))
}

func TestValidateEndsAtItsDeadlineWithItsChildren(t *testing.T) {
	t.Parallel()
	m := serve(t, validated+"gitsnap_validate_timeout: 2", gittest.NewRepo(t, files{"f": "1"}).Path, "sleep 600 & echo $!; wait")

	outcome := m.update()

	assert.Contains(t, outcome.Error, "did not finish within the validate_timeout of 2s")
	pid, err := strconv.Atoi(outcome.ValidateOutput["master"])
	require.NoError(t, err)
	child, _ := process.Find(pid)
	gittest.Eventually(t, "the child to end", func() bool { return !child.Running() })
}

func TestALongOutputKeepsBothEndsAndNoControlCharacters(t *testing.T) {
	t.Parallel()
	m := serve(t, validated, gittest.NewRepo(t, files{"f": "1"}).Path, `printf 'first\033[2J'; seq 100000; echo last >&2; false`)

	output := m.update().ValidateOutput["master"]

	assert.Less(t, len(output), 5000)
	assert.True(t, strings.HasPrefix(output, "first?[2J1\n") && strings.HasSuffix(output, "100000\nlast"), output)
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
