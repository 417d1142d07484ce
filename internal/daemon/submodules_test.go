package daemon_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const withParts = "gitsnap_submodules: true\ngitsnap_lfs: true\ngitfs_update_interval: 3600\ngit_pillar_update_interval: 3600\ngitfs_remotes: [%[1]q]\n"

func at(path, url, commit string) gittest.Submodule {
	return gittest.Submodule{Path: path, URL: url, Commit: commit}
}

func head(repo *gittest.Repo) string { return repo.Git("rev-parse", "master") }

func (m *master) paths(env string) []string {
	m.t.Helper()
	return call[bridge.Listing](m, bridge.OpList, bridge.List{Env: env}).Files
}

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
	pinned := sub.Link("master", at("inner", "../inner.git", head(inner)))
	sub.Commit("master", files{"init.sls": "newer"})
	repo, url := forge.Add("ops/states.git", files{"top.sls": "top"})
	repo.Link("master", at("formulas/web", "../../lib/sub.git", pinned))
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	site := newSite(t).start()

	m := site.connect(withParts+"ext_pillar: [[%[1]q]]", url)

	assert.Equal(t, "pinned", m.read("base", "formulas/web/init.sls"))
	assert.Equal(t, "deep", m.read("v1", "formulas/web/inner/deep"))
	assert.Equal(t, "deep", content(t, m.pillarDir(), "formulas/web/inner/deep"))
	assert.Equal(t, []string{".gitmodules", "top.sls"}, site.connect("gitfs_remotes: [%q]", url).paths("base"), "without the option")
}

func TestOnlyASubmoduleThatMovedIsFetched(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"large": noise(100 << 10), "f": "1"})
	first := head(sub)
	repo, url := forge.Add("states.git", files{"f": "1"})
	repo.Link("master", at("sub", subURL, first))
	site := newSite(t).start()
	require.Empty(t, site.connect(withParts, url).update().Error)
	site.restart()
	m := site.connect(withParts, url)
	forge.Forget()

	m.update()
	repo.Commit("master", files{"f": "2"})
	require.Equal(t, bridge.Changed, m.update().Result)
	assert.Equal(t, "1", m.read("base", "sub/f"))
	assert.Empty(t, forge.Requests("sub.git"))

	repo.Link("master", at("sub", subURL, sub.Commit("master", files{"f": "2"})))
	require.Empty(t, m.update().Error)
	assert.Equal(t, "2", m.read("base", "sub/f"))
	assert.Less(t, bytesSent(forge.Requests("sub.git")), 10<<10)

	site.compact(m, repo)
	repo.Link("master", at("sub", subURL, first))
	require.Empty(t, m.update().Error, "back to a commit that compaction has dropped")
	assert.Equal(t, "1", m.read("base", "sub/f"))
}

func TestACommitWaitsForItsSubmoduleAndHoldsUpNoOtherRef(t *testing.T) {
	t.Parallel()
	for _, takesAnyCommit := range []string{"false", "true"} {
		forge := gittest.NewForge(t, httptest.NewServer)
		sub, subURL := forge.Add("sub.git", files{"f": "old", "large": noise(100 << 10)})
		sub.Git("config", "uploadpack.allowAnySHA1InWant", takesAnyCommit)
		repo, url := forge.Add("states.git", nil)
		repo.Link("master", at("sub", subURL, head(sub)))
		m := serve(t, withParts, url)
		require.Empty(t, m.update().Error)

		clone := gittest.NewRepo(t, nil)
		clone.Git("fetch", "-q", sub.Path, "master:master")
		unpushed := clone.Commit("master", files{"f": "new"})
		repo.Link("master", at("sub", subURL, unpushed))
		pushed := sub.Commit("dev", files{"f": "dev"})
		sub.Commit("dev", files{"f": "past"})
		repo.Link("dev", at("sub", subURL, pushed))

		problem := m.update().Error
		assert.Contains(t, problem, fmt.Sprintf(`its submodule "sub" (%s at %.7s) cannot be had`, subURL, unpushed))
		assert.Contains(t, problem, "Push the submodule's commit")
		assert.Equal(t, "old", m.read("base", "sub/f"))
		assert.Equal(t, "dev", m.read("dev", "sub/f"))

		forge.Forget()
		assert.Equal(t, problem, m.update().Error)
		assert.Less(t, bytesSent(forge.Requests("sub.git")), 10<<10, "the same refs are not searched twice")

		clone.Git("push", "-q", sub.Path, "master")
		require.Empty(t, m.update().Error)
		assert.Equal(t, "new", m.read("base", "sub/f"))
	}
}

