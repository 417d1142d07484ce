package daemon_test

import (
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const byDefault = "gitsnap_poll: false\ngitfs_remotes: [%[1]q]\n"

// fileRefusal returns why one file is not served.
func (m *master) fileRefusal(env, path string) string {
	m.t.Helper()
	return m.failure(bridge.OpFind, bridge.Find{Env: env, Path: path})
}

func TestLFSContentIsServedByDefaultAndPointersOnRequest(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	pointer := forge.Upload("large")
	sub, subURL := forge.Add("sub.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("of the submodule")})
	repo, url := forge.Add("states.git", files{
		"d/.gitattributes": tracksBin, "d/a.bin": pointer, "d/crlf.bin": strings.ReplaceAll(forge.Upload("crlf"), "\n", "\r\n"),
		"d/plain.bin": "never converted", "d/example.txt": pointer,
	})
	repo.Link("master", at("sub", subURL, head(sub)))
	repo.CommitTree("linked", repo.RawTree(
		gittest.Entry{Mode: "40000", Name: "d", ID: repo.Git("rev-parse", "master:d")}, gittest.Entry{Mode: "120000", Name: "link", ID: repo.Blob("d/a.bin")}))
	site := collectingSite(t).start()
	pointers := site.connect(byDefault+"gitsnap_lfs: false", url)
	assert.Equal(t, pointer, pointers.read("base", "d/a.bin"))
	assert.Empty(t, forge.Requests("/lfs/"))

	m := site.connect(byDefault+"ext_pillar: [[%[1]q]]", url)
	for path, want := range (files{"d/a.bin": "large", "d/crlf.bin": "crlf", "d/plain.bin": "never converted", "d/example.txt": pointer}) {
		assert.Equal(t, want, m.read("base", path), path)
		assert.Equal(t, want, content(t, m.pillarDir(), path), path)
	}
	assert.Equal(t, "large", m.read("linked", "link"))
	assert.Equal(t, pointer, pointers.read("base", "d/a.bin"))
	assert.Len(t, site.glob("manifest.json"), 1)
	assert.Equal(t, "of the submodule", serve(t, byDefault+"gitsnap_submodules: true", url).read("base", "sub/a.bin"))

	forge.Use(gittest.Under("/lfs/", gittest.Answer(500, "")))
	site.compact(m, repo)
	site.stop()
	remove(t, site.glob("objects")...)
	m = site.start().connect(byDefault, url)
	assert.Equal(t, []string{"large", "crlf"}, []string{m.read("base", "d/a.bin"), m.read("base", "d/crlf.bin")})

	forge.Use(nil)
	m.update()
	remove(t, append(site.glob("packs/*.pack"), site.glob("objects")...)...)
	assert.Equal(t, "large", m.read("base", "d/a.bin"), "a reader has it repaired")
}

func TestAnLFSFileThatCannotBeHadFailsOnlyItsOwnRequests(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{
		".gitattributes": tracksBin, "f": "1", "good.bin": forge.Upload("good"), "clean/top.sls": "", "pillar/late.bin": gittest.Pointer("late"),
		"large.bin": forge.Upload(noise(30 << 10)), "sum1.bin": forge.Upload(noise(19 << 10)), "sum2.bin": forge.Upload(noise(19 << 10)),
		"conflict.bin": strings.Replace(gittest.Pointer("x"), "\n", "\n<<<<<<< HEAD\n", 1),
	})
	repo.Commit("local", files{".gitattributes": tracksBin, ".lfsconfig": "[lfs]\nurl = /srv", "f": "1", "a.bin": gittest.Pointer("a")})
	behind := gittest.NewRepo(t, files{"pillar/late.bin": "of the second remote"})
	m := serve(t, "{gitsnap_poll: false, gitfs_remotes: [%[1]q, %[2]q], gitsnap_max_pack_size: 32K, gitsnap_max_file_size: 20K, "+
		"ext_pillar: [[%[1]q: [root: clean]], [%[1]q: [root: pillar]]]}", url, behind.Path)
	require.Empty(t, m.updateAll().Fileserver[url].Error)

	assert.Equal(t, []string{"1", "good", "1"}, []string{m.read("base", "f"), m.read("base", "good.bin"), m.read("local", "f")})
	assert.Contains(t, call[bridge.Listing](m, bridge.OpList, bridge.List{Env: "base"}).Files, "pillar/late.bin")
	for path, cause := range map[string]string{
		"pillar/late.bin": "the server does not have it. Upload it with git lfs push", "conflict.bin": "pointer is malformed",
		"large.bin": "raise gitsnap_max_file_size", "sum2.bin": "raise gitsnap_max_pack_size",
	} {
		assert.Contains(t, m.fileRefusal("base", path), cause)
	}
	assert.Contains(t, m.fileRefusal("local", "a.bin"), "it is a path on the master")
	assert.FileExists(t, filepath.Join(m.pillarDir(), "top.sls"))
	assert.Contains(t, m.failure(bridge.OpPillar, bridge.Pillar{Block: 1}), `"pillar/late.bin"`)
	assert.NotEmpty(t, m.logged("conflict.bin"))
	assert.Contains(t, call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Fileserver[url].Warning, "LFS")

	m.pin()
	call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Commit("master", files{"f": "2", "pillar/late.bin": forge.Upload("later")})
	m.updateAll()
	forge.Upload("late")
	m.updateAll()
	assert.Equal(t, "late", m.read("base", "pillar/late.bin"), "a commit that is held gets its file too")
}

func TestAnOlderCommitGetsItsLFSFilesWhenItIsNamedOrPinned(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "f": "1", "a.bin": forge.Upload("named")})
	named, pinned := head(repo), repo.Commit("master", files{"a.bin": forge.Upload("pinned")})
	repo.Commit("master", files{"a.bin": forge.Upload("newest")})
	m := serve(t, byDefault+"gitfs_saltenv: [old: [ref: %[2]q]]", url, named[:10])

	assert.Equal(t, "named", m.read("old", "a.bin"))
	assert.Equal(t, "1", m.read(pinned, "f"))
	assert.Contains(t, m.fileRefusal(pinned, "a.bin"), "tag it, name it or pin it")
	call[any](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{pinned}})
	assert.Equal(t, "pinned", m.read("base", "a.bin"))
}

