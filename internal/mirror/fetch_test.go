package mirror_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestEveryWayThatRefsMove(t *testing.T) {
	transports := map[string]func(*gittest.Repo) string{
		"http":             func(repo *gittest.Repo) string { return repo.Serve(httptest.NewServer).URL },
		"git":              (*gittest.Repo).ServeGit,
		"file":             func(repo *gittest.Repo) string { return "file://" + repo.Path },
		"path without git": func(repo *gittest.Repo) string { return repo.Path },
	}
	for name, urlOf := range transports {
		t.Run(name, func(t *testing.T) {
			repo := gittest.NewRepo(t, files{"f": "1"})
			first := repo.Git("rev-parse", "master")
			m := mirrortest.Serve(t, "gitfs_remotes: [%q]", urlOf(repo))
			update := func(want string) {
				t.Helper()
				if path := os.Getenv("PATH"); name == "path without git" {
					t.Setenv("PATH", t.TempDir())
					defer t.Setenv("PATH", path)
				}
				outcome := m.Update()
				require.Equal(t, want, outcome.Result, outcome.Error)
			}
			update(mirrortest.Changed)
			update(mirrortest.Unchanged)

			repo.Commit("master", files{"f": "2"})
			repo.Commit("a/b", files{"f": "slash"})
			repo.Git("tag", "-a", "-m", "v1", "v1", first)
			repo.Git("tag", "key", repo.Blob("a tag of no commit"))
			update(mirrortest.Changed)
			assert.Equal(t, []string{"a/b", "master", "v1"}, m.Refs())
			assert.Equal(t, []string{"2", "slash", "1"}, []string{m.Read("base", "f"), m.Read("a/b", "f"), m.Read("v1", "f")})

			repo.Git("branch", "-D", "a/b")
			repo.Commit("a", files{"f": "plain"})
			repo.Git("tag", "-f", "v1", "master")
			update(mirrortest.Changed)
			assert.Equal(t, []string{"a", "master", "v1"}, m.Refs())
			assert.Equal(t, []string{"plain", "2", mirrortest.Missing}, []string{m.Read("a", "f"), m.Read("v1", "f"), m.Read("a/b", "f")})

			repo.Git("update-ref", "refs/heads/master", first)
			repo.Git("tag", "-d", "v1")
			repo.Git("gc", "-q", "--prune=now")
			update(mirrortest.Changed)
			assert.Equal(t, "1", m.Read("base", "f"))

			repo.CommitTree("master", repo.RawTree())
			update(mirrortest.Changed)
			assert.Equal(t, mirrortest.Missing, m.Read("base", "f"))
		})
	}
}

func TestAFailedFetchChangesNothing(t *testing.T) {
	t.Parallel()
	cut := func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }
	faults := []struct {
		middleware gittest.Middleware
		cause      string
	}{
		{gittest.Answer(500, ""), "HTTP 500"},
		{gittest.Answer(401, ""), "wants a login"},
		{gittest.Answer(200, ""), "answer was empty"},
		{gittest.Answer(200, "<html>Sign in</html>"), "not git's smart protocol"},
		{gittest.Answer(200, "001e# service=git-upload-pack\n00000000"), "no branches or tags"},
		{gittest.HalfThen(func(http.ResponseWriter, *http.Request, http.Handler) {}), "cut short"},
		{gittest.OnPack(gittest.Answer(200, "")), "answer was empty"},
		{gittest.Version0(gittest.OnPack(gittest.Answer(200, "0008NAK\n0000"))), "incomplete pack"},
		{gittest.OnPack(gittest.Answer(200, "000dpackfile\n0000")), "incomplete pack"},
		{gittest.OnPack(gittest.Answer(200, "0000")), "has no pack"},
		{gittest.OnPack(gittest.HalfThen(cut)), "receive pack"},
	}
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect("gitfs_remotes: [%q]", server.URL)
	require.Equal(t, mirrortest.Changed, m.Update().Result)
	repo.Commit("master", files{"f": "new", "filler": rand.Text() + rand.Text()})

	for _, fault := range faults {
		server.Use(fault.middleware)

		outcome := m.Update()

		assert.Equal(t, mirrortest.Failed, outcome.Result, fault.cause)
		assert.Contains(t, outcome.Error, fault.cause)
		assert.Contains(t, outcome.Error, "still serving")
		assert.Equal(t, "good", m.Read("base", "f"))
		assert.Error(t, m.Mirror.Fault())
	}

	server.Use(nil)
	m.Update()
	assert.Equal(t, "new", m.Read("base", "f"))
	assert.NoError(t, m.Mirror.Fault())
	assert.Len(t, cache.Glob("packs/*.pack"), 2)
	assert.Empty(t, cache.Glob("tmp/*"))
}

