package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestACommitOverALimitIsRefusedAndHoldsUpNoOtherBranch(t *testing.T) {
	t.Parallel()
	manyFiles, longNames := files{}, files{}
	for i := range 20 {
		manyFiles[fmt.Sprint(i)] = noise(10 << 10)
		longNames[fmt.Sprint(strings.Repeat("n", 60_000), "/", i)] = ""
	}
	for option, test := range map[string]struct {
		commit files
		cause  string
	}{
		"max_file_size: 100K":  {files{"big": strings.Repeat("0", 200<<10)}, "has a file of 200 KiB, which is more than 100 KiB"},
		"max_pack_size: 100K":  {manyFiles, "fetching it takes more than 100 KiB"},
		"max_tree_depth: 2":    {files{"a/b/c/f": ""}, "nest more than 2 deep"},
		"max_message_size: 1M": {longNames, "the list of its 22 paths takes more than 1 MiB"},
	} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			repo := gittest.NewRepo(t, files{"f": "good"})
			good := repo.Git("rev-parse", "master")
			server := repo.Serve(httptest.NewServer)
			site := newSite(t).start()
			const config = "{gitfs_remotes: [%q], gitfs_update_interval: 3600, gitsnap_%s}"
			m := site.connect(config, server.URL, option)
			m.update()
			repo.Commit("master", files{"f": "over"})
			repo.Commit("master", test.commit)
			for _, branch := range []string{"a", "b", "c"} {
				repo.Commit(branch, files{"f": branch})
			}

			fault := m.update().Error

			name, _, _ := strings.Cut(option, ":")
			assert.Contains(t, fault, test.cause)
			assert.Contains(t, fault, "or raise gitsnap_"+name)
			assert.Equal(t, []string{"good", "a", "b", "c"}, []string{m.read("base", "f"), m.read("a", "f"), m.read("b", "f"), m.read("c", "f")})
			listings := server.Listings.Load()
			assert.Equal(t, fault, m.update().Error)
			assert.Equal(t, listings+1, server.Listings.Load(), "it is not downloaded again")
			assert.Empty(t, site.glob("tmp/*"))

			assert.Equal(t, "over", site.connect(config, server.URL, name+": 0").read("base", "f"))
			assert.Equal(t, "good", m.read("base", "f"), "a laxer config changes nothing for this one")
			cold := serve(t, config, server.URL, option)
			assert.Contains(t, cold.refusal("base"), test.cause)
			assert.Equal(t, "a", cold.read("a", "f"))

			repo.Git("update-ref", "refs/heads/master", good)
			repo.Commit("master", files{"f": "fixed"})
			assert.Empty(t, m.update().Error)
			assert.Equal(t, "fixed", m.read("base", "f"))
		})
	}
}

func TestLinksThatMultiplyAreRefusedBeforeTheyAreServed(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	m := serve(t, "{gitfs_remotes: [%q], gitsnap_max_entries: 1000}", repo.Path)
	m.update()
	var levels []gittest.Entry
	for level := range 10 {
		link := repo.Blob(fmt.Sprintf("../d%d", level+1))
		both := repo.RawTree(gittest.Entry{Mode: "120000", Name: "a", ID: link}, gittest.Entry{Mode: "120000", Name: "b", ID: link})
		levels = append(levels, gittest.Entry{Mode: "40000", Name: fmt.Sprint("d", level), ID: both})
	}
	repo.CommitTree("master", repo.RawTree(levels...))

	assert.Contains(t, m.update().Error, "more than 1000 paths")
	assert.Equal(t, []string{"f"}, call[bridge.Listing](m, bridge.OpList, bridge.List{Env: "base"}).Files)
}

func TestTooManyRefsLeaveTheLastCommitsServed(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	server := repo.Serve(httptest.NewServer)
	var masters []*master
	for _, url := range []string{server.URL, repo.ServeGit(), repo.Path} {
		masters = append(masters, serve(t, "{gitfs_remotes: [%q], gitsnap_max_refs: 2}", url))
		require.Empty(t, masters[len(masters)-1].update().Error)
	}
	refused := func(m *master) {
		assert.Contains(t, m.update().Error, "more than 2 refs")
		assert.Equal(t, "good", m.read("base", "f"))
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
		gittest.OnPack(endless("ACK "+id+" common\n", "ACK "+id+" common\n")),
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

func TestAMessageOverTheLimitIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	t.Parallel()
	var urls []any
	for _, letter := range []string{"a", "b"} {
		half := files{"big": strings.Repeat("0", 1<<20)}
		for i := range 10 {
			half[fmt.Sprint(strings.Repeat(letter, 60_000), "/", i)] = ""
		}
		urls = append(urls, gittest.NewRepo(t, half).Path)
	}
	m := serve(t, "{gitfs_remotes: [%q, %q], gitsnap_max_message_size: 1M}", urls...)

	assert.Contains(t, m.refusal("base"), "over the limit of 1048576. Raise gitsnap_max_message_size")
	_, err := m.tryRead("base", strings.Repeat("x", 1<<20))
	require.ErrorContains(t, err, "the request is refused")
	assert.Len(t, m.read("base", "big"), 1<<19, "a chunk is cut to fit")
}

func TestAListingThatIsCutAnywherePrunesNothing(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	repo.Git("branch", "topic")
	repo.Git("tag", "-a", "-m", "v1", "v1")
	server := repo.Serve(httptest.NewServer)
	m := serve(t, "{gitfs_remotes: [%q], gitfs_update_interval: 3600}", server.URL)
	whole := httptest.NewRecorder()
	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodGet {
			git.ServeHTTP(whole, r)
		}
		git.ServeHTTP(w, r)
	})
	m.update()

	listing := whole.Body.String()
	for end := range len(listing) {
		// Around each line's end, where what is left looks whole.
		if near := listing[max(0, end-5):min(end+2, len(listing))]; strings.Contains(near, "\n") {
			server.Use(gittest.Answer(200, listing[:end]))
			require.Equal(t, bridge.Failed, m.update().Result, "%q", listing[:end])
			require.Equal(t, []string{"base", "topic", "v1"}, m.envs())
		}
	}
}
