package update_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestUpdateWaitsForACommitThatTheRemoteGetsLate(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	first, second := repo.Head(), repo.Commit("master", gittest.Files{"f": "2"})
	repo.Git("update-ref", "refs/heads/master", first)
	server := repo.Serve(httptest.NewServer)
	m := daemontest.Serve(t, "{gitfs_remotes: [%q], gitsnap_poll: false}", server.URL)
	require.Equal(t, "1", m.Read("base", "f"))
	arrive := sync.OnceFunc(func() { repo.Git("update-ref", "refs/heads/master", second) })
	server.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPost || r.Header.Get("Git-Protocol") == "" {
			arrive()
		}
	})

	served, _ := m.Deploy(bridge.Update{Commit: second[:7]})

	assert.Equal(t, second, served)
	assert.Equal(t, "2", m.Read("base", "f"))
}

func TestUpdateSaysWhetherACommitIsServed(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	overtaken, onDev := f.Pillar.Commit("master", gittest.Files{"f": "p2"}), f.States.Commit("dev", gittest.Files{"f": "dev"})
	f.Pillar.Commit("master", gittest.Files{"f": "p3"})
	f.States.Commit("master", gittest.Files{"f": "s2"})

	served, _ := f.Deploy(bridge.Update{Commit: overtaken, Names: []string{f.Pillar.Path}})
	assert.Equal(t, overtaken, served)
	assert.Equal(t, "s1 p3", f.Serves(), "only the named remote is fetched")

	served, errors := f.Deploy(bridge.Update{Commit: onDev, Env: "base", Timeout: 0.1})
	assert.Empty(t, served)
	assert.Contains(t, errors, `is not served in environment "base" after 100ms`)

	f.Pin()
	served, errors = f.Deploy(bridge.Update{Commit: f.States.Commit("master", gittest.Files{"f": "s3"}), Timeout: 3600})
	assert.Empty(t, served)
	assert.Contains(t, errors, `because environment "base" is pinned`)
}

func TestWithoutPollingOnlyAnUpdateFetches(t *testing.T) {
	t.Parallel()
	still, polled := gittest.NewRepo(t, gittest.Files{"still": "1"}), gittest.NewRepo(t, gittest.Files{"polled": "1"})
	m := daemontest.Serve(t, "{gitfs_remotes: [%q: [poll: false], %q], gitfs_update_interval: 1}", still.Path, polled.Path)
	require.Equal(t, "1", m.Read("base", "still"))

	still.Commit("master", gittest.Files{"still": "2"})
	for _, version := range []string{"2", "3"} {
		polled.Commit("master", gittest.Files{"polled": version})
		m.AwaitContent("polled", version)
	}

	assert.Equal(t, "1", m.Read("base", "still"))
	m.UpdateAll()
	assert.Equal(t, "2", m.Read("base", "still"))
}

func TestAWaitForACommitEndsWithItsClient(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, gittest.Files{"f": "1"}).Serve(httptest.NewServer)
	var listings atomic.Int32
	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodGet {
			listings.Add(1)
		}
		git.ServeHTTP(w, r)
	})
	site := daemontest.NewSite(t)
	site.IdleExit = time.Second
	m := site.Start().Connect("gitfs_remotes: [%q]", server.URL)
	go func() {
		_, _ = bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true, Commit: "abcdef12", Timeout: 3600})
	}()
	gittest.Eventually(t, "a second fetch", func() bool { return listings.Load() > 1 })

	require.NoError(t, m.Close())

	gittest.Eventually(t, "the daemon to have no more to do", func() bool {
		_, err := os.Stat(site.Socket)
		return err != nil
	})
}
