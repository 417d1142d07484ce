package composer_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func pauseOf(seconds string) gittest.Middleware {
	return gittest.WithHeader("Retry-After", seconds, gittest.Answer(http.StatusTooManyRequests, ""))
}

func TestAnLFSServerIsLeftAloneForThePauseThatItAsksFor(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	content := files{".gitattributes": gittest.TracksBin}
	for i := range 120 { // two batches
		content[fmt.Sprintf("%d.bin", i)] = forge.Upload(fmt.Sprint(i))
	}
	repo, url := forge.Add("states.git", content)
	forge.Use(gittest.Under("/storage/", pauseOf("120")))
	m := mirrortest.Serve(t, "gitsnap_lfs: true\ngitfs_update_interval: 0.1\ngitfs_remotes: [%q]", url)
	assert.Contains(t, m.Refusal("base"), "the server asks for a pause of 2m0s")

	repo.Commit("new", files{".gitattributes": gittest.TracksBin, "new.bin": forge.Upload("new")})
	m.Mirror.Notify()
	gittest.Eventually(t, "the branch", func() bool { return len(m.Refs()) == 2 })
	assert.Contains(t, m.Refusal("new"), "the server asks for a pause of 2m0s")
	assert.Len(t, append(forge.Requests("/lfs/"), forge.Requests("/storage/")...), 2)

	forge.Use(nil)
	require.Empty(t, m.Update().Error, "an update does not wait")
	assert.Equal(t, "new", m.Read("new", "new.bin"))
}

func TestASubmoduleIsNotAskedForInItsPauseAndIsFetchedAfterIt(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, _ := forge.Add("sub.git", files{"f": "1"})
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", gittest.At("sub", "../sub.git", sub.Head()))
	var asked atomic.Int64
	limit := func(seconds string) {
		forge.Use(gittest.Under("/sub.git/", gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			asked.Add(1)
			pauseOf(seconds)(w, r, git)
		})))
	}
	limit("120")
	m := mirrortest.Serve(t, "gitsnap_submodules: true\n"+byDefault, url)
	assert.Contains(t, m.Refusal("base"), "the server asks for a pause of 2m0s")
	assert.EqualValues(t, 1, asked.Load())

	limit("1")
	require.Contains(t, m.Update().Error, "a pause of 1s")
	forge.Use(nil)

	gittest.Eventually(t, "the submodule, without any poll", func() bool {
		content, _ := m.TryRead("base", "sub/f")
		return content == "1"
	})
}
