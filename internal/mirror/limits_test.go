package mirror_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestACommitOverALimitIsRefusedAndHoldsUpNoOtherBranch(t *testing.T) {
	t.Parallel()
	manyFiles, longNames := files{}, files{}
	for i := range 20 {
		manyFiles[fmt.Sprint(i)] = gittest.Noise(10 << 10)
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
			cache := mirrortest.NewCache(t).Start()
			const config = "{gitfs_remotes: [%q], gitfs_update_interval: 3600, gitsnap_%s}"
			m := cache.Connect(config, server.URL, option)
			m.Update()
			repo.Commit("master", files{"f": "over"})
			repo.Commit("master", test.commit)
			for _, branch := range []string{"a", "b", "c"} {
				repo.Commit(branch, files{"f": branch})
			}

			fault := m.Update().Error

			name, _, _ := strings.Cut(option, ":")
			assert.Contains(t, fault, test.cause)
			assert.Contains(t, fault, "or raise gitsnap_"+name)
			assert.Equal(t, []string{"good", "a", "b", "c"}, []string{m.Read("base", "f"), m.Read("a", "f"), m.Read("b", "f"), m.Read("c", "f")})
			listings := server.Listings.Load()
			assert.Equal(t, fault, m.Update().Error)
			assert.Equal(t, listings+1, server.Listings.Load(), "it is not downloaded again")
			assert.Empty(t, cache.Glob("tmp/*"))

			assert.Equal(t, "over", cache.Connect(config, server.URL, name+": 0").Read("base", "f"))
			assert.Equal(t, "good", m.Read("base", "f"), "a laxer config changes nothing for this one")
			cold := mirrortest.Serve(t, config, server.URL, option)
			assert.Contains(t, cold.Refusal("base"), test.cause)
			assert.Equal(t, "a", cold.Read("a", "f"))

			repo.Git("update-ref", "refs/heads/master", good)
			repo.Commit("master", files{"f": "fixed"})
			assert.Empty(t, m.Update().Error)
			assert.Equal(t, "fixed", m.Read("base", "f"))
		})
	}
}

func TestLinksThatMultiplyAreRefusedBeforeTheyAreServed(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	m := mirrortest.Serve(t, "{gitfs_remotes: [%q], gitsnap_max_entries: 1000}", repo.Path)
	m.Update()
	var levels []gittest.Entry
	for level := range 10 {
		link := repo.Blob(fmt.Sprintf("../d%d", level+1))
		both := repo.RawTree(gittest.Entry{Mode: "120000", Name: "a", ID: link}, gittest.Entry{Mode: "120000", Name: "b", ID: link})
		levels = append(levels, gittest.Entry{Mode: "40000", Name: fmt.Sprint("d", level), ID: both})
	}
	repo.CommitTree("master", repo.RawTree(levels...))

	assert.Contains(t, m.Update().Error, "more than 1000 paths")
	assert.Equal(t, []string{"f"}, m.Paths("base"))
}
