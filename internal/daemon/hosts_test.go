package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// onOneForge returns the entries of many remotes, for a flow sequence.
func onOneForge(forge *gittest.Forge, count int, options string) (entries string) {
	for i := range count {
		entries += fmt.Sprintf("'%s/%d.git': [%s], ", forge.URL, i, options)
	}
	return entries
}

func TestAHungHostTakesFewWorkersAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	const remotes, most = 40, 16
	forge, resume := gittest.NewForge(t, httptest.NewServer), make(chan struct{})
	var hung atomic.Int64
	forge.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		hung.Add(1)
		select {
		case <-resume:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusInternalServerError)
	})
	repo := gittest.NewRepo(t, files{"f": "1"})
	site := newSite(t).start()
	stuck := site.connect("gitfs_remotes: [%s]", onOneForge(forge, remotes, "optional: true"))
	go func() { _, _ = bridge.Call[any](stuck.Client, bridge.OpUpdate, bridge.Update{Fileserver: true}) }()
	gittest.Eventually(t, "the fetches", func() bool { return hung.Load() >= most })

	// Fetches start in the order in which they were asked for, so each of the others has had its chance.
	assert.Equal(t, "1", site.connect("gitfs_remotes: [%q]", repo.Serve(httptest.NewServer).URL).read("base", "f"))
	assert.EqualValues(t, most, hung.Load())

	close(resume)
	gittest.Eventually(t, "the other fetches", func() bool { return len(forge.Requests(fmt.Sprintf("/%d.git", remotes-1))) > 0 })
}

func TestFetchesThatWaitForAHungHostFailWithThoseAheadOfThem(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	forge.Use(gittest.Hang)
	m := serve(t, "gitfs_remotes: [%s]", onOneForge(forge, 24, "fetch_timeout: 3"))

	spared := 0
	for _, outcome := range m.updateAll().Fileserver {
		assert.Equal(t, bridge.Failed, outcome.Result)
		if strings.Contains(outcome.Error, "other fetches from its host got no answer") {
			spared++
		}
	}

	assert.Positive(t, spared)
}
