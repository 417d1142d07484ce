package deploy_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestARollbackHasTheDependenciesOfACommitThatWasForcePushedAway(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", gittest.Files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("large"), "f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	site, config := daemontest.CollectingSite(t).Start(), daemontest.WithDependencies+"ext_pillar: [[%[1]q]]"
	m := site.Connect(config, url)
	require.Empty(t, m.Update().Error)
	repo.ForcePush("master", gittest.Files{"f": "bad"})
	m.Update()
	site.Compact(m, repo)
	forge.Use(gittest.Answer(500, ""))
	site.Restart()
	m = site.Connect(config, url)

	daemontest.Call[any](m, bridge.OpRollback, bridge.Rollback{Env: "base", Request: "once"})

	assert.Equal(t, "large", m.Read("base", "sub/a.bin"))
	assert.Equal(t, "sub", gittest.Content(t, m.PillarDir(), "sub/f"))
}

func TestAPinFetchesItsDependenciesAndValidateSeesThem(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", gittest.Files{".gitattributes": gittest.TracksBin, "a.bin": gittest.Pointer("good, and late")})
	older := repo.Head()
	repo.Git("branch", "dev", older)
	repo.Commit("master", gittest.Files{"a.bin": forge.Upload("good")})
	m := daemontest.Serve(t, daemontest.WithDependencies+"gitsnap_validate: grep -q good a.bin", url)
	m.Update()
	pin := bridge.PinArgs{Env: "base", Commits: []string{older}}

	_, err := bridge.Call[any](m.Client, bridge.OpPin, pin)
	require.ErrorContains(t, err, "the server does not have it")
	assert.Equal(t, "good", m.Read("base", "a.bin"))

	forge.Upload("good, and late")
	daemontest.Call[any](m, bridge.OpPin, pin)
	assert.Equal(t, "good, and late", m.Read("base", "a.bin"))
	gittest.Eventually(t, "the branch that waited for the same file", func() bool {
		content, _ := m.TryRead("dev", "a.bin")
		return content == "good, and late"
	})
}
