package composer_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func bytesSent(requests []gittest.Request) (total int) {
	for _, request := range requests {
		total += request.Sent
	}
	return total
}

func TestSubmodulesAreServedAtTheirExactCommits(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	inner, _ := forge.Add("lib/inner.git", files{"deep": "deep"})
	sub, _ := forge.Add("lib/sub.git", files{"init.sls": "pinned"})
	pinned := sub.Link("master", gittest.At("inner", "../inner.git", inner.Head()))
	sub.Commit("master", files{"init.sls": "newer"})
	repo, url := forge.Add("ops/states.git", files{"top.sls": "top"})
	repo.Link("master", gittest.At("formulas/web", "../../lib/sub.git", pinned))
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	cache := mirrortest.NewCache(t).Start()

	m := cache.Connect(composed+"ext_pillar: [[%[1]q]]", url)

	assert.Equal(t, "pinned", m.Read("base", "formulas/web/init.sls"))
	assert.Equal(t, "deep", m.Read("v1", "formulas/web/inner/deep"))
	assert.Equal(t, "deep", gittest.Content(t, m.PillarDir(), "formulas/web/inner/deep"))
	assert.Equal(t, []string{".gitmodules", "top.sls"}, cache.Connect("gitfs_remotes: [%q]", url).Paths("base"), "without the option")
}

func TestOnlyASubmoduleThatMovedIsFetched(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"large": gittest.Noise(100 << 10), "f": "1"})
	first := sub.Head()
	repo, url := forge.Add("states.git", files{"f": "1"})
	repo.Link("master", gittest.At("sub", subURL, first))
	cache := mirrortest.NewCache(t).Start()
	require.Empty(t, cache.Connect(composed, url).Update().Error)
	cache.Restart()
	m := cache.Connect(composed, url)
	forge.Forget()

	m.Update()
	repo.Commit("master", files{"f": "2"})
	require.Equal(t, mirrortest.Changed, m.Update().Result)
	assert.Equal(t, "1", m.Read("base", "sub/f"))
	assert.Empty(t, forge.Requests("sub.git"))

	repo.Link("master", gittest.At("sub", subURL, sub.Commit("master", files{"f": "2"})))
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "2", m.Read("base", "sub/f"))
	assert.Less(t, bytesSent(forge.Requests("sub.git")), 10<<10)

	cache.Compact(m, repo)
	repo.Link("master", gittest.At("sub", subURL, first))
	require.Empty(t, m.Update().Error, "back to a commit that compaction has dropped")
	assert.Equal(t, "1", m.Read("base", "sub/f"))
}

func TestACommitWaitsForItsSubmoduleAndHoldsUpNoOtherRef(t *testing.T) {
	t.Parallel()
	for _, takesAnyCommit := range []string{"false", "true"} {
		forge := gittest.NewForge(t, httptest.NewServer)
		sub, subURL := forge.Add("sub.git", files{"f": "old", "large": gittest.Noise(100 << 10)})
		sub.Git("config", "uploadpack.allowAnySHA1InWant", takesAnyCommit)
		repo, url := forge.Add("states.git", nil)
		repo.Link("master", gittest.At("sub", subURL, sub.Head()))
		m := mirrortest.Serve(t, composed, url)
		require.Empty(t, m.Update().Error)

		clone := gittest.NewRepo(t, nil)
		clone.Git("fetch", "-q", sub.Path, "master:master")
		unpushed := clone.Commit("master", files{"f": "new"})
		repo.Link("master", gittest.At("sub", subURL, unpushed))
		pushed := sub.Commit("dev", files{"f": "dev"})
		sub.Commit("dev", files{"f": "past"})
		repo.Link("dev", gittest.At("sub", subURL, pushed))

		problem := m.Update().Error
		assert.Contains(t, problem, fmt.Sprintf(`its submodule "sub" (%s at %.7s) cannot be had`, subURL, unpushed))
		assert.Contains(t, problem, "Push the submodule's commit")
		assert.Equal(t, "old", m.Read("base", "sub/f"))
		assert.Equal(t, "dev", m.Read("dev", "sub/f"))

		forge.Forget()
		assert.Equal(t, problem, m.Update().Error)
		assert.Less(t, bytesSent(forge.Requests("sub.git")), 10<<10, "the same refs are not searched twice")

		clone.Git("push", "-q", sub.Path, "master")
		require.Empty(t, m.Update().Error)
		assert.Equal(t, "new", m.Read("base", "sub/f"))
	}
}

