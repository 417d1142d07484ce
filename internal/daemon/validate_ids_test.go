package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestNoRequestWaitsForValidate(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, nil), t.TempDir()
	var older []string
	for i := range 20 {
		older = append(older, repo.Commit("master", files{"f": fmt.Sprint("slow ", i)}))
	}
	forPin := repo.Commit("master", files{"f": "pinned"})
	bad := repo.Commit("master", files{"f": "bad"})
	repo.Commit("master", files{"f": "newest"})
	command := "cat f >> " + dir + "/runs; while grep -q slow f && ! test -e " + dir + "/go; do sleep 0.05; done; ! grep bad f"
	// An optional remote must not be left out of the environment meanwhile.
	site, config := newSite(t).start(), "gitfs_remotes: [%q: [validate: %q, validate_timeout: 50, optional: %t]]"
	m := site.connect(config, repo.Path, command, true)
	m.update()

	require.Contains(t, m.refusal(older[0]), "commit "+older[0][:7]+" is being checked by validate. Try again")
	for _, commit := range older[1:19] {
		m.refusal(commit)
	}
	assert.Contains(t, m.refusal(older[19]), "other commits are waiting for validate")

	assert.Empty(t, m.update().Error)
	call[any](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{forPin}})
	assert.Equal(t, "pinned", m.read("base", "f"))
	assert.LessOrEqual(t, strings.Count(content(t, dir, "runs"), "slow"), 1)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	gittest.Eventually(t, "the check", func() bool {
		content, _ := m.tryRead(older[0], "f")
		return content == "slow 0"
	})
	m = site.connect(config, repo.Path, command, false)
	gittest.Eventually(t, "the refusal", func() bool { return strings.Contains(m.refusal(bad), "validate failed") })
}

func TestACommitThatTheConfigOrAPinNamesIsValidatedOnceAndUnasked(t *testing.T) {
	t.Parallel()
	repo, runs := gittest.NewRepo(t, files{"f": "named"}), filepath.Join(t.TempDir(), "runs")
	named, pinned := head(repo), repo.Commit("master", files{"f": "pinned"})
	repo.Commit("master", files{"f": "newest"})
	const config = "gitsnap_poll: false\ngitfs_remotes: [%q]\ngitfs_saltenv: [old: [ref: %q], late: [ref: %q]]\n"
	repo.Commit("late", files{"f": "late"})
	late := repo.Git("rev-parse", "late")
	repo.Git("branch", "-D", "late")
	site := newSite(t).start()
	call[any](site.connect(config, repo.Path, named, late), bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{pinned}})
	restart := func() *master {
		site.restart()
		return site.connect(config+"gitsnap_validate: cat f >> "+runs, repo.Path, named, late)
	}

	m := restart()
	assert.Equal(t, []string{"named", "pinned"}, []string{m.read("old", "f"), m.read("base", "f")})
	repo.Git("branch", "late-branch", late)
	repo.Commit("late-branch", files{"f": "newest"})
	require.Empty(t, m.update().Error)
	assert.Equal(t, "late", m.read("late", "f"))

	before := content(t, runs)
	m = restart()
	assert.Equal(t, []string{"named", "pinned"}, []string{m.read("old", "f"), m.read("base", "f")})
	assert.Equal(t, before, content(t, runs))
}
