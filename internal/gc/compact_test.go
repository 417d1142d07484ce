package gc_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
	"gitsnap/internal/store"
)

func TestUpdatesGoOnDuringACompactionAndOutliveIt(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "0"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(bothHalves, server.URL)
	m.Update()
	first := cache.Glob("packs/*.pack")[0]
	asked, resume := make(chan struct{}), make(chan struct{})
	var requests sync.Mutex
	count := 0
	server.Use(gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		requests.Lock()
		count++
		isCompaction := count == 2
		requests.Unlock()
		if isCompaction {
			close(asked)
			<-resume
		}
		git.ServeHTTP(w, r)
	}))
	repo.Commit("master", files{"filler": gittest.Noise(300 << 10)})
	m.Update()
	<-asked

	between := repo.Commit("master", files{"f": "1"})
	repo.Commit("master", files{"f": "2"})
	require.Equal(t, mirrortest.Changed, m.Update().Result)
	close(resume)

	gittest.Eventually(t, "the compaction", func() bool { return !gittest.Exists(first) })
	server.Use(gittest.Answer(500, ""))
	assert.Equal(t, []string{"2", "1"}, []string{m.Read("base", "f"), m.Read(between, "f")})
}

// keeping is a keep set with one thing of each kind.
type keeping struct {
	mu           sync.Mutex
	run, history store.Tip
	download     store.ID
}

func (k *keeping) InUse(string, string) ([]*store.Manifest, []store.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return []*store.Manifest{store.Holding([]store.Tip{k.run})}, []store.ID{k.download}
}

func (k *keeping) History(string) []store.Tip {
	k.mu.Lock()
	defer k.mu.Unlock()
	return []store.Tip{k.history}
}

func (*keeping) IsPinned(string) bool { return false }

func TestAPurgeLeavesJustTheKeepSetOfWhatTheRemoteHasLost(t *testing.T) {
	t.Parallel()
	repo, cache, kept := gittest.NewRepo(t, files{"f": "newest"}), mirrortest.NewCache(t), &keeping{}
	blobs := map[string]store.ID{}
	for _, name := range []string{"run", "history", "download", "unused"} {
		repo.Commit(name, files{"f": name})
		blobs[name], _ = store.ParseID(repo.Blob(name))
	}
	cache.KeepSet = kept
	m := cache.Start().Connect("gitfs_remotes: [%q]", repo.Path)
	m.Update()
	refs := m.Mirror.Manifest().Refs
	kept.mu.Lock()
	kept.run, kept.history, kept.download = refs["refs/heads/run"], refs["refs/heads/history"], blobs["download"]
	kept.mu.Unlock()
	repo.Git("branch", "-D", "run", "history", "download", "unused")
	m.Update()

	require.NoError(t, m.Mirror.Purge())

	for _, name := range []string{"run", "history", "download"} {
		content, err := m.Mirror.Objects.Read(blobs[name], 0, 100)
		require.NoError(t, err, name)
		assert.Equal(t, name, string(content))
	}
	_, err := m.Mirror.Objects.Read(blobs["unused"], 0, 100)
	assert.ErrorContains(t, err, "missing object")
}
