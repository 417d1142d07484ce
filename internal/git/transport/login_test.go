package transport_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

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
	cache := mirrortest.NewCache(t).Start()

	assert.Equal(t, "1", cache.Connect(config, public.URL, "hunter2").Read("base", "f"))
	assert.Contains(t, cache.Connect(config, moved.URL, "hunter2").Refusal("base"), "put the new URL in the config")
	assert.Zero(t, logins.Load())

	wrong := cache.Connect(config, private.URL, "wrong-secret")
	assert.Contains(t, wrong.Update().Error, "authentication failed (HTTP 401); nothing to serve. Check the remote's user")
	assert.EqualValues(t, 1, logins.Load())
	wrong.Update()
	assert.Len(t, wrong.Logged("authentication failed"), 1)
	assert.Empty(t, wrong.Logged("wrong-secret"))

	assert.Equal(t, "1", cache.Connect(config, private.URL, "hunter2").Read("base", "f"))
	assert.Contains(t, mirrortest.Serve(t, "gitfs_remotes: [%q]", public.URL).Refusal("base"), "certificate is not trusted")
}

func TestAFetchLogsInByChallengeForEachRequest(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	for user, challenge := range map[string]gittest.Middleware{
		"ops": gittest.RequireDigest("ops", "hunter2"), `CORP\ops`: gittest.RequireNTLM("CORP", "ops", "hunter2"),
	} {
		server := repo.Serve(httptest.NewTLSServer)
		server.Use(challenge)
		m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_user: %q, gitfs_password: hunter2, gitfs_ssl_verify: false}", server.URL, user)
		assert.Equal(t, "1", m.Read("base", "f"))
	}
}

func TestASecretThatTheServerEchoesIsScrubbed(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, nil).Serve(httptest.NewServer)
	server.Use(gittest.Answer(200, "0019ERR bad\ntoken hunter2"))

	reason := mirrortest.Serve(t, "gitfs_remotes: [%q]", strings.Replace(server.URL, "://", "://hunter2@", 1)).Refusal("base")

	assert.Contains(t, reason, "remote "+server.URL+": bad token ***")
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

	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_proxy: 'u:hunter2@%s'}", origin.URL, address)

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Zero(t, origin.Listings.Load())
}

func TestAHelperThatOutlivesSSHDoesNotHideItsError(t *testing.T) {
	// A jump host's ssh does so under ControlPersist. This one ends with the worker.
	t.Setenv("GIT_SSH_COMMAND", `(while kill -0 $PPID; do sleep 0.1; done) >/dev/null & echo 'no such repository' >&2; false`)

	assert.Contains(t, mirrortest.Serve(t, "gitfs_remotes: ['git@127.0.0.1:a']").Refusal("base"), "no such repository")
}

func TestAWorkerThatIsReusedHeedsAnEditOfGitsConfig(t *testing.T) {
	dir := t.TempDir()
	global, included := filepath.Join(dir, "global"), filepath.Join(dir, "included")
	t.Setenv("GIT_CONFIG_GLOBAL", global)
	m := mirrortest.Serve(t, "gitfs_remotes: [http://127.0.0.1:1/repo]")
	leadTo := func(config, content string) {
		url := gittest.NewRepo(t, files{"f": content}).Serve(httptest.NewServer).URL
		require.NoError(t, os.WriteFile(config, []byte("[url \""+url+"\"]\ninsteadOf = http://127.0.0.1:1/repo\n"), 0o600))
		m.Update()
		assert.Equal(t, content, m.Read("base", "f"))
	}

	leadTo(global, "first")
	leadTo(global, "second")
	require.NoError(t, os.WriteFile(global, []byte("[include]\npath = included\n"), 0o600))
	leadTo(included, "third")
	leadTo(included, "fourth")
}

func TestInsteadOfFromHTTPSToSSHBringsThePrivkey(t *testing.T) {
	repo, key := gittest.NewRepo(t, files{"f": "1"}), gittest.NewSSHKey(t)
	sshd := gittest.NewSSHServer(t, gittest.NewSSHKey(t))
	sshd.Authorize(key)
	gittest.Home(t, files{".ssh/known_hosts": sshd.KnownHost, ".gitconfig": "[url \"" + sshd.URL(repo) + "\"]\ninsteadOf = https://127.0.0.1:1/a\n"})

	assert.Equal(t, "1", mirrortest.Serve(t, "gitfs_remotes: ['https://127.0.0.1:1/a': [privkey: %s]]", key.Path()).Read("base", "f"))
}
