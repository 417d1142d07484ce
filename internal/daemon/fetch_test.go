package daemon_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

type files = gittest.Files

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
			m := serve(t, "gitfs_remotes: [%q]", urlOf(repo))
			update := func(want string) {
				t.Helper()
				if path := os.Getenv("PATH"); name == "path without git" {
					t.Setenv("PATH", t.TempDir())
					defer t.Setenv("PATH", path)
				}
				outcome := m.update()
				require.Equal(t, want, outcome.Result, outcome.Error)
			}
			update(bridge.Changed)
			update(bridge.Unchanged)

			repo.Commit("master", files{"f": "2"})
			repo.Commit("a/b", files{"f": "slash"})
			repo.Git("tag", "-a", "-m", "v1", "v1", first)
			repo.Git("tag", "key", repo.Blob("a tag of no commit"))
			update(bridge.Changed)
			assert.Equal(t, []string{"a/b", "base", "v1"}, m.envs())
			assert.Equal(t, []string{"2", "slash", "1"}, []string{m.read("base", "f"), m.read("a/b", "f"), m.read("v1", "f")})

			repo.Git("branch", "-D", "a/b")
			repo.Commit("a", files{"f": "plain"})
			repo.Git("tag", "-f", "v1", "master")
			update(bridge.Changed)
			assert.Equal(t, []string{"a", "base", "v1"}, m.envs())
			assert.Equal(t, []string{"plain", "2", missing}, []string{m.read("a", "f"), m.read("v1", "f"), m.read("a/b", "f")})

			repo.Git("update-ref", "refs/heads/master", first)
			repo.Git("tag", "-d", "v1")
			repo.Git("gc", "-q", "--prune=now")
			update(bridge.Changed)
			assert.Equal(t, "1", m.read("base", "f"))

			repo.CommitTree("master", repo.RawTree())
			update(bridge.Changed)
			assert.Equal(t, missing, m.read("base", "f"))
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
		{gittest.OnPack(gittest.Answer(200, "0008NAK\n0000")), "incomplete pack"},
		{gittest.OnPack(gittest.HalfThen(cut)), "receive pack"},
	}
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", server.URL)
	require.Equal(t, bridge.Changed, m.update().Result)
	repo.Commit("master", files{"f": "new", "filler": rand.Text() + rand.Text()})

	for _, fault := range faults {
		server.Use(fault.middleware)

		outcome := m.update()

		assert.Equal(t, bridge.Failed, outcome.Result, fault.cause)
		assert.Contains(t, outcome.Error, fault.cause)
		assert.Contains(t, outcome.Error, "still serving")
		assert.Equal(t, "good", m.read("base", "f"))
		assert.Equal(t, bridge.StateFailing, m.status().State)
	}

	server.Use(nil)
	m.update()
	assert.Equal(t, "new", m.read("base", "f"))
	assert.Nil(t, m.status().LastError)
	assert.Len(t, site.glob("packs/*.pack"), 2)
	assert.Empty(t, site.glob("tmp/*"))
}

func TestAFetchThatHangsIsEndedAndChangesNothing(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	// Both configs share a store. Only the fetch that is to hang gets a limit that a busy machine could reach.
	patient := site.connect("gitfs_remotes: [%q]", server.URL)
	require.Equal(t, bridge.Changed, patient.update().Result)
	repo.Commit("master", files{"f": "new", "filler": rand.Text() + rand.Text()})
	server.Use(gittest.OnPack(gittest.HalfThen(gittest.Hang)))
	hasty := site.connect("{gitfs_remotes: [%q], gitsnap_fetch_timeout: 3}", server.URL)

	outcome := hasty.update()

	assert.Equal(t, bridge.Failed, outcome.Result)
	assert.Contains(t, outcome.Error, "did not finish within 3s; still serving")
	assert.Equal(t, "good", hasty.read("base", "f"))
	assert.Equal(t, bridge.StateFailing, hasty.status().State)
	gittest.Eventually(t, "the half pack to go", func() bool { return len(site.glob("tmp/*")) == 0 })
	assert.Len(t, site.glob("packs/*.pack"), 1)

	server.Use(nil)
	require.Empty(t, patient.update().Error)
	assert.Equal(t, "new", hasty.read("base", "f"))
}

