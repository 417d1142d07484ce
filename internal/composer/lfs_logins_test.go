package composer_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestLFSLogsInAsItsRepositoryDoes(t *testing.T) {
	forge := gittest.NewForge(t, httptest.NewTLSServer)
	repo, url := forge.Add("acme/ops/_git/states", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("a")})
	repo.Commit("named", files{".gitattributes": gittest.TracksBin, "b.bin": forge.Upload("b"), ".lfsconfig": "[lfs]\nurl = " + forge.URL + "/acme/lfs"})
	forge.Use(gittest.Under("/acme/", gittest.RequireLogin("ops", "hunter2")))

	for name, gitconfig := range map[string]string{
		"a helper": "[credential]\nhelper = store\nuseHttpPath = true\n",
		"a header": fmt.Sprintf("[http %q]\nextraHeader = Authorization: Basic b3BzOmh1bnRlcjI=\n", url),
	} {
		t.Run(name, func(t *testing.T) {
			gittest.Home(t, files{".gitconfig": gitconfig, ".git-credentials": strings.Replace(url, "://", "://ops:hunter2@", 1) + "\n"})
			m := mirrortest.Serve(t, composed+trusting(t, forge), url)

			assert.Equal(t, "a", m.Read("base", "a.bin"))
			assert.Equal(t, "b", m.Read("named", "b.bin"))
		})
	}
}

func TestATokenFromSSHIsRenewed(t *testing.T) {
	forge := gittest.NewForge(t, httptest.NewServer)
	repo := gittest.NewRepo(t, files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("a")})
	key, sshd := gittest.NewSSHKey(t), gittest.NewSSHServer(t, gittest.NewSSHKey(t))
	lifeFile := gittest.FileWith(t, "")
	// As git-lfs's docs describe git-lfs-authenticate. Each token is another.
	sshd.Authorize(key, `command="sh `+gittest.FileWith(t, fmt.Sprintf(`case $SSH_ORIGINAL_COMMAND in
		git-lfs-authenticate*) echo '{"href": "%s/lfs", "header": {"Authorization": "RemoteAuth token-'$$'"}, "expires_in": '$(cat %s)'}';;
		*) eval "$SSH_ORIGINAL_COMMAND";; esac`, forge.URL, lifeFile))+`"`)
	gittest.Home(t, files{".ssh/known_hosts": sshd.KnownHost})
	var used sync.Map
	var refused atomic.Int64
	// A token serves one batch, and a link has expired as it is handed out.
	forge.Use(gittest.Under("/lfs/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, isUsed := used.LoadOrStore(r.Header.Get("Authorization"), true); isUsed {
			refused.Add(1)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(`"expires_in":3600`), []byte(`"expires_in":1`)))
	}))

	for life, wantRefused := range map[string]int64{"1": 0, "3600": 1} {
		gittest.Overwrite(t, life, lifeFile)
		refused.Store(0)
		m := mirrortest.Serve(t, composed+"gitfs_privkey: %[2]s", sshd.URL(repo), key.Path())

		assert.Equal(t, "a", m.Read("base", "a.bin"))
		assert.Equal(t, wantRefused, refused.Load(), "with a life of %s s", life)
	}
}

func TestALinkThatExpiresUnannouncedIsAskedForOnceMore(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("a"), "b.bin": forge.Upload("b")})
	var downloads atomic.Int64
	forge.Use(gittest.Under("/storage/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if count := downloads.Add(1); count == 2 || count > 3 {
			w.WriteHeader(http.StatusForbidden) // as an object store does
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	m := mirrortest.Serve(t, composed, url)
	assert.Equal(t, "a b", m.Read("base", "a.bin")+" "+m.Read("base", "b.bin"))

	forge.Forget()
	repo.Commit("master", files{"c.bin": forge.Upload("c"), "d.bin": forge.Upload("d")})
	assert.Contains(t, m.Update().Error, "access denied")
	assert.Len(t, forge.Requests("/lfs/"), 1, "a link that is refused while it is new has not expired")
}
