package repo_test

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestWhatIsSoundStaysServedUntilTheRemoteCanRepairTheRest(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"old": "old", "extracted": "extracted"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect("gitfs_remotes: [%q]", server.URL) // for pillar, an update would extract every file
	m.Read("base", "extracted")
	first := cache.Glob("packs/*")
	repo.Commit("master", files{"new": "new"})
	m.Update()
	server.Use(gittest.Answer(500, ""))

	gittest.Truncate(t, first...)
	cache.Restart()
	m = cache.Connect(bothHalves, server.URL)

	assert.Equal(t, []string{"new", "extracted"}, []string{m.Read("base", "new"), m.Read("base", "extracted")})
	_, err := m.TryRead("base", "old")
	require.ErrorContains(t, err, "the cache is damaged")
	assert.ErrorContains(t, err, "and fetching it again failed: the server answered HTTP 500")
	result, findings := m.Check()
	assert.Equal(t, mirrortest.Damaged, result)
	assert.Contains(t, findings, "HTTP 500")

	// The damage is remembered, and nobody has to run into it again.
	cache.Restart()
	server.Use(nil)
	m = cache.Connect(bothHalves, server.URL)
	m.Refs()
	assert.NoFileExists(t, first[0])
	assert.Equal(t, "old", m.Read("base", "old"))
}

func TestARequestThatMeetsDamageGetsItsAnswerFromTheRepair(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, nil)
	cache := mirrortest.NewCache(t).Start()
	for _, pattern := range []string{"packs/*.pack", "packs", "*", ""} {
		// Or the daemon would extract the new file by itself, as one that is in use.
		cache.Restart()
		for _, objects := range cache.Glob("objects") {
			gittest.Remove(t, objects)
		}
		m := cache.Connect("gitfs_remotes: [%q]", repo.Path)
		repo.Commit("master", files{"f": "after " + pattern})
		m.Update()

		gittest.Remove(t, cache.Glob(pattern)...)

		assert.Equal(t, "after "+pattern, m.Read("base", "f"))
		assert.Len(t, m.Logged("fetching it afresh"), 1)
	}
}

func TestADamagedSnapshotIsExtractedAgain(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"dir/f": "right"})
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect("gitfs_remotes: [%q]", repo.Path)
	require.Equal(t, "right", m.Read("base", "dir/f"))
	require.NoError(t, os.RemoveAll(repo.Path))

	gittest.Overwrite(t, "wrong!", cache.Glob("objects/*/*")...)
	assert.Equal(t, "right", m.Read("base", "dir/f"))

	// A power cut leaves unsynced files empty.
	gittest.Overwrite(t, "", cache.Glob("objects/*/*")...)
	cache.Restart()
	assert.Equal(t, "right", cache.Connect("gitfs_remotes: [%q]", repo.Path).Read("base", "dir/f"))
}

func TestADamagedStoreIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"packs/*.pack", "packs/*.idx", "manifest.json"} {
		repo := gittest.NewRepo(t, files{"f": "right"})
		const config = "{gitfs_remotes: [%q], gitfs_update_interval: 3600}"
		cache := mirrortest.NewCache(t).Start()
		cache.Connect(config, repo.Path).Update()

		gittest.Overwrite(t, "garbage", cache.Glob(pattern)...)
		cache.Restart()

		m := cache.Connect(config, repo.Path)
		gittest.Eventually(t, "the repair of "+pattern, func() bool {
			content, err := m.TryRead("base", "f")
			require.True(t, err != nil || content == "right", content)
			return err == nil
		})
	}
}
