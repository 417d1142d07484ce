package transport_test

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
	"gitsnap/internal/daemon/daemontest"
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
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	repo.Commit("dev", gittest.Files{"f": "dev"})
	server := repo.Serve(httptest.NewServer)
	var withHaves, without atomic.Int64
	server.Use(gittest.Version0(onRequest(func(body []byte) bool {
		if bytes.Contains(body, []byte("have ")) {
			withHaves.Add(1)
		} else {
			without.Add(1)
		}
		return bytes.Contains(body, []byte("multi_ack"))
	})))
	m := daemontest.Serve(t, "gitfs_remotes: [%q]", server.URL)

	for _, version := range []string{"1", "2", "3"} {
		repo.Commit("master", gittest.Files{"f": version})
		require.Empty(t, m.Update().Error)
		assert.Equal(t, version, m.Read("base", "f"))
	}
	assert.Equal(t, []int64{1, 2}, []int64{without.Load(), withHaves.Load()}, "later fetches are incremental")

	server.Use(onRequest(func(body []byte) bool { return !bytes.Contains(body, []byte("have ")) }))
	repo.Commit("master", gittest.Files{"f": "no haves"})
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "no haves", m.Read("base", "f"))
}

func TestWhatCannotBeSpokenIsNamed(t *testing.T) {
	dumb := gittest.NewRepo(t, gittest.Files{"f": "1"})
	dumb.Git("update-server-info")
	static := httptest.NewServer(http.FileServer(http.Dir(dumb.Path)))
	defer static.Close()
	assert.Contains(t, daemontest.Serve(t, "gitfs_remotes: [%q]", static.URL).Refusal("base"), "only git's dumb HTTP protocol")

	sha256 := gittest.NewRepo(t, nil)
	require.NoError(t, os.RemoveAll(sha256.Path))
	sha256.Git("init", "-q", "--bare", "-b", "master", "--object-format=sha256", sha256.Path)
	sha256.Commit("master", gittest.Files{"f": "1"})
	for _, url := range []string{sha256.Serve(httptest.NewServer).URL, sha256.ServeGit(), sha256.Path} {
		assert.Contains(t, daemontest.Serve(t, "gitfs_remotes: [%q]", url).Refusal("base"), "uses SHA-256", url)
	}
	t.Setenv("PATH", t.TempDir())
	assert.Contains(t, daemontest.Serve(t, "gitfs_remotes: [%q]", sha256.Path).Refusal("base"), "uses SHA-256", "without git")
}

func TestDepth(t *testing.T) {
	t.Parallel()
	for name, urlOf := range map[string]func(*gittest.Repo) string{
		"http": func(repo *gittest.Repo) string { return repo.Serve(httptest.NewServer).URL },
		"git":  (*gittest.Repo).ServeGit,
		"file": func(repo *gittest.Repo) string { return repo.Path },
	} {
		t.Run(name, func(t *testing.T) {
			repo := gittest.NewRepo(t, gittest.Files{"f": "first"})
			first := repo.Git("rev-parse", "master")
			second := repo.Commit("master", gittest.Files{"f": "second"})
			repo.Commit("master", gittest.Files{"f": "third"})
			repo.Git("tag", "-a", "-m", "v1", "v1", "master")
			site, url := daemontest.NewSite(t).Start(), urlOf(repo)
			shallow := site.Connect("gitfs_remotes: [%q: [depth: 1, ref_types: [branch, tag]]]", url)
			isFetched := func(commit string) (found bool) {
				for _, index := range site.Glob("packs/*.idx") {
					content, err := os.ReadFile(index)
					require.NoError(t, err)
					found = found || strings.Contains(repo.Pipe(string(content), "show-index"), commit)
				}
				return found
			}
			assert.Equal(t, "third", shallow.Read("v1", "f"))

			repo.Commit("master", gittest.Files{"f": "fourth"})
			require.Equal(t, bridge.Changed, shallow.Update().Result)
			assert.Equal(t, "fourth", shallow.Read("base", "f"))
			repo.Git("update-ref", "refs/heads/master", second)
			require.Equal(t, bridge.Changed, shallow.Update().Result)
			assert.Equal(t, "second", shallow.Read("base", "f"))
			assert.False(t, isFetched(first))

			whole := site.Connect("gitfs_remotes: [%q]", url)
			assert.Equal(t, "first", whole.Read(first, "f"))
			skipped := repo.Commit("master", gittest.Files{"f": "skipped"})
			repo.Commit("master", gittest.Files{"f": "last"})
			shallow.Update()
			assert.Equal(t, "skipped", whole.Read(skipped, "f"), "a whole store stays whole")
		})
	}
}
