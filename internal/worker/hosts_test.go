package worker_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

// updateMany asks for a fetch of each of many remotes on one forge.
func updateMany(cache *mirrortest.Cache, forge *gittest.Forge, count int, options string) (waits []func() error) {
	for i := range count {
		waits = append(waits, cache.Connect("gitfs_remotes: ['%s/%d.git': [%s]]", forge.URL, i, options).Mirror.Update().Wait)
	}
	return waits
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
	cache := mirrortest.NewCache(t).Start()
	updateMany(cache, forge, remotes, "fetch_timeout: 600")
	gittest.Eventually(t, "the fetches", func() bool { return hung.Load() >= most })

	// Fetches start in the order in which they were asked for, so each of the others has had its chance.
	assert.Equal(t, "1", cache.Connect("gitfs_remotes: [%q]", repo.Serve(httptest.NewServer).URL).Read("base", "f"))
	assert.EqualValues(t, most, hung.Load())

	close(resume)
	gittest.Eventually(t, "the other fetches", func() bool { return len(forge.Requests(fmt.Sprintf("/%d.git", remotes-1))) > 0 })
}

func TestFetchesThatWaitForAHungHostFailWithThoseAheadOfThem(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	forge.Use(gittest.Hang)
	waits := updateMany(mirrortest.NewCache(t).Start(), forge, 24, "fetch_timeout: 3")

	spared := 0
	for _, wait := range waits {
		err := wait()
		require.Error(t, err)
		if strings.Contains(err.Error(), "other fetches from its host got no answer") {
			spared++
		}
	}

	assert.Positive(t, spared)
}
