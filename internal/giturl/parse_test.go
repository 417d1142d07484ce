package giturl_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/giturl"
)

var addresses = []string{
	"host:a.git", "git@host:/srv/a.git", "git@host:~/a.git", "git@host:/~ops/a.git", "git@host:My Project/100%25.git", "git@host:a@b",
	"git@host:22/a.git", "first.last@corp@host:a", `CORP\ops@host:a`, "jürgen@münchen.example:a", "gate+host:a", "my_alias:a",
	"[::1]:a", "git@[::1]:a", "[git@::1]:a", "[host:2222]:a", "[abc:22]:a", "[git@host:2222]:a@b", "git@[host:2222]:a", "[fe80::1%eth0]:a",
	"ssh://host/a.git", "git+ssh://git@host:2222/a.git/", "ssh+git://host:/a", "ssh://host/~ops/a", "ssh://host/%7Eops/a", "ssh://host//a",
	"ssh://host/My Project/a", "ssh://host/My%20Project/100%.git", "ssh://host/c#/a?", "ssh://host/a@b", "ssh://ops%40corp@host/a",
	"ssh://[::1]:2222/a", "ssh://git@[::1]/a", "ssh://[git@::1]:2222/a", "ssh://::1/a", "ssh://[host]/a", "ssh://[host:2222]/a",
	"ssh://[fe80::1%25eth0]/a",
	"git://host/a.git", "git://host:9419/~ops/a", "git://[::1]:9419/a%20b", "git://host/My Project/c#",
	"/srv/a.git", "/srv/a:b", "/srv/100%25", "file:///srv/a%20b", "file:///srv/a b%20100%", "file://localhost/srv/a",
}

func TestAURLLeadsWhereItDoesForGit(t *testing.T) {
	repo := gittest.NewRepo(t, nil)
	for _, raw := range addresses {
		byGit := map[string]string{}
		for line := range strings.Lines(repo.Git("fetch-pack", "--diag-url", raw)) {
			name, value, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(line, "Diag: "), "\n"), "=")
			byGit[name] = value
		}

		shown, address, _, err := giturl.Parse(raw)

		if !assert.NoError(t, err, raw) {
			continue
		}
		assert.Equal(t, strings.Replace(byGit["protocol"], "file", "local", 1), string(address.Transport), raw)
		assert.Equal(t, byGit["path"], address.Path, raw)
		switch address.Transport {
		case giturl.SSH:
			assert.Equal(t, byGit["userandhost"]+" "+byGit["port"], address.Host+" "+cmp.Or(address.Port, "NONE"), raw)
		case giturl.Git:
			assert.Equal(t, byGit["hostandport"], strings.TrimSuffix(giturl.Bracketed(address.Host)+":"+address.Port, ":"), raw)
		}
		_, again, _, _ := giturl.Parse(shown)
		assert.Equal(t, address, again, raw)
	}
}

func TestAPathUnderTheHomeDirectory(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	t.Setenv("HOME", strings.TrimSuffix(repo.Path, "/repo.git"))
	require.NoError(t, exec.Command("git", "ls-remote", "~/repo.git").Run())

	_, address, _, err := giturl.Parse("~/repo.git")

	require.NoError(t, err)
	assert.Equal(t, giturl.Address{Transport: giturl.Local, Path: repo.Path}, address)
}

func TestAnHTTPURLAsksForWhatGitAsksFor(t *testing.T) {
	asked := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, hasLogin := r.BasicAuth()
		if !hasLogin && strings.HasPrefix(r.URL.Path, "/private") {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		asked <- fmt.Sprint(user, " ", password, " ", r.URL.Path)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	gittest.Home(t, nil)

	for _, form := range []string{
		"HOST/a.git/", "HOST", "HOST//a", "HOST/~ops/a%20b", "HOST/größe", "HOST/@ops/a@b", "HOST/a;b,c+d[1]",
		"ops:a%40b%2F@HOST/private", "ops:a^b|c{d}\"<é>`@HOST/private", "ops:100%@HOST/private", `CORP\ops:a:b@HOST/private`,
	} {
		raw := "http://" + strings.Replace(form, "HOST", server.Listener.Addr().String(), 1)
		git := exec.Command("git", "ls-remote", raw)
		git.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
		said, _ := git.CombinedOutput()
		require.Len(t, asked, 1, "%s", said)
		byGit := <-asked

		shown, _, login, err := giturl.Parse(raw)

		if assert.NoError(t, err, raw) {
			request := httptest.NewRequest(http.MethodGet, shown+"/info/refs", nil)
			password, _ := login.Password()
			assert.Equal(t, byGit, fmt.Sprint(login.Username(), " ", password, " ", request.URL.Path), raw)
			assert.Nil(t, request.URL.User)
		}
	}
}

func TestURLsThatGitTakesAndThatAreRefused(t *testing.T) {
	for raw, problem := range map[string]string{
		"codecommit::us-east-1://states": "remote helper", "ext::true": "remote helper", "ftp://host/a": "is not supported",
		"states.git": "absolute path", "file://srv/a": "three slashes",
		// Each of these may be a login whose password must not be shown.
		"ops:hunter2@host": "no scheme", "https://first.last:12/hunter2@host/a": "percent-encode", "https://hun/ter2@host/a": "percent-encode",
		// ssh may hand user and host to the shell of a ProxyCommand.
		"ssh://a$(b)@host/a": "user or host is malformed", "ssh://a%60b%60/a": "user or host is malformed", `a\@host:a`: "user or host is malformed",
	} {
		_, _, _, err := giturl.Parse(raw)
		assert.ErrorContains(t, err, problem, raw)
	}
}

// FuzzParse holds that no URL gives ssh an option or a shell anything to run.
func FuzzParse(f *testing.F) {
	for _, raw := range addresses {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if _, address, _, err := giturl.Parse(raw); err == nil && address.Transport == giturl.SSH {
			assert.Regexp(t, `^[^-]`, address.Path)
			assert.Regexp(t, "^[^-][^\\s$`'\"();&|<>]*$", address.Host)
			assert.Regexp(t, `^\d*$`, address.Port)
		}
	})
}
