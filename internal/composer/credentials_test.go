package composer_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

// trusting returns the option that trusts every TLS server of the tests.
func trusting(t *testing.T, forge *gittest.Forge) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: forge.Certificate().Raw}), 0o600))
	return fmt.Sprintf("gitsnap_ca_file: %q\n", path)
}

func logins(requests []gittest.Request) (sent []string) {
	for _, request := range requests {
		if login := request.Header.Get("Authorization"); login != "" && login != gittest.DownloadToken {
			sent = append(sent, login)
		}
	}
	return sent
}

func TestASubmoduleGetsCredentialsOnlyOnAHostThatTheConfigNames(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	require.NoError(t, os.WriteFile(filepath.Join(home, ".netrc"), []byte("default login stored password kept\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[http]\nextraHeader = X-Token: extra\n"), 0o600))
	own, other := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer)
	near, _ := own.Add("near.git", files{"f": "near"})
	far, farURL := other.Add("far.git", files{"f": "far"})
	repo, url := own.Add("states.git", nil)
	repo.Link("master", gittest.At("sub", "../near.git", near.Head()))
	repo.Link("far", gittest.At("sub", farURL, far.Head()))
	repo.Link("moved", gittest.At("sub", "../moved.git", far.Commit("moved", files{"f": "moved"})))
	own.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if rest, isMoved := strings.CutPrefix(r.URL.RequestURI(), "/moved.git"); isMoved {
			http.Redirect(w, r, farURL+rest, http.StatusFound)
		} else {
			gittest.RequireLogin("deploy", "s3cret")(w, r, git)
		}
	})
	other.Use(gittest.RequireLogin("stored", "kept"))
	cache, config := mirrortest.NewCache(t).Start(), composed+trusting(t, own)+"gitfs_user: deploy\ngitfs_password: s3cret\n"

	m := cache.Connect(config, url)

	assert.Equal(t, "near", m.Read("base", "sub/f"))
	for _, env := range []string{"far", "moved"} {
		assert.Contains(t, m.Refusal(env), fmt.Sprintf("add %s to credential_hosts", other.Listener.Addr()))
	}
	require.NotEmpty(t, other.Requests(""))
	for _, request := range other.Requests("") {
		assert.Empty(t, request.Header.Get("Authorization")+request.Header.Get("X-Token"))
	}

	listed := cache.Connect(config+"gitsnap_credential_hosts: [%[2]q]", url, other.Listener.Addr())
	assert.Equal(t, "far", listed.Read("far", "sub/f"))
	assert.Equal(t, "moved", listed.Read("moved", "sub/f"))
}

func TestASubmoduleIsReachedByTheEntrysTransportOrByInsteadOf(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	forge, mirror := gittest.NewForge(t, httptest.NewServer), gittest.NewForge(t, httptest.NewServer)
	require.NoError(t, os.WriteFile(filepath.Join(home, ".gitconfig"),
		fmt.Appendf(nil, "[url \"http://token@%s/\"]\ninsteadOf = %s/upstream/\n", mirror.Listener.Addr(), forge.URL), 0o600))
	sub, _ := forge.Add("lib/sub.git", files{"f": "sub"})
	mirrored, _ := mirror.Add("formula.git", files{"f": "mirrored"})
	repo, url := forge.Add("states.git", nil)
	// Port 1 stands for the forge's ssh port: no config names it, so it is never tried.
	repo.Link("master", gittest.At("a", "ssh://git@127.0.0.1:1/lib/sub.git", sub.Head()), gittest.At("b", forge.URL+"/upstream/formula.git", mirrored.Head()))

	m := mirrortest.Serve(t, composed, url)

	assert.Equal(t, "sub", m.Read("base", "a/f"))
	assert.Equal(t, "mirrored", m.Read("base", "b/f"))
}

