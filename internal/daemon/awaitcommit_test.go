package daemon_test

import (
	"fmt"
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
	"gitsnap/internal/gittest"
)

func (m *master) deploy(args bridge.Update) (served, errors string) {
	m.t.Helper()
	args.Fileserver, args.Pillar = true, true
	report := call[bridge.Report[bridge.Outcome]](m, bridge.OpUpdate, args)
	return report.Served, fmt.Sprint(report.Errors)
}

func TestUpdateWaitsForACommitThatTheRemoteGetsLate(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	first, second := head(repo), repo.Commit("master", files{"f": "2"})
	repo.Git("update-ref", "refs/heads/master", first)
	server := repo.Serve(httptest.NewServer)
	m := serve(t, "{gitfs_remotes: [%q], gitsnap_poll: false}", server.URL)
	require.Equal(t, "1", m.read("base", "f"))
	arrive := sync.OnceFunc(func() { repo.Git("update-ref", "refs/heads/master", second) })
	server.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPost || r.Header.Get("Git-Protocol") == "" {
			arrive()
		}
	})

	served, _ := m.deploy(bridge.Update{Commit: second[:7]})

	assert.Equal(t, second, served)
	assert.Equal(t, "2", m.read("base", "f"))
}

func TestUpdateSaysWhetherACommitIsServed(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	overtaken, onDev := f.pillar.Commit("master", files{"f": "p2"}), f.states.Commit("dev", files{"f": "dev"})
	f.pillar.Commit("master", files{"f": "p3"})
	f.states.Commit("master", files{"f": "s2"})

	served, _ := f.deploy(bridge.Update{Commit: overtaken, Names: []string{f.pillar.Path}})
	assert.Equal(t, overtaken, served)
	assert.Equal(t, "s1 p3", f.serves(), "only the named remote is fetched")

	served, errors := f.deploy(bridge.Update{Commit: onDev, Env: "base", Timeout: 0.1})
	assert.Empty(t, served)
	assert.Contains(t, errors, `is not served in environment "base" after 100ms`)

	f.pin()
	served, errors = f.deploy(bridge.Update{Commit: f.states.Commit("master", files{"f": "s3"}), Timeout: 3600})
	assert.Empty(t, served)
	assert.Contains(t, errors, `because environment "base" is pinned`)
}

func TestWithoutPollingOnlyAnUpdateFetches(t *testing.T) {
	t.Parallel()
	still, polled := gittest.NewRepo(t, files{"still": "1"}), gittest.NewRepo(t, files{"polled": "1"})
	m := serve(t, "{gitfs_remotes: [%q: [poll: false], %q], gitfs_update_interval: 1}", still.Path, polled.Path)
	require.Equal(t, "1", m.read("base", "still"))

	still.Commit("master", files{"still": "2"})
	for _, version := range []string{"2", "3"} {
		polled.Commit("master", files{"polled": version})
		m.awaitContent("polled", version)
	}

	assert.Equal(t, "1", m.read("base", "still"))
	m.updateAll()
	assert.Equal(t, "2", m.read("base", "still"))
}

func TestAWaitForACommitEndsWithItsClient(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, files{"f": "1"}).Serve(httptest.NewServer)
	var listings atomic.Int32
	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodGet {
			listings.Add(1)
		}
		git.ServeHTTP(w, r)
	})
	site := newSite(t)
	site.IdleExit = time.Second
	m := site.start().connect("gitfs_remotes: [%q]", server.URL)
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
