package serve_test

import (
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestLFSContentIsServedByDefaultAndPointersOnRequest(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	pointer := forge.Upload("large")
	sub, subURL := forge.Add("sub.git", gittest.Files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("of the submodule")})
	repo, url := forge.Add("states.git", gittest.Files{
		"d/.gitattributes": gittest.TracksBin, "d/a.bin": pointer, "d/crlf.bin": strings.ReplaceAll(forge.Upload("crlf"), "\n", "\r\n"),
		"d/plain.bin": "never converted", "d/example.txt": pointer,
	})
	repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	repo.CommitTree("linked", repo.RawTree(
		gittest.Entry{Mode: "40000", Name: "d", ID: repo.Git("rev-parse", "master:d")}, gittest.Entry{Mode: "120000", Name: "link", ID: repo.Blob("d/a.bin")}))
	site := daemontest.CollectingSite(t).Start()
	pointers := site.Connect(daemontest.ByDefault+"gitsnap_lfs: false", url)
	assert.Equal(t, pointer, pointers.Read("base", "d/a.bin"))
	assert.Empty(t, forge.Requests("/lfs/"))

	m := site.Connect(daemontest.ByDefault+"ext_pillar: [[%[1]q]]", url)
	for path, want := range (gittest.Files{"d/a.bin": "large", "d/crlf.bin": "crlf", "d/plain.bin": "never converted", "d/example.txt": pointer}) {
		assert.Equal(t, want, m.Read("base", path), path)
		assert.Equal(t, want, gittest.Content(t, m.PillarDir(), path), path)
	}
	assert.Equal(t, "large", m.Read("linked", "link"))
	assert.Equal(t, pointer, pointers.Read("base", "d/a.bin"))
	assert.Len(t, site.Glob("manifest.json"), 1)
	assert.Equal(t, "of the submodule", daemontest.Serve(t, daemontest.ByDefault+"gitsnap_submodules: true", url).Read("base", "sub/a.bin"))

	forge.Use(gittest.Under("/lfs/", gittest.Answer(500, "")))
	site.Compact(m, repo)
	site.Stop()
	gittest.Remove(t, site.Glob("objects")...)
	m = site.Start().Connect(daemontest.ByDefault, url)
	assert.Equal(t, []string{"large", "crlf"}, []string{m.Read("base", "d/a.bin"), m.Read("base", "d/crlf.bin")})

	forge.Use(nil)
	m.Update()
	gittest.Remove(t, append(site.Glob("packs/*.pack"), site.Glob("objects")...)...)
	assert.Equal(t, "large", m.Read("base", "d/a.bin"), "a reader has it repaired")
}

func TestAnLFSFileThatCannotBeHadFailsOnlyItsOwnRequests(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", gittest.Files{
		".gitattributes": gittest.TracksBin, "f": "1", "good.bin": forge.Upload("good"), "clean/top.sls": "", "pillar/late.bin": gittest.Pointer("late"),
		"large.bin": forge.Upload(gittest.Noise(30 << 10)), "sum1.bin": forge.Upload(gittest.Noise(19 << 10)), "sum2.bin": forge.Upload(gittest.Noise(19 << 10)),
		"conflict.bin": strings.Replace(gittest.Pointer("x"), "\n", "\n<<<<<<< HEAD\n", 1),
	})
	repo.Commit("local", gittest.Files{".gitattributes": gittest.TracksBin, ".lfsconfig": "[lfs]\nurl = /srv", "f": "1", "a.bin": gittest.Pointer("a")})
	behind := gittest.NewRepo(t, gittest.Files{"pillar/late.bin": "of the second remote"})
	m := daemontest.Serve(t, "{gitsnap_poll: false, gitfs_remotes: [%[1]q, %[2]q], gitsnap_max_pack_size: 32K, gitsnap_max_file_size: 20K, "+
		"ext_pillar: [[%[1]q: [root: clean]], [%[1]q: [root: pillar]]]}", url, behind.Path)
	require.Empty(t, m.UpdateAll().Fileserver[url].Error)

	assert.Equal(t, []string{"1", "good", "1"}, []string{m.Read("base", "f"), m.Read("base", "good.bin"), m.Read("local", "f")})
	assert.Contains(t, daemontest.Call[bridge.Listing](m, bridge.OpList, bridge.List{Env: "base"}).Files, "pillar/late.bin")
	for path, cause := range map[string]string{
		"pillar/late.bin": "the server does not have it. Upload it with git lfs push", "conflict.bin": "pointer is malformed",
		"large.bin": "raise gitsnap_max_file_size", "sum2.bin": "raise gitsnap_max_pack_size",
	} {
		assert.Contains(t, m.FileRefusal("base", path), cause)
	}
	assert.Contains(t, m.FileRefusal("local", "a.bin"), "it is a path on the master")
	assert.FileExists(t, filepath.Join(m.PillarDir(), "top.sls"))
	assert.Contains(t, m.Failure(bridge.OpPillar, bridge.Pillar{Block: 1}), `"pillar/late.bin"`)
	assert.NotEmpty(t, m.Logged("conflict.bin"))
	assert.Contains(t, daemontest.Call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Fileserver[url].Warning, "LFS")

	m.Pin()
	daemontest.Call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Commit("master", gittest.Files{"f": "2", "pillar/late.bin": forge.Upload("later")})
	m.UpdateAll()
	forge.Upload("late")
	m.UpdateAll()
	assert.Equal(t, "late", m.Read("base", "pillar/late.bin"), "a commit that is held gets its file too")
}