func TestPollsRetryASubmoduleButNotItsRejectedPassword(t *testing.T) {
	t.Parallel()
	forge, other := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	sub, subURL := other.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", at("a", subURL, head(sub)), at("b", other.URL+"/b.git", head(sub)), at("c", other.URL+"/c.git", head(sub)))
	other.Use(gittest.RequireLogin("deploy", "another"))
	m := serve(t, "{gitsnap_submodules: true, gitfs_update_interval: 0.1, gitfs_remotes: [%q: "+
		"[user: deploy, password: s3cret, insecure_auth: true, credential_hosts: %q]]}", url, other.Listener.Addr())

	assert.Contains(t, m.refusal("base"), "authentication failed (HTTP 401)")
	gittest.Eventually(t, "polls", func() bool { return len(forge.Requests("/info/refs")) > 16 })
	assert.LessOrEqual(t, len(logins(other.Requests(""))), len(forge.Requests("/info/refs"))/3)
	assert.Empty(t, other.Requests("/b.git"), "one submodule finds out for all of its host")

	other.Use(nil)
	gittest.Eventually(t, "the submodules", func() bool {
		content, _ := m.tryRead("base", "c/f")
		return content == "sub"
	})
}

func TestASubmoduleServerThatHangsRefusesOnlyItsRef(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{"f": "1"})
	repo.Link("dev", at("sub", "../sub.git", head(gittest.NewRepo(t, files{"g": "1"}))))
	forge.Use(gittest.Under("sub.git", gittest.Hang))
	m := serve(t, withParts+"gitsnap_fetch_timeout: 3", url)

	gittest.Eventually(t, "a fetch", func() bool {
		content, _ := m.tryRead("base", "f")
		return content == "1"
	})
	assert.Contains(t, m.refusal("dev"), "it did not arrive within 3s")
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
		repo.Link(branch, at("sub", subURL, head(sub)))
		repo.Commit(branch, files{".gitmodules": gitmodules})
	}
	repo.Commit("stale", files{".gitmodules": "<<<<<<< HEAD\n", "f": "stale"})

	m := serve(t, withParts, url)

	assert.Equal(t, "sub", m.read("base", "sub/f"))
	assert.Equal(t, []string{".gitmodules"}, m.paths("none"))
	assert.Contains(t, m.refusal("unlisted"), `its submodule "sub" has no URL in .gitmodules`)
	assert.Contains(t, m.refusal("garbled"), "not in git's config format")
	assert.Equal(t, "stale", m.read("stale", "f"), "a file that describes no submodule is not read")
}

func TestTheLimitsHoldForACommitWithItsSubmodules(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"a/b/c": "", "1": "", "2": "", "3": ""})
	large, largeURL := forge.Add("large.git", files{"f": noise(3000)})
	repo, url := forge.Add("states.git", nil)
	commit := repo.Link("master", at("sub", subURL, head(sub)))
	repo.Link("many", at("a", subURL, head(sub)), at("b", subURL, head(sub)))
	repo.Link("deep", at("x/sub", subURL, head(sub)))
	repo.Link("large", at("sub", largeURL, head(large)))
	site := newSite(t).start()

	m := site.connect(withParts+"gitsnap_max_entries: 10\ngitsnap_max_tree_depth: 3\ngitsnap_max_file_size: 2K", url)

	assert.Len(t, m.paths("base"), 5)
	assert.Contains(t, m.refusal("many"), "raise gitsnap_max_entries")
	assert.Contains(t, m.refusal("deep"), "raise gitsnap_max_tree_depth")
	assert.Contains(t, m.refusal("large"), "raise gitsnap_max_file_size")

	wide := commit
	for range 9 {
		commit = repo.Link("nested", at("self", "./", commit))
	}
	for level := range 3 {
		var links []gittest.Submodule
		for i := range 11 {
			links = append(links, at(fmt.Sprint(i), "./", wide))
		}
		wide = repo.Link(fmt.Sprint("wide", level), links...)
	}
	m = site.connect(withParts, url)
	assert.Contains(t, m.refusal("nested"), "its submodules nest more than 8 deep")
	assert.Contains(t, m.refusal("wide2"), "more than 1000 submodules")
	assert.Equal(t, "", m.read("wide1", "10/10/sub/a/b/c"))
}
