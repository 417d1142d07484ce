package composer_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestACommitIDIsServedWithItsDependenciesOrNotAtAll(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "sub"})
	old, oldURL := forge.Add("old.git", files{"f": "old"})
	repo, url := forge.Add("states.git", files{".gitattributes": "*.bin filter=lfs", "a.bin": forge.Upload("first")})
	withOldFile := repo.Head()
	repo.Commit("master", files{"a.bin": forge.Upload("second")})
	withOldSubmodule := repo.Link("master", gittest.At("sub", oldURL, old.Head()))
	neverATip := repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	repo.Commit("master", files{"f": "last"})
	cache := mirrortest.NewCollectingCache(t).Start()
	m := cache.Connect(composed, url)
	m.Update()
	forge.Forget()

	assert.Equal(t, "sub", m.Read(neverATip, "sub/f"))
	assert.Equal(t, "second", m.Read(neverATip[:10], "a.bin"))
	assert.Contains(t, m.Refusal(withOldFile), `its LFS file "a.bin" (from `+url+`) has not been fetched`)
	assert.Contains(t, m.Refusal(withOldSubmodule), "Tag it or name it")
	assert.Empty(t, forge.Requests(""))

	const naming = composed + "gitfs_base: %[2]q"
	named := cache.Connect(naming, url, withOldSubmodule[:12])
	require.Empty(t, named.Update().Error)
	assert.Equal(t, "old", named.Read("base", "sub/f"))
	assert.Equal(t, "first", mirrortest.Serve(t, naming, url, withOldFile).Read("base", "a.bin"), "at the first fetch")

	cache.Restart()
	forge.Use(gittest.Under("old.git", gittest.Answer(500, "")))
	cache.Compact(cache.Connect(composed, url), repo)
	gittest.Remove(t, cache.Glob("objects")...)
	assert.Equal(t, "old", cache.Connect(naming, url, withOldSubmodule[:12]).Read("base", "sub/f"))
}

func TestDependenciesOutliveTheirServersThroughCompactionAndRepair(t *testing.T) {
	t.Parallel()
	forge, other := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	sub, subURL := other.Add("sub.git", files{".gitattributes": "*.bin filter=lfs", "a.bin": other.Upload("large"), "f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	cache := mirrortest.NewCollectingCache(t).Start()
	m := cache.Connect(composed, url)
	require.Empty(t, m.Update().Error)
	other.Use(gittest.Answer(500, ""))
	other.Forget()
	isWhole := func() {
		t.Helper()
		result, findings := m.Check()
		require.NotEqual(t, mirrortest.Damaged, result, findings)
		require.Empty(t, m.Update().Error)
		require.NoError(t, os.RemoveAll(filepath.Join(filepath.Dir(cache.Glob("packs")[0]), "objects")))
		assert.Equal(t, "large", m.Read("base", "sub/a.bin"))
	}

	cache.Compact(m, repo)
	repo.Commit("master", files{"f": "after the compaction"})
	isWhole()

	before := cache.Glob("packs/*.pack")
	repo.Commit("dev", files{"f": gittest.Noise(1000)})
	m.Update()
	for _, pack := range cache.Glob("packs/*.pack") {
		if !strings.Contains(strings.Join(before, " "), pack) {
			gittest.Rot(t, pack)
		}
	}
	repo.Commit("master", files{"f": "after the repair"})
	isWhole()
	assert.Empty(t, other.Requests(""))

	gittest.Remove(t, append(cache.Glob("packs/*.pack"), cache.Glob("objects")...)...)
	require.Empty(t, m.Update().Error, "a served commit is not refused")
	result, findings := m.Check()
	assert.Equal(t, mirrortest.Damaged, result, findings)
	assert.NotEmpty(t, m.Logged("may have lost a submodule"))

	other.Use(nil)
	isWhole()
}

func TestRepairRestoresTheDependenciesOfACommitThatTheRemoteHasLost(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("dev", gittest.At("sub", subURL, sub.Head()))
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(composed, url)
	m.Update()
	withSubmodule := cache.Glob("packs/*.pack")
	repo.Link("master", gittest.At("elsewhere", subURL, sub.Head()))
	m.Update()
	repo.Git("update-ref", "-d", "refs/heads/master")
	repo.Git("update-ref", "-d", "refs/heads/dev")
	repo.Commit("other", files{"f": "1"})
	m.Update()

	gittest.Remove(t, append(withSubmodule, cache.Glob("objects")...)...)

	result, findings := m.Check()
	assert.Equal(t, mirrortest.Repaired, result, findings)
	assert.Equal(t, "sub", m.Read("base", "elsewhere/f"))
}

func TestLFSFilesOutliveTheirServerAndComeBackAfterALoss(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("old")})
	cache := mirrortest.NewCollectingCache(t).Start()
	require.Empty(t, cache.Connect(composed, url).Update().Error)

	forge.Use(gittest.Answer(500, ""))
	cache.Stop()
	gittest.Remove(t, append(cache.Glob("objects"), cache.Glob("parts.json")...)...)
	m := cache.Start().Connect(composed+"ext_pillar: [[%[1]q]]", url)
	assert.Equal(t, "old", gittest.Content(t, m.PillarDir(), "a.bin"))

	forge.Use(nil)
	repo.Commit("master", files{"a.bin": forge.Upload("new")})
	require.Empty(t, m.Update().Error)
	gittest.Remove(t, append(cache.Glob("packs/*.pack"), cache.Glob("objects")...)...)
	assert.Equal(t, "new", m.Read("base", "a.bin"), "a reader has it repaired")
}

func TestARepairDoesNotServeACommitThatLacksADependency(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("old")})
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(composed, url)
	m.Update()
	repo.Commit("master", files{"a.bin": gittest.Pointer("new")})
	problem := m.Update().Error
	require.Contains(t, problem, "cannot be had")

	gittest.Remove(t, cache.Glob("packs/*.pack")...)

	assert.Contains(t, m.Update().Error, "cannot be had")
	assert.Equal(t, "old", m.Read("base", "a.bin"))
}
