package composer_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestAttributesThatCannotBeReadRefuseOnlyPointers(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{".gitattributes": strings.Repeat("#\n", 1<<20) + gittest.TracksBin, "f": "1", "a.bin": gittest.Pointer("a")})
	m := mirrortest.Serve(t, byDefault, repo.Path)

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Contains(t, m.FileRefusal("base", "a.bin"), `".gitattributes" is larger than 1 MiB`)
}

func TestPollsTryAnLFSServerAgain(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	_, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/lfs/", gittest.Answer(503, "")))
	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_update_interval: 1}", url)
	assert.Contains(t, m.FileRefusal("base", "a.bin"), "HTTP 503")

	forge.Use(nil)

	gittest.Eventually(t, "the file", func() bool {
		content, _ := m.TryRead("base", "a.bin")
		return content == "large"
	})
}

func TestAFirstFetchIsServedWhileItsLFSFilesAreOnTheirWay(t *testing.T) {
	t.Parallel()
	forge, resume := gittest.NewForge(t, httptest.NewServer), make(chan struct{})
	_, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "f": "1", "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/storage/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-resume:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
	cache := mirrortest.NewCache(t)
	cache.ColdWait = 0
	m := cache.Start().Connect(byDefault, url)
	m.Refs()
	gittest.Eventually(t, "the download", func() bool { return len(forge.Requests("/storage/")) > 0 })

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Contains(t, m.FileRefusal("base", "a.bin"), "has not been fetched")

	close(resume)
	m.Update()
	assert.Equal(t, "large", m.Read("base", "a.bin"))
}
