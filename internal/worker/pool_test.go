package worker_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestAWorkerServesTheNextFetchUnlessItsLastFailed(t *testing.T) {
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	m.Update()
	trigger := mirrortest.DoomNextWorker(t)

	repo.Commit("master", files{"f": "2"})
	assert.Empty(t, m.Update().Error)
	assert.Empty(t, m.Update().Error)
	server.Use(gittest.Answer(http.StatusInternalServerError, ""))
	assert.Contains(t, m.Update().Error, "HTTP 500")
	assert.FileExists(t, trigger, "no worker was started")

	assert.Contains(t, m.Update().Error, "out of luck")
}

func TestAReadOutlivesItsWorker(t *testing.T) {
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", gittest.NewRepo(t, files{"f": "1"}).Path)
	m.Update()
	trigger := mirrortest.DoomNextWorker(t)

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.NoFileExists(t, trigger)
}

func TestAWorkerThatDiesAtItsStartIsReportedByItsLastWords(t *testing.T) {
	cache, repo := mirrortest.NewCache(t).Start(), gittest.NewRepo(t, files{"f": "1"})
	cache.Connect("gitfs_remotes: [%q]", repo.Path).Update()
	cache.Restart() // with no idle worker
	m := cache.Connect("gitfs_remotes: [%q]", repo.Path)
	mirrortest.DoomNextWorker(t)

	assert.Contains(t, m.Update().Error, ": the git worker died: out of luck; still serving")
}