// A store that only entries with lfs: false have used is what earlier releases left under default options.
func TestACacheThatServedPointersKeepsAllItHoldsAndServesContent(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", nil)
	push := func(branch, content string) {
		repo.Commit(branch, files{".gitattributes": tracksBin, "a.bin": forge.Upload(content)})
	}
	const config = "{gitfs_remotes: [%[1]q], ext_pillar: [['gone %[1]s']], gitfs_update_interval: 3600, %s}"
	site := newSite(t).start()
	m := site.connect(config, url, "gitsnap_lfs: false")
	push("gone", "last good")
	push("dev", "locked")
	for _, content := range []string{"in the history", "pinned"} {
		push("master", content)
		m.updateAll()
	}
	m.pin()
	push("master", "newest")
	m.updateAll()
	call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	push("dev", "held back")
	repo.Git("branch", "-D", "gone")
	m.updateAll()
	site.restart()
	require.Empty(t, site.glob("parts.json"))

	m = site.connect(config, url, "")

	assert.Equal(t, []string{"pinned", "locked"}, []string{m.read("base", "a.bin"), m.read("dev", "a.bin")})
	assert.Equal(t, "last good", content(t, m.pillarDir(), "a.bin"))
	m.unpin()
	m.rollback()
	m.rollback()
	assert.Equal(t, "in the history", m.read("base", "a.bin"))
	assert.Len(t, site.glob("manifest.json"), 1)
}

func TestARepositoryThatAMinionChoseGetsNoLFSFilesAndNoPointers(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	_, url := forge.Add("pillar.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("large")})
	m := serve(t, "{fileserver_backend: [], on_demand: [%q]}", url)

	assert.Contains(t, m.failure(bridge.OpPillar, bridge.Pillar{}), "gitsnap_on_demand_trust")
	assert.Empty(t, forge.Requests("/lfs/"))
}