func TestPollsRetryASubmoduleButNotItsRejectedPassword(t *testing.T) {
	t.Parallel()
	forge, other := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	sub, subURL := other.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", gittest.At("a", subURL, sub.Head()), gittest.At("b", other.URL+"/b.git", sub.Head()), gittest.At("c", other.URL+"/c.git", sub.Head()))
	other.Use(gittest.RequireLogin("deploy", "another"))
	m := mirrortest.Serve(t, "{gitsnap_submodules: true, gitfs_update_interval: 0.1, gitfs_remotes: [%q: "+
		"[user: deploy, password: s3cret, insecure_auth: true, credential_hosts: %q]]}", url, other.Listener.Addr())

	assert.Contains(t, m.Refusal("base"), "authentication failed (HTTP 401)")
	gittest.Eventually(t, "polls", func() bool { return len(forge.Requests("/info/refs")) > 16 })
	assert.LessOrEqual(t, len(logins(other.Requests(""))), len(forge.Requests("/info/refs"))/3)
	assert.Empty(t, other.Requests("/b.git"), "one submodule finds out for all of its host")

	other.Use(nil)
	gittest.Eventually(t, "the submodules", func() bool {
		content, _ := m.TryRead("base", "c/f")
		return content == "sub"
	})
}

func TestASubmoduleServerThatHangsRefusesOnlyItsRef(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{"f": "1"})
	repo.Link("dev", gittest.At("sub", "../sub.git", gittest.NewRepo(t, files{"g": "1"}).Head()))
	forge.Use(gittest.Under("sub.git", gittest.Hang))
	m := mirrortest.Serve(t, composed+"gitsnap_fetch_timeout: 3", url)

	gittest.Eventually(t, "a fetch", func() bool {
		content, _ := m.TryRead("base", "f")
		return content == "1"
	})
	assert.Contains(t, m.Refusal("dev"), "it did not arrive within 3s")
}

func TestWhatGitmodulesSaysOfASubmodule(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", nil)
	for branch, gitmodules := range map[string]string{
		"master":   "\ufeff# formulas\r\n[Submodule \"other name\"]\r\n  URL = \"../sub.git/\" ; ours\r\n  Path = sub/\r\n  branch = main\r\n  shallow\r\n",
		"none":     "[submodule \"sub\"]\npath = sub\nurl = /nowhere\nupdate = none\n",
		"unlisted": "[submodule \"gone\"]\npath = gone\nurl = /nowhere\n",
		"garbled":  "<<<<<<< HEAD\n",
	} {
		repo.Link(branch, gittest.At("sub", subURL, sub.Head()))
		repo.Commit(branch, files{".gitmodules": gitmodules})
	}
	repo.Commit("stale", files{".gitmodules": "<<<<<<< HEAD\n", "f": "stale"})

	m := mirrortest.Serve(t, composed, url)

	assert.Equal(t, "sub", m.Read("base", "sub/f"))
	assert.Equal(t, []string{".gitmodules"}, m.Paths("none"))
	assert.Contains(t, m.Refusal("unlisted"), `its submodule "sub" has no URL in .gitmodules`)
	assert.Contains(t, m.Refusal("garbled"), "not in git's config format")
	assert.Equal(t, "stale", m.Read("stale", "f"), "a file that describes no submodule is not read")
}

func TestTheLimitsHoldForACommitWithItsSubmodules(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"a/b/c": "", "1": "", "2": "", "3": ""})
	large, largeURL := forge.Add("large.git", files{"f": gittest.Noise(3000)})
	repo, url := forge.Add("states.git", nil)
	commit := repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	repo.Link("many", gittest.At("a", subURL, sub.Head()), gittest.At("b", subURL, sub.Head()))
	repo.Link("deep", gittest.At("x/sub", subURL, sub.Head()))
	repo.Link("large", gittest.At("sub", largeURL, large.Head()))
	cache := mirrortest.NewCache(t).Start()

	m := cache.Connect(composed+"gitsnap_max_entries: 10\ngitsnap_max_tree_depth: 3\ngitsnap_max_file_size: 2K", url)

	assert.Len(t, m.Paths("base"), 5)
	assert.Contains(t, m.Refusal("many"), "raise gitsnap_max_entries")
	assert.Contains(t, m.Refusal("deep"), "raise gitsnap_max_tree_depth")
	assert.Contains(t, m.Refusal("large"), "raise gitsnap_max_file_size")

	wide := commit
	for range 9 {
		commit = repo.Link("nested", gittest.At("self", "./", commit))
	}
	for level := range 3 {
		var links []gittest.Submodule
		for i := range 11 {
			links = append(links, gittest.At(fmt.Sprint(i), "./", wide))
		}
		wide = repo.Link(fmt.Sprint("wide", level), links...)
	}
	m = cache.Connect(composed, url)
	assert.Contains(t, m.Refusal("nested"), "its submodules nest more than 8 deep")
	assert.Contains(t, m.Refusal("wide2"), "more than 1000 submodules")
	assert.Equal(t, "", m.Read("wide1", "10/10/sub/a/b/c"))
}
