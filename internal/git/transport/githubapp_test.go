package transport_test

import (
	"crypto/x509"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

// forgeAs serves under other names than loopback's, through a proxy. It returns the options that lead there.
func forgeAs(t *testing.T, hosts ...string) (forge *gittest.Forge, options string) {
	ca := gittest.NewAuthority(t)
	forge = gittest.NewForge(t, gittest.WithTLS(ca.Issue(func(c *x509.Certificate) { c.DNSNames = hosts })))
	proxy := gittest.NewProxyTo(t, forge.Server)
	return forge, fmt.Sprintf("gitfs_proxy: %s\ngitsnap_ca_file: %s\ngitsnap_poll: false\n", proxy.Address, ca.File)
}

func appOptions(github *gittest.GitHub) string {
	return fmt.Sprintf("gitsnap_github_app_id: %s\ngitsnap_github_app_key: %s\n", gittest.GitHubAppID, github.KeyFile)
}

func TestAGitHubAppsTokenIsKeptAndRenewed(t *testing.T) {
	gittest.Home(t, nil)
	forge, options := forgeAs(t, "github.com", "api.github.com")
	github := gittest.NewGitHub(t, forge)
	repo, _ := forge.Add("ops/states.git", files{"f": "1"})
	forge.Add("ops/pillar.git", files{"f": "pillar"})
	github.Install(1, "ops/states", "ops/pillar")
	options += appOptions(github) + "gitfs_user: for\ngitfs_password: other hosts\ngitfs_remotes: ['https://github.com/ops/%s.git']"
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(options, "states")
	push := func(content string) {
		t.Helper()
		repo.Commit("master", files{"f": content})
		require.Empty(t, m.Update().Error)
		require.Equal(t, content, m.Read("base", "f"))
	}

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Equal(t, "pillar", cache.Connect(options, "pillar").Read("base", "f"))
	assert.Equal(t, 1, github.TokensMade(), "an installation needs one")

	github.Install(0, "ops/pillar")
	assert.Contains(t, cache.Connect(options, "pillar").Update().Error, "is not installed on ops/pillar")
	forge.Forget()
	push("after a failure, which ends its worker")
	assert.Empty(t, forge.Requests("installation"))

	github.Revoke(time.Minute)
	push("after a refusal")
	assert.Equal(t, 2, github.TokensMade())
	push("near the token's end")
	assert.Equal(t, 3, github.TokensMade())

	require.NoError(t, filepath.WalkDir(cache.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			assert.NotContains(t, gittest.Content(t, path), "ghs_", path)
		}
		return nil
	}))
}

func TestAGitHubAppOpensSubmodulesAndLFSFilesOnItsHostAlone(t *testing.T) {
	gittest.Home(t, nil)
	forge, options := forgeAs(t, "ghe.example.com", "other.example.com")
	github := gittest.NewGitHub(t, forge)
	formula, _ := forge.Add("team/formula.git", files{".gitattributes": gittest.TracksBin, "b.bin": forge.Upload("b")})
	open, _ := forge.Add("public/open.git", files{"f": "open"})
	repo, _ := forge.Add("ops/states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("a")})
	repo.Link("master", gittest.At("formula", "../../team/formula.git", formula.Head()), gittest.At("open", "../../public/open.git", open.Head()))
	repo.Link("elsewhere", gittest.At("sub", "https://other.example.com/team/formula.git", formula.Commit("other", files{"f": "1"})))
	github.Install(1, "ops/states")
	github.Install(2, "team/formula")
	forge.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		assert.False(t, r.Host == "other.example.com" && r.Header.Get("Authorization") != "", "another host got a login")
		github.Serve(w, r, git)
	})

	m := mirrortest.Serve(t, options+`gitfs_remotes: ['https://ghe.example.com/ops/states.git': [
		github_app_id: %s, github_app_key: %s, github_app_host: GHE.example.com, submodules: true, credential_hosts: [other.example.com]]]`,
		gittest.GitHubAppID, github.KeyFile)

	for path, want := range (files{"a.bin": "a", "formula/b.bin": "b", "open/f": "open"}) {
		assert.Equal(t, want, m.Read("base", path))
	}
	assert.Equal(t, 2, github.TokensMade())
	assert.Contains(t, m.Refusal("elsewhere"), "the server wants a login")
}

func TestWhatKeepsAGitHubAppOutIsNamed(t *testing.T) {
	gittest.Home(t, nil)
	forge, options := forgeAs(t, "github.com", "api.github.com")
	github, stranger := gittest.NewGitHub(t, forge), gittest.NewForge(t, httptest.NewServer)
	github.Install(1, "ops/states")
	options += appOptions(github)
	onAPI := func(path string, answer gittest.Middleware) gittest.Middleware {
		return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			gittest.Under(path, answer)(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { github.Serve(w, r, git) }))
		}
	}

	for want, test := range map[string]struct {
		entry string
		api   gittest.Middleware
	}{
		`(HTTP 401 for GitHub App 7), with the words "A JSON web token could not be decoded: Bearer ***"`: {entry: "ops/states.git: [github_app_id: 7]"},
		"cannot read github_app_key":             {entry: "ops/states.git: [github_app_key: /missing]"},
		"holds no RSA key":                       {entry: "ops/states.git: [github_app_key: " + gittest.FileWith(t, "no key") + "]"},
		"the URL names no repository":            {entry: "ops/%2e%2e/states.git"},
		"Give the app read access to Contents":   {api: onAPI("/access_tokens", gittest.Answer(422, ""))},
		"a pause of 2m0s (HTTP 403)":             {api: onAPI("/repos/", gittest.WithHeader("Retry-After", "120", gittest.Answer(403, "")))},
		"does not answer as GitHub's API does":   {api: onAPI("/access_tokens", gittest.Answer(200, "{}"))},
		"https://api.github.com answered HTTP 3": {api: onAPI("/repos/", gittest.WithHeader("Location", stranger.URL, gittest.Answer(301, "")))},
	} {
		if forge.Use(github.Serve); test.api != nil {
			test.entry = "ops/states.git"
			forge.Use(test.api)
		}
		_, err := listMaster(t, options+"gitfs_remotes:\n- https://github.com/"+test.entry)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, strings.ToLower(err.Error()), "eyj", "the start of every JSON web token")
	}
	assert.Empty(t, stranger.Requests(""))
}
