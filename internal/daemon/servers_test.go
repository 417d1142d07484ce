package daemon_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// onRequest refuses a request for a pack with HTTP 400 unless accepts takes its body.
func onRequest(accepts func(body []byte) bool) gittest.Middleware {
	return gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); accepts(body) {
			git.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
}

func TestAServerThatDemandsMultiAck(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	repo.Commit("dev", files{"f": "dev"})
	server := repo.Serve(httptest.NewServer)
	var withHaves, without atomic.Int64
	server.Use(onRequest(func(body []byte) bool {
		if bytes.Contains(body, []byte("have ")) {
			withHaves.Add(1)
		} else {
			without.Add(1)
		}
		return bytes.Contains(body, []byte("multi_ack"))
	}))
	m := serve(t, "gitfs_remotes: [%q]", server.URL)

	for _, version := range []string{"1", "2", "3"} {
		repo.Commit("master", files{"f": version})
		require.Empty(t, m.update().Error)
		assert.Equal(t, version, m.read("base", "f"))
	}
	assert.Equal(t, []int64{1, 2}, []int64{without.Load(), withHaves.Load()}, "later fetches are incremental")

	server.Use(onRequest(func(body []byte) bool { return !bytes.Contains(body, []byte("have ")) }))
	repo.Commit("master", files{"f": "no haves"})
	require.Empty(t, m.update().Error)
	assert.Equal(t, "no haves", m.read("base", "f"))
}

func TestWhatCannotBeSpokenIsNamed(t *testing.T) {
	dumb := gittest.NewRepo(t, files{"f": "1"})
	dumb.Git("update-server-info")
	static := httptest.NewServer(http.FileServer(http.Dir(dumb.Path)))
	defer static.Close()
	assert.Contains(t, serve(t, "gitfs_remotes: [%q]", static.URL).refusal("base"), "only git's dumb HTTP protocol")

	sha256 := gittest.NewRepo(t, nil)
	require.NoError(t, os.RemoveAll(sha256.Path))
	sha256.Git("init", "-q", "--bare", "-b", "master", "--object-format=sha256", sha256.Path)
	sha256.Commit("master", files{"f": "1"})
	for _, url := range []string{sha256.Serve(httptest.NewServer).URL, sha256.ServeGit(), sha256.Path} {
		assert.Contains(t, serve(t, "gitfs_remotes: [%q]", url).refusal("base"), "uses SHA-256", url)
	}
	t.Setenv("PATH", t.TempDir())
	assert.Contains(t, serve(t, "gitfs_remotes: [%q]", sha256.Path).refusal("base"), "uses SHA-256", "without git")
}

func TestDepth(t *testing.T) {
	t.Parallel()
	for name, urlOf := range map[string]func(*gittest.Repo) string{
		"http": func(repo *gittest.Repo) string { return repo.Serve(httptest.NewServer).URL },
		"git":  (*gittest.Repo).ServeGit,
		"file": func(repo *gittest.Repo) string { return repo.Path },
	} {
		t.Run(name, func(t *testing.T) {
			repo := gittest.NewRepo(t, files{"f": "first"})
			first := repo.Git("rev-parse", "master")
			second := repo.Commit("master", files{"f": "second"})
			repo.Commit("master", files{"f": "third"})
			repo.Git("tag", "-a", "-m", "v1", "v1", "master")
			site, url := newSite(t).start(), urlOf(repo)
			shallow := site.connect("gitfs_remotes: [%q: [depth: 1, ref_types: [branch, tag]]]", url)
			isFetched := func(commit string) (found bool) {
				for _, index := range site.glob("packs/*.idx") {
					content, err := os.ReadFile(index)
					require.NoError(t, err)
					found = found || strings.Contains(repo.Pipe(string(content), "show-index"), commit)
				}
				return found
			}
			assert.Equal(t, "third", shallow.read("v1", "f"))

			repo.Commit("master", files{"f": "fourth"})
			require.Equal(t, bridge.Changed, shallow.update().Result)
			assert.Equal(t, "fourth", shallow.read("base", "f"))
			repo.Git("update-ref", "refs/heads/master", second)
			require.Equal(t, bridge.Changed, shallow.update().Result)
			assert.Equal(t, "second", shallow.read("base", "f"))
			assert.False(t, isFetched(first))

			whole := site.connect("gitfs_remotes: [%q]", url)
			assert.Equal(t, "first", whole.read(first, "f"))
			skipped := repo.Commit("master", files{"f": "skipped"})
			repo.Commit("master", files{"f": "last"})
			shallow.update()
			assert.Equal(t, "skipped", whole.read(skipped, "f"), "a whole store stays whole")
		})
	}
}
