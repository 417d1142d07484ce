package mirror_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestEachRemoteKeepsItsOwnSchedule(t *testing.T) {
	t.Parallel()
	fastRepo, slowRepo := gittest.NewRepo(t, files{"f": "1"}), gittest.NewRepo(t, files{"f": "1"})
	slowServer, hung := slowRepo.Serve(httptest.NewServer), slowRepo.Serve(httptest.NewServer)
	hung.Use(gittest.Hang)
	cache := mirrortest.NewCache(t).Start()
	for i := range 9 { // more than there are slots to start a fetch
		cache.Connect("gitfs_remotes: ['%s%d']", hung.URL, i).Mirror.Update()
	}
	fast := cache.Connect("gitfs_remotes: [%q: [update_interval: 0.1]]", fastRepo.Path)
	slow := cache.Connect("gitfs_remotes: [%q: [update_interval: 3600]]", slowServer.URL)
	require.Equal(t, []string{"1", "1"}, []string{fast.Read("base", "f"), slow.Read("base", "f")})

	slowRepo.Commit("master", files{"f": "2"})
	for _, version := range []string{"2", "3"} {
		fastRepo.Commit("master", files{"f": version})
		gittest.Eventually(t, "the poll", func() bool { return fast.Read("base", "f") == version })
	}

	assert.Equal(t, "1", slow.Read("base", "f"))
	assert.EqualValues(t, 1, slowServer.Listings.Load())
	assert.Empty(t, slow.Logged("did not list its refs"), "the hung fetches were still running")
}