func TestAPackThatLacksABlobIsNotPublished(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	server := repo.Serve(httptest.NewServer)
	m := serve(t, "gitfs_remotes: [%q]", server.URL)
	m.update()
	commit := repo.Commit("master", files{"f": "new"})
	name := repo.Pipe(commit+"\n"+repo.Git("rev-parse", "master^{tree}")+"\n", "pack-objects", "-q", repo.Path+"/partial")
	partial, err := os.ReadFile(repo.Path + "/partial-" + name + ".pack")
	require.NoError(t, err)
	lie := gittest.Answer(200, fmt.Sprintf("0008NAK\n%04x\x01%s0000", len(partial)+5, partial))

	server.Use(gittest.OnPack(lie))
	assert.Contains(t, m.update().Error, "incomplete (missing object")
	assert.Equal(t, "good", m.read("base", "f"))

	// A server that only errs about what we have is asked again, without haves.
	server.Use(gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(strings.NewReader(string(body))); strings.Contains(string(body), "have ") {
			lie(w, r, git)
		} else {
			git.ServeHTTP(w, r)
		}
	}))
	assert.Empty(t, m.update().Error)
	assert.Equal(t, "new", m.read("base", "f"))
}

func TestALargeCommitThatLacksABlobIsNotPublishedThoughTheRestIsKnown(t *testing.T) {
	t.Parallel()
	large := files{}
	for n := range 3000 {
		large[fmt.Sprintf("part%d/%d", n%30, n)] = "good"
	}
	repo := gittest.NewRepo(t, large)
	server := repo.Serve(httptest.NewServer)
	m := serve(t, "gitfs_remotes: [%q]", server.URL)
	m.update()
	repo.Commit("master", files{"part7/7": "new"})
	objects := repo.Git("rev-parse", "master", "master^{tree}", "master:part7") + "\n"
	partial, err := os.ReadFile(repo.Path + "/partial-" + repo.Pipe(objects, "pack-objects", "-q", repo.Path+"/partial") + ".pack")
	require.NoError(t, err)
	server.Use(gittest.OnPack(gittest.Answer(200, fmt.Sprintf("0008NAK\n%04x\x01%s0000", len(partial)+5, partial))))

	for range 2 { // nothing is to be remembered of the first try
		assert.Contains(t, m.update().Error, "incomplete (missing object")
	}

	assert.Equal(t, "good", m.read("base", "part7/7"))
}

func TestCredentialsGoOnlyWhereTheyAreAskedFor(t *testing.T) {
	t.Parallel()
	const config = "{gitfs_remotes: [%q], gitfs_user: deploy, gitfs_password: %q, gitfs_ssl_verify: false}"
	repo := gittest.NewRepo(t, files{"f": "1"})
	var logins atomic.Int64
	counting := func(next gittest.Middleware) gittest.Middleware {
		return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			if r.Header.Get("Authorization") != "" {
				logins.Add(1)
			}
			next(w, r, git)
		}
	}
	public, private, moved := repo.Serve(httptest.NewTLSServer), repo.Serve(httptest.NewTLSServer), repo.Serve(httptest.NewTLSServer)
	public.Use(counting(func(w http.ResponseWriter, r *http.Request, git http.Handler) { git.ServeHTTP(w, r) }))
	private.Use(counting(gittest.RequireLogin("deploy", "hunter2")))
	moved.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, private.URL+"/info/refs?"+r.URL.RawQuery, http.StatusFound)
	})
	site := newSite(t).start()

	assert.Equal(t, "1", site.connect(config, public.URL, "hunter2").read("base", "f"))
	assert.Contains(t, site.connect(config, moved.URL, "hunter2").refusal("base"), "put the new URL in the config")
	assert.Zero(t, logins.Load())

	wrong := site.connect(config, private.URL, "wrong-secret")
	assert.Contains(t, wrong.update().Error, "authentication failed (HTTP 401); nothing to serve. Check the remote's user")
	assert.EqualValues(t, 1, logins.Load())
	wrong.update()
	assert.Len(t, wrong.logged("authentication failed"), 1)
	assert.Empty(t, wrong.logged("wrong-secret"))

	assert.Equal(t, "1", site.connect(config, private.URL, "hunter2").read("base", "f"))
	assert.Contains(t, serve(t, "gitfs_remotes: [%q]", public.URL).refusal("base"), "certificate is not trusted")
}

func TestASecretThatTheServerEchoesIsScrubbed(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, nil).Serve(httptest.NewServer)
	server.Use(gittest.Answer(200, "0019ERR bad\ntoken hunter2"))

	reason := serve(t, "gitfs_remotes: [%q]", strings.Replace(server.URL, "://", "://hunter2@", 1)).refusal("base")

	assert.Contains(t, reason, "remote "+server.URL+": bad token ***")
}

func TestAnUpdateDoesNotSettleForAFetchThatListedBeforeThePush(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	listed, resume := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(listed); <-resume })
	server.Use(gittest.OnPack(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		pause()
		git.ServeHTTP(w, r)
	}))
	site := newSite(t).start()
	const config = "gitfs_remotes: [%q, %q]"
	// The second remote shows when the update has reached the daemon.
	witness := gittest.NewRepo(t, files{}).Serve(httptest.NewServer)
	m := site.connect(config, server.URL, witness.URL)
	call[bool](m, bridge.OpPing, nil)
	<-listed
	gittest.Eventually(t, "the first poll", func() bool { return witness.Listings.Load() == 1 })
	repo.Commit("master", files{"f": "2"})
	go func() {
		defer close(resume)
		gittest.Eventually(t, "the update", func() bool { return witness.Listings.Load() == 2 })
	}()

	m.updateAll()

	assert.Equal(t, "2", site.connect(config, server.URL, witness.URL).read("base", "f"))
}