func TestAnOlderCommitGetsItsLFSFilesWhenItIsNamedOrPinned(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", gittest.Files{".gitattributes": gittest.TracksBin, "f": "1", "a.bin": forge.Upload("named")})
	named, pinned := repo.Head(), repo.Commit("master", gittest.Files{"a.bin": forge.Upload("pinned")})
	repo.Commit("master", gittest.Files{"a.bin": forge.Upload("newest")})
	m := daemontest.Serve(t, daemontest.ByDefault+"gitfs_saltenv: [old: [ref: %[2]q]]", url, named[:10])

	assert.Equal(t, "named", m.Read("old", "a.bin"))
	assert.Equal(t, "1", m.Read(pinned, "f"))
	assert.Contains(t, m.FileRefusal(pinned, "a.bin"), "tag it, name it or pin it")
	daemontest.Call[any](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{pinned}})
	assert.Equal(t, "pinned", m.Read("base", "a.bin"))
}

// A store that only entries with lfs: false have used is what earlier releases left under default options.
func TestACacheThatServedPointersKeepsAllItHoldsAndServesContent(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", nil)
	push := func(branch, content string) {
		repo.Commit(branch, gittest.Files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload(content)})
	}
	const config = "{gitfs_remotes: [%[1]q], ext_pillar: [['gone %[1]s']], gitfs_update_interval: 3600, %s}"
	site := daemontest.NewSite(t).Start()
	m := site.Connect(config, url, "gitsnap_lfs: false")
	push("gone", "last good")
	push("dev", "locked")
	for _, content := range []string{"in the history", "pinned"} {
		push("master", content)
		m.UpdateAll()
	}
	m.Pin()
	push("master", "newest")
	m.UpdateAll()
	daemontest.Call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	push("dev", "held back")
	repo.Git("branch", "-D", "gone")
	m.UpdateAll()
	site.Restart()
	require.Empty(t, site.Glob("parts.json"))

	m = site.Connect(config, url, "")

	assert.Equal(t, []string{"pinned", "locked"}, []string{m.Read("base", "a.bin"), m.Read("dev", "a.bin")})
	assert.Equal(t, "last good", gittest.Content(t, m.PillarDir(), "a.bin"))
	m.Unpin()
	m.Rollback()
	m.Rollback()
	assert.Equal(t, "in the history", m.Read("base", "a.bin"))
	assert.Len(t, site.Glob("manifest.json"), 1)
}

func TestARepositoryThatAMinionChoseGetsNoLFSFilesAndNoPointers(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	_, url := forge.Add("pillar.git", gittest.Files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("large")})
	m := daemontest.Serve(t, "{fileserver_backend: [], on_demand: [%q]}", url)

	assert.Contains(t, m.Failure(bridge.OpPillar, bridge.Pillar{}), "gitsnap_on_demand_trust")
	assert.Empty(t, forge.Requests("/lfs/"))
}
