package verify_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestNoRequestWaitsForValidate(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, nil), t.TempDir()
	var older []string
	for i := range 20 {
		older = append(older, repo.Commit("master", gittest.Files{"f": fmt.Sprint("slow ", i)}))
	}
	forPin := repo.Commit("master", gittest.Files{"f": "pinned"})
	bad := repo.Commit("master", gittest.Files{"f": "bad"})
	repo.Commit("master", gittest.Files{"f": "newest"})
	command := "cat f >> " + dir + "/runs; while grep -q slow f && ! test -e " + dir + "/go; do sleep 0.05; done; ! grep bad f"
	// An optional remote must not be left out of the environment meanwhile.
	site, config := daemontest.NewSite(t).Start(), "gitfs_remotes: [%q: [validate: %q, validate_timeout: 50, optional: %t]]"
	m := site.Connect(config, repo.Path, command, true)
	m.Update()

	require.Contains(t, m.Refusal(older[0]), "commit "+older[0][:7]+" is being checked by validate. Try again")
	for _, commit := range older[1:19] {
		m.Refusal(commit)
	}
	assert.Contains(t, m.Refusal(older[19]), "other commits are waiting for validate")

	assert.Empty(t, m.Update().Error)
	daemontest.Call[any](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{forPin}})
	assert.Equal(t, "pinned", m.Read("base", "f"))
	assert.LessOrEqual(t, strings.Count(gittest.Content(t, dir, "runs"), "slow"), 1)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	gittest.Eventually(t, "the check", func() bool {
		content, _ := m.TryRead(older[0], "f")
		return content == "slow 0"
	})
	m = site.Connect(config, repo.Path, command, false)
	gittest.Eventually(t, "the refusal", func() bool { return strings.Contains(m.Refusal(bad), "validate failed") })
}

func TestACommitThatTheConfigOrAPinNamesIsValidatedOnceAndUnasked(t *testing.T) {
	t.Parallel()
	repo, runs := gittest.NewRepo(t, gittest.Files{"f": "named"}), filepath.Join(t.TempDir(), "runs")
	named, pinned := repo.Head(), repo.Commit("master", gittest.Files{"f": "pinned"})
	repo.Commit("master", gittest.Files{"f": "newest"})
	const config = "gitsnap_poll: false\ngitfs_remotes: [%q]\ngitfs_saltenv: [old: [ref: %q], late: [ref: %q]]\n"
	repo.Commit("late", gittest.Files{"f": "late"})
	late := repo.Git("rev-parse", "late")
	repo.Git("branch", "-D", "late")
	site := daemontest.NewSite(t).Start()
	daemontest.Call[any](site.Connect(config, repo.Path, named, late), bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{pinned}})
	restart := func() *daemontest.Master {
		site.Restart()
		return site.Connect(config+"gitsnap_validate: cat f >> "+runs, repo.Path, named, late)
	}

	m := restart()
	assert.Equal(t, []string{"named", "pinned"}, []string{m.Read("old", "f"), m.Read("base", "f")})
	repo.Git("branch", "late-branch", late)
	repo.Commit("late-branch", gittest.Files{"f": "newest"})
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "late", m.Read("late", "f"))

	before := gittest.Content(t, runs)
	m = restart()
	assert.Equal(t, []string{"named", "pinned"}, []string{m.Read("old", "f"), m.Read("base", "f")})
	assert.Equal(t, before, gittest.Content(t, runs))
}