func TestEachRemoteKeepsItsOwnSchedule(t *testing.T) {
	t.Parallel()
	fast, slow := gittest.NewRepo(t, files{"fast": "1"}), gittest.NewRepo(t, files{"slow": "1"})
	slowServer := slow.Serve(httptest.NewServer)
	remotes := fmt.Appendf(nil, "{%q: [update_interval: 0.1]}, {%q: [update_interval: 3600]}", fast.Path, slowServer.URL)
	// More remotes that hang than there are fetch slots.
	hung := slow.Serve(httptest.NewServer)
	hung.Use(gittest.Hang)
	for i := range 9 {
		remotes = fmt.Appendf(remotes, ", {'%s%d': [saltenv_whitelist: other]}", hung.URL, i)
	}
	m := serve(t, "gitfs_remotes: [%s]", remotes)
	require.Equal(t, "1", m.read("base", "slow"))

	slow.Commit("master", files{"slow": "2"})
	for _, version := range []string{"2", "3"} {
		fast.Commit("master", files{"fast": version})
		gittest.Eventually(t, "the poll", func() bool { return m.read("base", "fast") == version })
	}

	assert.Equal(t, "1", m.read("base", "slow"))
	assert.EqualValues(t, 1, slowServer.Listings.Load())
	assert.Empty(t, m.logged("did not list its refs"), "the hung fetches were still running")
}

func TestOneURLIsFetchedOnceForStatesAndPillar(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, files{"p/top.sls": ""}).Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect("{gitfs_remotes: [%[1]q], ext_pillar: [['master %[1]s', {'__env__ %[1]s': [root: p]}]]}", server.URL)
	require.Zero(t, server.Listings.Load(), "connecting fetches nothing")

	report := m.updateAll()

	assert.Len(t, report.Pillar, 2)
	assert.EqualValues(t, 1, server.Listings.Load())
	assert.Len(t, site.glob("manifest.json"), 1)
}

func TestAProxyWithALogin(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	origin, proxy := repo.Serve(httptest.NewServer), repo.Serve(httptest.NewServer)
	proxy.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		gittest.RequireLogin("u", "hunter2")(w, r, git)
	})
	address := strings.TrimSuffix(strings.TrimPrefix(proxy.URL, "http://"), "/repo.git")

	m := serve(t, "{gitfs_remotes: [%q], gitfs_proxy: 'u:hunter2@%s'}", origin.URL, address)

	assert.Equal(t, "1", m.read("base", "f"))
	assert.Zero(t, origin.Listings.Load())
}

func TestAHelperThatOutlivesSSHDoesNotHideItsError(t *testing.T) {
	// A jump host's ssh does so under ControlPersist. This one ends with the worker.
	t.Setenv("GIT_SSH_COMMAND", `(while kill -0 $PPID; do sleep 0.1; done) >/dev/null & echo 'no such repository' >&2; false`)

	assert.Contains(t, serve(t, "gitfs_remotes: ['git@127.0.0.1:a']").refusal("base"), "no such repository")
}

func TestRefspecs(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	repo.Git("update-ref", "refs/pull/7/head", repo.Commit("topic", files{"f": "pull"}))

	m := serve(t, "{gitfs_remotes: [%q], gitfs_refspecs: %s}", repo.Path,
		"['master:refs/remotes/origin/master', '+refs/pull/*/head:refs/remotes/origin/pr/*']")

	assert.Equal(t, []string{"base", "pr/7"}, m.envs())
	assert.Equal(t, "pull", m.read("pr/7", "f"))
}

func TestCommitIDs(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	old, dropped := repo.Git("rev-parse", "master"), repo.Commit("wip", files{"f": "secret"})
	repo.Commit("master", files{"f": "new"})
	site := newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", repo.Path)
	pinned := site.connect("{gitfs_remotes: [%q], gitfs_base: %q}", repo.Path, dropped)
	assert.Equal(t, []string{"old", "old", "secret"}, []string{m.read(old, "f"), m.read(old[:8], "f"), m.read(dropped, "f")})

	repo.Git("branch", "-D", "wip")
	m.update()

	assert.Equal(t, missing, m.read(dropped, "f"))
	assert.Equal(t, missing, m.read(repo.Blob("new"), "f"))
	assert.Equal(t, "secret", pinned.read("base", "f"))
}
