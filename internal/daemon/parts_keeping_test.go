package daemon_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestACommitIDIsServedWithItsPartsOrNotAtAll(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "sub"})
	old, oldURL := forge.Add("old.git", files{"f": "old"})
	repo, url := forge.Add("states.git", files{".gitattributes": "*.bin filter=lfs", "a.bin": forge.Upload("first")})
	withOldFile := head(repo)
	repo.Commit("master", files{"a.bin": forge.Upload("second")})
	withOldSubmodule := repo.Link("master", at("sub", oldURL, head(old)))
	neverATip := repo.Link("master", at("sub", subURL, head(sub)))
	repo.Commit("master", files{"f": "last"})
	site := collectingSite(t).start()
	m := site.connect(withParts, url)
	m.update()
	forge.Forget()

	assert.Equal(t, "sub", m.read(neverATip, "sub/f"))
	assert.Equal(t, "second", m.read(neverATip[:10], "a.bin"))
	assert.Contains(t, m.refusal(withOldFile), `its LFS file "a.bin" (from `+url+`) has not been fetched`)
	assert.Contains(t, m.refusal(withOldSubmodule), "Tag it or name it")
	assert.Empty(t, forge.Requests(""))

	const naming = withParts + "gitfs_base: %[2]q"
	named := site.connect(naming, url, withOldSubmodule[:12])
	require.Empty(t, named.update().Error)
	assert.Equal(t, "old", named.read("base", "sub/f"))
	assert.Equal(t, "first", serve(t, naming, url, withOldFile).read("base", "a.bin"), "at the first fetch")

	site.restart()
	forge.Use(gittest.Under("old.git", gittest.Answer(500, "")))
	site.compact(site.connect(withParts, url), repo)
	remove(t, site.glob("objects")...)
	assert.Equal(t, "old", site.connect(naming, url, withOldSubmodule[:12]).read("base", "sub/f"))
}

func TestPartsOutliveTheirServersThroughCompactionAndRepair(t *testing.T) {
	t.Parallel()
	forge, other := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	sub, subURL := other.Add("sub.git", files{".gitattributes": "*.bin filter=lfs", "a.bin": other.Upload("large"), "f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", at("sub", subURL, head(sub)))
	site := collectingSite(t).start()
	m := site.connect(withParts, url)
	require.Empty(t, m.update().Error)
	other.Use(gittest.Answer(500, ""))
	other.Forget()
	isWhole := func() {
		t.Helper()
		result, findings := m.check()
		require.NotEqual(t, bridge.Damaged, result, findings)
		require.Empty(t, m.update().Error)
		require.NoError(t, os.RemoveAll(filepath.Join(filepath.Dir(site.glob("packs")[0]), "objects")))
		assert.Equal(t, "large", m.read("base", "sub/a.bin"))
	}

	site.compact(m, repo)
	repo.Commit("master", files{"f": "after the compaction"})
	isWhole()

	before := site.glob("packs/*.pack")
	repo.Commit("dev", files{"f": noise(1000)})
	m.update()
	for _, pack := range site.glob("packs/*.pack") {
		if !strings.Contains(strings.Join(before, " "), pack) {
			rot(t, pack)
		}
	}
	repo.Commit("master", files{"f": "after the repair"})
	isWhole()
	assert.Empty(t, other.Requests(""))

	remove(t, append(site.glob("packs/*.pack"), site.glob("objects")...)...)
	require.Empty(t, m.update().Error, "a served commit is not refused")
	result, findings := m.check()
	assert.Equal(t, bridge.Damaged, result, findings)
	assert.NotEmpty(t, m.logged("may have lost a submodule"))

	other.Use(nil)
	isWhole()
}

func TestRepairRestoresThePartsOfACommitThatTheRemoteHasLost(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("dev", at("sub", subURL, head(sub)))
	site := newSite(t).start()
	m := site.connect(withParts, url)
	m.update()
	withSubmodule := site.glob("packs/*.pack")
	repo.Link("master", at("elsewhere", subURL, head(sub)))
	m.update()
	repo.Git("update-ref", "-d", "refs/heads/master")
	repo.Git("update-ref", "-d", "refs/heads/dev")
	repo.Commit("other", files{"f": "1"})
	m.update()

	remove(t, append(withSubmodule, site.glob("objects")...)...)

	result, findings := m.check()
	assert.Equal(t, bridge.Repaired, result, findings)
	assert.Equal(t, "sub", m.read("base", "elsewhere/f"))
}

func TestLFSFilesOutliveTheirServerAndComeBackAfterALoss(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("old")})
	site := collectingSite(t).start()
	require.Empty(t, site.connect(withParts, url).update().Error)

	forge.Use(gittest.Answer(500, ""))
	site.stop()
	remove(t, append(site.glob("objects"), site.glob("parts.json")...)...)
	m := site.start().connect(withParts+"ext_pillar: [[%[1]q]]", url)
	assert.Equal(t, "old", content(t, m.pillarDir(), "a.bin"))

	forge.Use(nil)
	repo.Commit("master", files{"a.bin": forge.Upload("new")})
	require.Empty(t, m.update().Error)
	remove(t, append(site.glob("packs/*.pack"), site.glob("objects")...)...)
	assert.Equal(t, "new", m.read("base", "a.bin"), "a reader has it repaired")
}

func TestARepairDoesNotServeACommitThatLacksAPart(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("old")})
	site := newSite(t).start()
	m := site.connect(withParts, url)
	m.update()
	repo.Commit("master", files{"a.bin": gittest.Pointer("new")})
	problem := m.update().Error
	require.Contains(t, problem, "cannot be had")

	remove(t, site.glob("packs/*.pack")...)

	assert.Contains(t, m.update().Error, "cannot be had")
	assert.Equal(t, "old", m.read("base", "a.bin"))
}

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
	pin := bridge.Pin{Env: "base", Commits: []string{older}}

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
