package transport_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestTooManyRefsLeaveTheLastCommitsServed(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	server := repo.Serve(httptest.NewServer)
	var masters []*mirrortest.Remote
	for _, url := range []string{server.URL, repo.ServeGit(), repo.Path} {
		masters = append(masters, mirrortest.Serve(t, "{gitfs_remotes: [%q], gitsnap_max_refs: 2}", url))
		require.Empty(t, masters[len(masters)-1].Update().Error)
	}
	refused := func(m *mirrortest.Remote) {
		assert.Contains(t, m.Update().Error, "more than 2 refs")
		assert.Equal(t, "good", m.Read("base", "f"))
	}
	repo.Commit("master", files{"f": "new"})

	endless := func(first, line string) gittest.Middleware {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, err := fmt.Fprintf(w, "%04x%s", len(first)+4, first)
			for err == nil {
				_, err = fmt.Fprintf(w, "%04x%s", len(line)+4, line)
			}
		}
	}
	id := strings.Repeat("1", 40)
	for _, flood := range []gittest.Middleware{
		endless(id+" HEAD\x00\n", id+" refs/heads/a\n"), endless(id+" HEAD\x00\n", id+" refs/tags/a^{}\n"),
		gittest.Version0(gittest.OnPack(endless("ACK "+id+" common\n", "ACK "+id+" common\n"))),
		endless("version 2\n", "agent=x\n"), onPost(endless(id+" HEAD\n", id+" refs/heads/without-a-newline")),
		gittest.OnPack(endless("shallow-info\n", "shallow "+id+"\n")),
	} {
		server.Use(flood)
		refused(masters[0])
	}

	server.Use(nil)
	repo.Git("tag", "v2", "master")
	for _, m := range masters {
		refused(m)
	}
}

func TestAListingThatIsCutAnywherePrunesNothing(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	repo.Git("branch", "topic")
	repo.Git("tag", "-a", "-m", "v1", "v1")
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitfs_update_interval: 3600}", server.URL)
	m.Update()

	for _, version := range []func(gittest.Middleware) gittest.Middleware{gittest.Version0, onPost} {
		whole := httptest.NewRecorder()
		server.Use(version(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			git.ServeHTTP(whole, r)
			_, _ = w.Write(whole.Body.Bytes())
		}))
		require.Equal(t, mirrortest.Unchanged, m.Update().Result)

		listing := whole.Body.String()
		for end := range len(listing) {
			// Around each line's end, where what is left looks whole.
			if near := listing[max(0, end-5):min(end+2, len(listing))]; end == 0 || strings.Contains(near, "\n") {
				server.Use(version(gittest.Answer(200, listing[:end])))
				require.Equal(t, mirrortest.Failed, m.Update().Result, "%q", listing[:end])
				require.Equal(t, []string{"master", "topic", "v1"}, m.Refs())
			}
		}
	}
}

// onPost lets the server greet in protocol 2, and hands the commands to middleware.
func onPost(middleware gittest.Middleware) gittest.Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodPost {
			middleware(w, r, git)
		} else {
			git.ServeHTTP(w, r)
		}
	}
}