func TestARepositoryCannotNameTheMastersPaths(t *testing.T) {
	t.Parallel()
	secret := gittest.NewRepo(t, files{"secret": "secret"})
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{"f": "1"})
	refusals := map[string]string{
		secret.Path: "a path on the master", "file://" + secret.Path: "a path on the master", "ext::true": "remote helper",
		"../../../../../.." + secret.Path: "climbs out", "secret.git": "is no http, https, ssh or git URL",
	}
	envs := map[string]string{}
	for target, refusal := range refusals {
		env := fmt.Sprint("b", len(envs))
		envs[env] = refusal
		repo.Link(env, gittest.At("sub", target, secret.Head()))
	}
	cache, dirs := mirrortest.NewCache(t).Start(), fmt.Sprintf("gitsnap_submodule_dirs: [%q]", filepath.Dir(secret.Path))

	m := cache.Connect(composed+dirs, url)

	assert.Equal(t, "1", m.Read("base", "f"))
	for env, refusal := range envs {
		assert.Contains(t, m.Refusal(env), refusal)
	}

	relative, err := filepath.Rel(repo.Path, secret.Path)
	require.NoError(t, err)
	repo.Link("local", gittest.At("sub", relative, secret.Head()))
	assert.Contains(t, cache.Connect(composed, repo.Path).Refusal("local"), "to submodule_dirs")
	assert.Equal(t, "secret", cache.Connect(composed+dirs, repo.Path).Read("local", "sub/secret"))
}

func TestAnLFSServerCannotSendCredentialsElsewhere(t *testing.T) {
	t.Parallel()
	forge, cdn, plain := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("own")})
	onStorage := func(middleware gittest.Middleware) {
		forge.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/storage/") {
				middleware(w, r, next)
			} else {
				gittest.RequireLogin("deploy", "s3cret")(w, r, next)
			}
		})
	}
	onStorage(gittest.Under("nothing", nil))
	m := mirrortest.Serve(t, composed+trusting(t, forge)+"gitfs_user: deploy\ngitfs_password: s3cret\n", strings.TrimSuffix(url, ".git"))
	assert.Equal(t, "own", m.Read("base", "a.bin"), "the server's token outranks the login")
	push := func(content string) string {
		cdn.Upload(content)
		repo.Commit("master", files{"a.bin": forge.Upload(content)})
		return m.Update().Error
	}

	forge.StoreOn(cdn)
	require.Empty(t, push("on the CDN"))
	assert.Equal(t, "on the CDN", m.Read("base", "a.bin"))

	forge.StoreOn(plain)
	assert.Contains(t, push("in the clear"), "at a URL that is not https")

	forge.StoreOn(forge)
	for target, problem := range map[*gittest.Forge]string{cdn: "wants a login", plain: "redirects from https to http"} {
		onStorage(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, target.URL+r.URL.Path+"?signature=hunter2hunter2", http.StatusFound)
		})
		failure := push("redirected")
		assert.Contains(t, failure, problem)
		assert.NotContains(t, failure, "hunter2")
	}

	cdn.Use(gittest.RequireLogin("deploy", "s3cret"))
	repo.Commit("master", files{".lfsconfig": "[lfs]\nurl = " + cdn.URL + "/lfs\n"})
	assert.Contains(t, m.Update().Error, "to credential_hosts")
	assert.NotEmpty(t, cdn.Requests("/lfs/objects/batch"))
	assert.Empty(t, logins(cdn.Requests("")))
	assert.Empty(t, plain.Requests(""))

	repo.Commit("master", files{".lfsconfig": "[lfs]\nurl = file://" + repo.Path + "\n"})
	assert.Contains(t, m.Update().Error, "it is a path on the master")
}

func TestAStrangersServerCannotHaveTheMasterLogInOnItsBehalf(t *testing.T) {
	t.Parallel()
	own, stranger := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer)
	_, url := own.Add("states.git", files{".gitattributes": gittest.TracksBin, ".lfsconfig": "[lfs]\nurl = " + stranger.URL, "a.bin": own.Upload("large")})
	own.Use(gittest.RequireLogin("deploy", "s3cret"))
	stranger.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, own.URL+"/any/path", http.StatusTemporaryRedirect)
	})

	m := mirrortest.Serve(t, composed+trusting(t, own)+"gitfs_user: deploy\ngitfs_password: s3cret\n", url)

	assert.Contains(t, m.Refusal("base"), fmt.Sprintf("add %s to credential_hosts", stranger.Listener.Addr()))
	require.NotEmpty(t, own.Requests("/any/path"))
	assert.Empty(t, logins(own.Requests("/any/path")))
}
