package update_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestAnUpdateDoesNotSettleForAFetchThatListedBeforeThePush(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	listed, resume := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(listed); <-resume })
	server.Use(gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		pause()
		git.ServeHTTP(w, r)
	}))
	site := daemontest.NewSite(t).Start()
	const config = "gitfs_remotes: [%q, %q]"
	// The second remote shows when the update has reached the daemon.
	witness := gittest.NewRepo(t, gittest.Files{}).Serve(httptest.NewServer)
	m := site.Connect(config, server.URL, witness.URL)
	daemontest.Call[bool](m, bridge.OpPing, nil)
	<-listed
	gittest.Eventually(t, "the first poll", func() bool { return witness.Listings.Load() == 1 })
	repo.Commit("master", gittest.Files{"f": "2"})
	go func() {
		defer close(resume)
		gittest.Eventually(t, "the update", func() bool { return witness.Listings.Load() == 2 })
	}()

	m.UpdateAll()

	assert.Equal(t, "2", site.Connect(config, server.URL, witness.URL).Read("base", "f"))
}

func TestOneURLIsFetchedOnceForStatesAndPillar(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, gittest.Files{"p/top.sls": ""}).Serve(httptest.NewServer)
	site := daemontest.NewSite(t).Start()
	m := site.Connect("{gitfs_remotes: [%[1]q], ext_pillar: [['master %[1]s', {'__env__ %[1]s': [root: p]}]]}", server.URL)
	require.Zero(t, server.Listings.Load(), "connecting fetches nothing")

	report := m.UpdateAll()

	assert.Len(t, report.Pillar, 2)
	assert.EqualValues(t, 1, server.Listings.Load())
	assert.Len(t, site.Glob("manifest.json"), 1)
}
