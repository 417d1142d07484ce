package gc_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestPushesLeaveOnlyWhatTheLastOneNeeds(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"constant": "constant", "dir/f": "0"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCollectingCache(t)
	cache.Retention.Export = time.Second
	m := cache.Start().Connect(bothHalves, server.URL)
	m.Read("base", "constant")
	constant, err := os.Stat(cache.Glob("objects/" + repo.Blob("constant")[:2] + "/" + repo.Blob("constant")[2:])[0])
	require.NoError(t, err)

	const pushes = 30
	var commits []string
	for push := range pushes {
		commits = append(commits, repo.Commit("master", files{"dir/f": strconv.Itoa(push + 1)}))
		require.Equal(t, mirrortest.Changed, m.Update().Result)
		require.Equal(t, strconv.Itoa(push+1), m.Read("base", "dir/f"))
		m.PillarDir()
		require.LessOrEqual(t, len(cache.Glob("packs/*.pack")), 18)
	}

	gittest.Eventually(t, "the collection", func() bool { return len(cache.Glob("objects/*/*")) == 4 && len(cache.Glob("pillar/*")) == 1 })
	assert.EqualValues(t, pushes+1, server.Listings.Load(), "joining packs needs no remote")
	kept, err := os.Stat(filepath.Join(m.PillarDir(), "constant"))
	require.NoError(t, err)
	assert.True(t, os.SameFile(constant, kept))
	assert.Equal(t, "10", m.Read(commits[9], "dir/f"))
	result, findings := m.Check()
	assert.Equal(t, mirrortest.Clean, result, findings)
}

func TestAPillarDirectoryStaysWhileItIsRendered(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	cache := mirrortest.NewCollectingCache(t).Start()
	m := cache.Connect(bothHalves, repo.Path)
	rendered, err := os.Open(m.PillarDir())
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(rendered.Fd()), syscall.LOCK_SH))
	repo.Commit("master", files{"f": "new"})
	m.Update()
	current := m.PillarDir()

	require.NoError(t, cache.Collect(cache.Retention))
	assert.Equal(t, "old", gittest.Content(t, rendered.Name(), "f"))

	require.NoError(t, rendered.Close())
	require.NoError(t, cache.Collect(cache.Retention))
	assert.Equal(t, []string{current}, cache.Glob("pillar/*"))
}

func TestALargeStoreIsNotWalkedAtEachCollection(t *testing.T) {
	t.Parallel()
	content := files{}
	for i := range 10_000 {
		content[fmt.Sprintf("%d/%d", i/100, i)] = fmt.Sprint(i)
	}
	repo := gittest.NewRepo(t, content)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect("gitfs_remotes: [%q]", repo.Path).Mirror

	const pushes = 12
	walks := 0
	for push := range pushes {
		repo.Commit("master", files{"f": fmt.Sprint(push)})
		require.NoError(t, m.Update().Wait())
		_, err := m.Objects.Tree(m.Manifest().Refs["refs/heads/master"].Tree)
		require.NoError(t, err)
		require.NoError(t, cache.Collect(cache.Retention))
		extracted, err := m.Objects.Extracted()
		require.NoError(t, err)
		if push > 0 && len(extracted) == 1 {
			walks++
		}
	}

	assert.Positive(t, walks, "the files of old commits still go")
	assert.LessOrEqual(t, walks, pushes/4)
}
