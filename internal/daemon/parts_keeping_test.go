package daemon_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestARollbackHasThePartsOfACommitThatWasForcePushedAway(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("large"), "f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", at("sub", subURL, head(sub)))
	site, config := collectingSite(t).start(), withParts+"ext_pillar: [[%[1]q]]"
	m := site.connect(config, url)
	require.Empty(t, m.update().Error)
	forcePush(repo, "master", files{"f": "bad"})
	m.update()
	site.compact(m, repo)
	forge.Use(gittest.Answer(500, ""))
	site.restart()
	m = site.connect(config, url)

	call[any](m, bridge.OpRollback, bridge.Rollback{Env: "base", Request: "once"})

	assert.Equal(t, "large", m.read("base", "sub/a.bin"))
	assert.Equal(t, "sub", content(t, m.pillarDir(), "sub/f"))
}

func TestAPinFetchesItsPartsAndTheGateSeesThem(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": gittest.Pointer("good, and late")})
	older := head(repo)
	repo.Git("branch", "dev", older)
	repo.Commit("master", files{"a.bin": forge.Upload("good")})
	m := serve(t, withParts+"gitsnap_validate: grep -q good a.bin", url)
	m.update()
	pin := bridge.PinArgs{Env: "base", Commits: []string{older}}

	_, err := bridge.Call[any](m.Client, bridge.OpPin, pin)
	require.ErrorContains(t, err, "the server does not have it")
	assert.Equal(t, "good", m.read("base", "a.bin"))

	forge.Upload("good, and late")
	call[any](m, bridge.OpPin, pin)
	assert.Equal(t, "good, and late", m.read("base", "a.bin"))
	gittest.Eventually(t, "the branch that waited for the same file", func() bool {
		content, _ := m.tryRead("dev", "a.bin")
		return content == "good, and late"
	})
}
