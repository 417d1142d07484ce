package daemon_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gc"
	"gitsnap/internal/gittest"
	"gitsnap/internal/store"
)

func collectingSite(t *testing.T) *site {
	s := newSite(t)
	s.CollectEvery, s.Retention = 50*time.Millisecond, gc.Retention{Store: time.Hour}
	return s
}

// awaitCollection returns once a whole collection has begun and ended.
func (s *site) awaitCollection() {
	for range 2 {
		litter := filepath.Join(s.CacheDir, "stores", "litter.removed")
		require.NoError(s.t, os.MkdirAll(litter, 0o700))
		gittest.Eventually(s.t, "a collection", func() bool { return !exists(litter) })
	}
}

// compact pushes enough to a branch that the stores are fetched afresh.
func (s *site) compact(m *master, repos ...*gittest.Repo) {
	before := s.glob("packs/*.pack")
	for _, repo := range repos {
		forcePush(repo, "filler", files{"filler": noise(300 << 10)})
	}
	m.updateAll()
	gittest.Eventually(s.t, "the compaction", func() bool { return !slices.ContainsFunc(before, exists) })
}

func TestCompactionDropsWhatWasForcePushedAwayUnlessItIsHeld(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"d/f": "locked"})
	repo.Commit("prod", files{"d/f": "last good"})
	named, dropped := repo.Commit("wip", files{"d/f": "named"}), repo.Commit("leak", files{"d/f": "leaked"})
	site := collectingSite(t).start()
	const config = "{gitfs_remotes: [%[1]q], ext_pillar: [['prod %[1]s']], gitfs_saltenv: [pinned: [ref: %q]], gitfs_update_interval: 3600, gitsnap_history: 0}"
	m := site.connect(config, repo.Path, named[:10])
	require.Equal(t, "leaked", m.read("leak", "d/f"))
	repo.Git("branch", "-D", "leak")
	m.update()
	call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Git("branch", "-D", "prod", "wip")
	forcePush(repo, "master", files{"d/f": "newest"})
	m.update()

	site.compact(m, repo)
	site.awaitCollection()

	remove(t, repo.Path)
	site.restart()
	m = site.connect(config, repo.Path, named[:10])
	assert.Equal(t, []string{"locked", "named"}, []string{m.read("base", "d/f"), m.read("pinned", "d/f")})
	assert.Equal(t, "last good", content(t, m.pillarDir(), "d/f"))
	for _, path := range site.glob("objects/*/*") {
		assert.NotEqual(t, "leaked", content(t, path))
	}
	assert.Equal(t, missing, site.connect("{gitfs_remotes: [%q], gitfs_base: %q}", repo.Path, dropped).read("base", "d/f"))
}

func TestARunAndADownloadKeepTheirFilesThroughACompaction(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"download": "began before"})
	site := collectingSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	download := call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "download", Reader: "reader", Offset: new(int64)})
	forcePush(repo, "master", files{"dir/f": "the run's"})
	m.update()
	site.relay(bridge.Watch{CannotAsk: true}, justFiles, repo.Path)
	m.begin()
	forcePush(repo, "master", files{"dir/f": "newest"})
	m.update()

	site.compact(m, repo)
	site.awaitCollection()

	remove(t, site.glob("objects")...)
	file := call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "dir/f", Caller: as(bridge.StepFiles)})
	for want, file := range map[string]bridge.File{"the run's": file, "began before": download} {
		assert.Equal(t, want, string(call[[]byte](m, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})))
	}
}

func TestAStoreGoesOnlyAfterItWasSeenUnusedForLongEnough(t *testing.T) {
	t.Parallel()
	site := collectingSite(t).start()
	stores := map[string]string{}
	for _, name := range []string{"used", "removed", "newer", "locked"} {
		repo := gittest.NewRepo(t, files{"f": name})
		m := site.connect(bothHalves, repo.Path)
		stores[name] = filepath.Join(site.CacheDir, "stores", call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f"}).Store)
		if name == "locked" {
			call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
		}
		if name != "used" {
			require.NoError(t, m.Close())
		}
	}
	gittest.Eventually(t, "the marks", func() bool { return len(site.glob("unused.json")) == 2 })
	site.awaitCollection()
	require.Len(t, site.glob("manifest.json"), 4)

	overwrite(t, `{"format": 99}`, filepath.Join(stores["newer"], "manifest.json"))
	for _, dir := range stores {
		require.NoError(t, store.Dir(dir).WriteJSON(filepath.Join(dir, "unused.json"), store.Disposable, time.Unix(1, 0)))
	}
	site.awaitCollection()

	for name, dir := range stores {
		assert.Equal(t, name != "removed", exists(dir), name)
	}
}

func TestWhatAMinionChoseOrAKillLeftIsCollected(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	site := collectingSite(t).start()
	m := site.connect(bothHalves, repo.Path)
	m.update()
	guest := site.connect("{fileserver_backend: [], on_demand: [%q]}", repo.Serve(httptest.NewServer).URL)
	guest.pillarDir()
	require.Len(t, site.glob("manifest.json"), 2)
	require.NoError(t, guest.Close())
	own := filepath.Join(site.CacheDir, "stores", call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f"}).Store)
	litter := []string{own + "/tmp/123", own + "/packs/orphan.pack", site.WorkerSocketDir + "/plugin123"}
	for _, path := range append(litter, own+"/tmp/recent") {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	for _, path := range litter {
		_ = os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)) // the pack may be gone already
	}

	gittest.Eventually(t, "the collection", func() bool { return len(site.glob("manifest.json")) == 1 && !slices.ContainsFunc(litter, exists) })
	assert.FileExists(t, own+"/tmp/recent")
}

func TestMissesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	site := newSite(t).start()
	m := site.connect("{gitfs_remotes: [%[1]q], ext_pillar: [['__env__ %[1]s']]}", gittest.NewRepo(t, files{"dir/f": "1"}).Path)
	inventory := func() (all []string) {
		require.NoError(t, filepath.Walk(site.CacheDir, func(path string, info os.FileInfo, err error) error {
			all = append(all, path+" "+strconv.FormatInt(info.Size(), 10))
			return err
		}))
		return all
	}
	m.read("base", "dir/f")
	before := inventory()

	for i := range 100 {
		name := strings.Repeat(strconv.Itoa(i), 4)
		for _, find := range []bridge.Find{{Env: "base", Path: "dir/" + name}, {Env: "env" + name, Path: "dir/f"}, {Env: "ab" + name, Path: "dir/f"}} {
			find.Reader = "minion " + name
			require.Nil(t, call[*bridge.File](m, bridge.OpFind, find))
		}
		require.Empty(t, call[bridge.Listing](m, bridge.OpList, bridge.List{Env: "env" + name}).Files)
		require.Empty(t, call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{PillarEnv: name}))
	}

	assert.Equal(t, before, inventory())
}
