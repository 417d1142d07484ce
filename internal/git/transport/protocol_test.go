package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func addPullRequests(t *testing.T, repo *gittest.Repo, count int) {
	var packed strings.Builder
	head := repo.Head()
	for n := range count {
		fmt.Fprintf(&packed, "%s refs/pull/%d/head\n", head, n)
	}
	require.NoError(t, os.WriteFile(filepath.Join(repo.Path, "packed-refs"), []byte(packed.String()), 0o600))
}

func TestAnIdlePollDownloadsOnlyTheRefsThatAreServed(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	forge := gittest.NewForge(t, func(handler http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		return server
	})
	repo, url := forge.Add("states.git", files{"f": "1"})
	addPullRequests(t, repo, 20000)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", url)
	require.Empty(t, m.Update().Error)
	assert.EqualValues(t, 1, connections.Load(), "the requests of a fetch share a connection")
	forge.Forget()

	require.Equal(t, mirrortest.Unchanged, m.Update().Result)

	sent := 0
	for _, request := range forge.Requests("") {
		sent += request.Sent
	}
	assert.Less(t, sent, 2000)
}

func TestASubmodulesPullRequestsAreNotListedAndCanBeFetched(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	sub, subURL := forge.Add("sub.git", files{"f": "master"})
	addPullRequests(t, sub, 100)
	proposed := sub.Commit("topic", files{"f": "proposed"})
	sub.Git("update-ref", "refs/pull/7/head", sub.Commit("topic", files{"f": "later"}))
	sub.Git("branch", "-D", "topic")
	repo, url := forge.Add("states.git", nil)
	repo.Link("master", gittest.At("sub", subURL, proposed))

	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitsnap_submodules: true, gitsnap_max_refs: 10}", url)

	assert.Equal(t, "proposed", m.Read("base", "sub/f"))
}

func TestAnEmptyAnswerIsAskedForAgainWithoutHaves(t *testing.T) {
	t.Parallel()
	mute := gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte("have ")) {
			git.ServeHTTP(w, r)
		}
	})
	repo := gittest.NewRepo(t, files{"f": "first"})
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	m.Update()

	for version, middleware := range map[string]gittest.Middleware{"0": gittest.Version0(mute), "2": mute} {
		server.Use(middleware)
		repo.Commit("master", files{"f": version})
		require.Empty(t, m.Update().Error)
		assert.Equal(t, version, m.Read("base", "f"))
	}
}

func TestTheServersOwnWordsAreQuoted(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	refuse := gittest.Answer(200, "0018ERR over your quota\n")

	for _, middleware := range []gittest.Middleware{refuse, onPost(refuse), gittest.OnPack(refuse), gittest.Version0(onPost(refuse))} {
		server.Use(middleware)
		assert.Contains(t, m.Update().Error, "over your quota (the server's words)")
	}
	assert.Contains(t, mirrortest.Serve(t, "gitfs_remotes: [%q]", repo.ServeGit()+"x").Update().Error, "repository not exported")
}

func TestOnlyTheFirstRequestMayBeRedirected(t *testing.T) {
	t.Parallel()
	forge, plain := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewServer)
	_, moved := forge.Add("new.git", files{"f": "1"})
	to := func(url string) gittest.Middleware {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, strings.Replace(r.RequestURI, "/old.git", url, 1), http.StatusTemporaryRedirect)
		}
	}
	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_ssl_verify: false}", forge.URL+"/old.git")

	for problem, middleware := range map[string]gittest.Middleware{
		"from https to plain http": to(plain.URL + "/new.git"),
		"more than 10 times":       to("/old.git"),
		"which is no repository":   to("/storage/login?then="),
	} {
		forge.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/old.git") {
				middleware(w, r, git)
			}
		})
		assert.Contains(t, m.Update().Error, problem)
	}
	assert.Empty(t, plain.Requests(""))

	forge.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodGet {
			r.URL.Path = "/new.git/info/refs"
		}
		gittest.Under("/old.git", to(moved))(w, r, git)
	})
	assert.Contains(t, m.Update().Error, "in the middle of a fetch")

	forge.Use(gittest.Under("/old.git", to(moved)))
	assert.Empty(t, m.Update().Error)
}

func TestAnotherOwnersRepositoryWithAGitThatTakesSafeDirectoryOnlyFromFiles(t *testing.T) {
	repo := gittest.NewRepo(t, files{"f": "1"})
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	old := gittest.Script(t, "git", fmt.Sprintf(`[ "$1" = -c ] && shift 2; GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec %s "$@"`, git))
	t.Setenv("PATH", filepath.Dir(old))
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")

	assert.Equal(t, "1", mirrortest.Serve(t, "gitfs_remotes: [%q]", repo.Path).Read("base", "f"))
}

func TestARepositoryWithoutCommitsIsToldFromRefspecsThatTakeNothing(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, nil)
	old := repo.Serve(httptest.NewServer)
	old.Use(gittest.Version0(nil))
	for _, isEmpty := range []bool{true, false} {
		for _, url := range []string{old.URL, repo.Serve(httptest.NewServer).URL, repo.ServeGit(), repo.Path} {
			listing, err := list(t, "{gitfs_remotes: [%q], gitfs_refspecs: ['refs/tags/*:refs/tags/*']}", url)
			require.NoError(t, err, url)
			assert.Empty(t, listing.Refs, url)
			assert.Equal(t, isEmpty, listing.IsEmpty, url)
			if url != old.URL {
				assert.Equal(t, "refs/heads/master", listing.Head, url)
			}
		}
		repo.Commit("main", files{"f": "1"})
	}
}

// list connects in the test's own process.
func list(t *testing.T, options string, args ...any) (transport.Listing, error) {
	parsed := config.Parse(gittest.Options(t, options, args...))
	if parsed.FileserverErr != nil {
		return transport.Listing{}, parsed.FileserverErr
	}
	source := parsed.Fileserver.Remotes[0].Source
	conn, err := transport.NewClient().Connect(source)
	if err != nil {
		return transport.Listing{}, err
	}
	defer conn.HangUp()
	return conn.List(source.Refspecs)
}

func TestVersion0KeepsToADepthAndSearchesForASubmodulesCommit(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	forge.Use(gittest.Version0(nil))
	sub, subURL := forge.Add("sub.git", files{"f": "no tip"})
	repo, url := forge.Add("states.git", files{"large": gittest.Noise(100 << 10)})
	repo.Git("update-ref", "refs/heads/master", repo.Git("commit-tree", "-m", "less", "-p", "master", repo.RawTree()))
	repo.Link("master", gittest.At("sub", subURL, sub.Head()))
	sub.Commit("master", files{"f": "tip"})
	m := mirrortest.Serve(t, "gitfs_remotes: [%q: [depth: 1, ref_types: [branch], submodules: true]]", url)

	for _, version := range []string{"1", "2"} {
		repo.Commit("master", files{"f": version})
		require.Empty(t, m.Update().Error)
		assert.Equal(t, []string{version, "no tip"}, []string{m.Read("base", "f"), m.Read("base", "sub/f")})
	}
	for _, request := range forge.Requests("") {
		assert.Less(t, request.Sent, 10<<10)
	}
}