func TestAFetchThatHangsIsEndedAndChangesNothing(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	// Both configs share a store. Only the fetch that is to hang gets a limit that a busy machine could reach.
	patient := cache.Connect("gitfs_remotes: [%q]", server.URL)
	require.Equal(t, mirrortest.Changed, patient.Update().Result)
	repo.Commit("master", files{"f": "new", "filler": rand.Text() + rand.Text()})
	server.Use(gittest.OnPack(gittest.HalfThen(gittest.Hang)))
	hasty := cache.Connect("{gitfs_remotes: [%q], gitsnap_fetch_timeout: 3}", server.URL)

	outcome := hasty.Update()

	assert.Equal(t, mirrortest.Failed, outcome.Result)
	assert.Contains(t, outcome.Error, "did not finish within 3s; still serving")
	assert.Equal(t, "good", hasty.Read("base", "f"))
	assert.Error(t, hasty.Mirror.Fault())
	gittest.Eventually(t, "the half pack to go", func() bool { return len(cache.Glob("tmp/*")) == 0 })
	assert.Len(t, cache.Glob("packs/*.pack"), 1)

	server.Use(nil)
	require.Empty(t, patient.Update().Error)
	assert.Equal(t, "new", hasty.Read("base", "f"))
}

func TestAPackThatLacksABlobIsNotPublished(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	m.Update()
	commit := repo.Commit("master", files{"f": "new"})
	name := repo.Pipe(commit+"\n"+repo.Git("rev-parse", "master^{tree}")+"\n", "pack-objects", "-q", repo.Path+"/partial")
	partial, err := os.ReadFile(repo.Path + "/partial-" + name + ".pack")
	require.NoError(t, err)
	lie := gittest.Answer(200, fmt.Sprintf("000dpackfile\n%04x\x01%s0000", len(partial)+5, partial))

	server.Use(gittest.OnPack(lie))
	assert.Contains(t, m.Update().Error, "incomplete (missing object")
	assert.Equal(t, "good", m.Read("base", "f"))

	// A server that only errs about what we have is asked again, without haves.
	server.Use(gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(strings.NewReader(string(body))); strings.Contains(string(body), "have ") {
			lie(w, r, git)
		} else {
			git.ServeHTTP(w, r)
		}
	}))
	assert.Empty(t, m.Update().Error)
	assert.Equal(t, "new", m.Read("base", "f"))
}

func TestALargeCommitThatLacksABlobIsNotPublishedThoughTheRestIsKnown(t *testing.T) {
	t.Parallel()
	large := files{}
	for n := range 3000 {
		large[fmt.Sprintf("part%d/%d", n%30, n)] = "good"
	}
	repo := gittest.NewRepo(t, large)
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	m.Update()
	repo.Commit("master", files{"part7/7": "new"})
	objects := repo.Git("rev-parse", "master", "master^{tree}", "master:part7") + "\n"
	partial, err := os.ReadFile(repo.Path + "/partial-" + repo.Pipe(objects, "pack-objects", "-q", repo.Path+"/partial") + ".pack")
	require.NoError(t, err)
	server.Use(gittest.OnPack(gittest.Answer(200, fmt.Sprintf("000dpackfile\n%04x\x01%s0000", len(partial)+5, partial))))

	for range 2 { // nothing is to be remembered of the first try
		assert.Contains(t, m.Update().Error, "incomplete (missing object")
	}

	assert.Equal(t, "good", m.Read("base", "part7/7"))
}

func TestRefspecs(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	repo.Git("update-ref", "refs/pull/7/head", repo.Commit("topic", files{"f": "pull"}))

	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_refspecs: %s}", repo.Path,
		"['master:refs/remotes/origin/master', '+refs/pull/*/head:refs/remotes/origin/pr/*']")

	assert.Equal(t, []string{"master", "pr/7"}, m.Refs())
	assert.Equal(t, "pull", m.Read("pr/7", "f"))
}

func TestCommitIDs(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	old, dropped := repo.Git("rev-parse", "master"), repo.Commit("wip", files{"f": "secret"})
	repo.Commit("master", files{"f": "new"})
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect("gitfs_remotes: [%q]", repo.Path)
	pinned := cache.Connect("{gitfs_remotes: [%q], gitfs_base: %q}", repo.Path, dropped)
	assert.Equal(t, []string{"old", "old", "secret"}, []string{m.Read(old, "f"), m.Read(old[:8], "f"), m.Read(dropped, "f")})

	repo.Git("branch", "-D", "wip")
	m.Update()

	assert.Equal(t, mirrortest.Missing, m.Read(dropped, "f"))
	assert.Equal(t, mirrortest.Missing, m.Read(repo.Blob("new"), "f"))
	assert.Equal(t, "secret", pinned.Read("base", "f"))
}
