package daemon_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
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

const withParts = "gitsnap_submodules: true\ngitsnap_lfs: true\ngitfs_update_interval: 3600\ngit_pillar_update_interval: 3600\ngitfs_remotes: [%[1]q]\n"

func at(path, url, commit string) gittest.Submodule {
	return gittest.Submodule{Path: path, URL: url, Commit: commit}
}

func head(repo *gittest.Repo) string { return repo.Git("rev-parse", "master") }

func (m *master) paths(env string) []string {
	m.t.Helper()
	return call[bridge.Listing](m, bridge.OpList, bridge.List{Env: env}).Files
}

// trusting returns the option that trusts every TLS server of the tests.
func trusting(t *testing.T, forge *gittest.Forge) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: forge.Certificate().Raw}), 0o600))
	return fmt.Sprintf("gitsnap_ca_file: %q\n", path)
}

func bytesSent(requests []gittest.Request) (total int) {
	for _, request := range requests {
		total += request.Sent
	}
	return total
}

func logins(requests []gittest.Request) (sent []string) {
	for _, request := range requests {
		if login := request.Header.Get("Authorization"); login != "" && login != gittest.DownloadToken {
			sent = append(sent, login)
		}
	}
	return sent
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

func TestASubmoduleGetsCredentialsOnlyOnAHostThatTheConfigNames(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	require.NoError(t, os.WriteFile(filepath.Join(home, ".netrc"), []byte("default login stored password kept\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[http]\nextraHeader = X-Token: extra\n"), 0o600))
	own, other := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer)
	near, _ := own.Add("near.git", files{"f": "near"})
	far, farURL := other.Add("far.git", files{"f": "far"})
	repo, url := own.Add("states.git", nil)
	repo.Link("master", at("sub", "../near.git", head(near)))
	repo.Link("far", at("sub", farURL, head(far)))
	repo.Link("moved", at("sub", "../moved.git", far.Commit("moved", files{"f": "moved"})))
	own.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if rest, isMoved := strings.CutPrefix(r.URL.RequestURI(), "/moved.git"); isMoved {
			http.Redirect(w, r, farURL+rest, http.StatusFound)
		} else {
			gittest.RequireLogin("deploy", "s3cret")(w, r, git)
		}
	})
	other.Use(gittest.RequireLogin("stored", "kept"))
	site, config := newSite(t).start(), withParts+trusting(t, own)+"gitfs_user: deploy\ngitfs_password: s3cret\n"

	m := site.connect(config, url)

	assert.Equal(t, "near", m.read("base", "sub/f"))
	for _, env := range []string{"far", "moved"} {
		assert.Contains(t, m.refusal(env), fmt.Sprintf("add %s to credential_hosts", other.Listener.Addr()))
	}
	require.NotEmpty(t, other.Requests(""))
	for _, request := range other.Requests("") {
		assert.Empty(t, request.Header.Get("Authorization")+request.Header.Get("X-Token"))
	}

	listed := site.connect(config+"gitsnap_credential_hosts: [%[2]q]", url, other.Listener.Addr())
	assert.Equal(t, "far", listed.read("far", "sub/f"))
	assert.Equal(t, "moved", listed.read("moved", "sub/f"))
}

func TestASubmoduleIsReachedByTheEntrysTransportOrByInsteadOf(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	forge, mirror := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	require.NoError(t, os.WriteFile(filepath.Join(home, ".gitconfig"),
		fmt.Appendf(nil, "[url \"http://token@%s/\"]\ninsteadOf = %s/upstream/\n", mirror.Listener.Addr(), forge.URL), 0o600))
	sub, _ := forge.Add("lib/sub.git", files{"f": "sub"})
	mirrored, _ := mirror.Add("formula.git", files{"f": "mirrored"})
	repo, url := forge.Add("states.git", nil)
	// Port 1 stands for the forge's ssh port: no config names it, so it is never tried.
	repo.Link("master", at("a", "ssh://git@127.0.0.1:1/lib/sub.git", head(sub)), at("b", forge.URL+"/upstream/formula.git", head(mirrored)))

	m := serve(t, withParts, url)

	assert.Equal(t, "sub", m.read("base", "a/f"))
	assert.Equal(t, "mirrored", m.read("base", "b/f"))
}

func TestARepositoryCannotNameTheMastersPaths(t *testing.T) {
	t.Parallel()
	secret := gittest.NewRepo(t, files{"secret": "secret"})
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{"f": "1"})
	refusals := map[string]string{
		secret.Path: "a path on the master", "file://" + secret.Path: "a path on the master", "ext::true": "remote helper",
		"../../../../../.." + secret.Path: "climbs out", "secret.git": "is no http, https, ssh or git URL",
	}
	envs := map[string]string{}
	for target, refusal := range refusals {
		env := fmt.Sprint("b", len(envs))
		envs[env] = refusal
		repo.Link(env, at("sub", target, head(secret)))
	}
	site, dirs := newSite(t).start(), fmt.Sprintf("gitsnap_submodule_dirs: [%q]", filepath.Dir(secret.Path))

	m := site.connect(withParts+dirs, url)

	assert.Equal(t, "1", m.read("base", "f"))
	for env, refusal := range envs {
		assert.Contains(t, m.refusal(env), refusal)
	}

	relative, err := filepath.Rel(repo.Path, secret.Path)
	require.NoError(t, err)
	repo.Link("local", at("sub", relative, head(secret)))
	assert.Contains(t, site.connect(withParts, repo.Path).refusal("local"), "to submodule_dirs")
	assert.Equal(t, "secret", site.connect(withParts+dirs, repo.Path).read("local", "sub/secret"))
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
	assert.NotEmpty(t, m.logged("may have lost a part"))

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
