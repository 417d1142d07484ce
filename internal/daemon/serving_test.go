package daemon_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestWhatWasHandedOutNeverChanges(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	m := serve(t, "{gitfs_remotes: [%[1]q], ext_pillar: [[%[1]q]]}", repo.Path)
	pillarFile := func() string {
		return filepath.Join(call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0].Roots[0].Path, "f")
	}
	file, oldPillar := call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f"}), pillarFile()

	repo.Commit("master", files{"f": "new"})
	m.update()

	assert.Equal(t, "old", string(call[[]byte](m, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})))
	for path, want := range map[string]string{pillarFile(): "new", oldPillar: "old"} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(content))
	}
}

func TestAChunkComesWithTheFileOnlyIfItIsAskedForAndTheFileIsSmall(t *testing.T) {
	t.Parallel()
	m := serve(t, "{gitfs_remotes: [%q], file_buffer_size: 4}", gittest.NewRepo(t, files{"f": "abcdef"}).Path)
	chunkAt := func(offset *int64, upTo int64) string {
		return string(call[bridge.FileWithChunk](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f", Offset: offset, InlineUpTo: upTo}).Chunk)
	}

	assert.Equal(t, "abcd", chunkAt(new(int64(0)), 6))
	assert.Equal(t, "ef", chunkAt(new(int64(4)), 6))
	assert.Empty(t, chunkAt(new(int64(0)), 5))
	assert.Empty(t, chunkAt(new(int64(-1)), 6))
	assert.Empty(t, chunkAt(nil, 6))
}

func TestReadersDoNotWaitForAnUpdate(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"never read before": "1"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	const config = "{gitfs_remotes: [%q], gitsnap_fetch_timeout: 86400}"
	updater, reader := site.connect(config, server.URL), site.connect(config, server.URL)
	updater.update()
	server.Use(gittest.Hang)

	go func() { _, _ = bridge.Call[any](updater.Client, bridge.OpUpdate, bridge.Update{Fileserver: true}) }()
	gittest.Eventually(t, "the update to hang", func() bool { return server.Listings.Load() == 2 })

	require.NoError(t, reader.SetDeadline(time.Now().Add(time.Minute)))
	assert.Equal(t, "1", reader.read("base", "never read before"))
}

func TestTheWaitForAColdRemoteIsBounded(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, files{"f": "1"}).Serve(httptest.NewServer)
	server.Use(gittest.Hang)
	site := newSite(t)
	site.ColdWait = 50 * time.Millisecond

	m := site.start().connect("gitfs_remotes: [%q]", server.URL)

	assert.Contains(t, m.refusal("base"), "the first fetch has not finished")
	assert.Contains(t, m.refusal("any-branch"), "the first fetch has not finished")
	assert.Equal(t, bridge.StateFetching, m.status().State)
}

func TestARestartFetchesOnlyWhatIsOverdue(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	const config = "{gitfs_remotes: [%q], gitfs_update_interval: 3600}"
	site.connect(config, server.URL).update()
	repo.Commit("master", files{"f": "2"})

	site.restart()
	assert.Equal(t, "1", site.connect(config, server.URL).read("base", "f"))
	assert.EqualValues(t, 1, server.Listings.Load())

	site.stop()
	require.NoError(t, os.Remove(site.glob("checked.json")[0]))
	assert.Equal(t, "2", site.start().connect(config, server.URL).read("base", "f"))
}

func TestANamedRefThatVanishesKeepsItsCommitForThatConfigOnly(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "master"})
	repo.Commit("prod", files{"f": "prod"})
	repo.Commit("topic", files{"f": "topic"})
	const naming, other = "{gitfs_remotes: [%q], gitfs_base: prod}", "gitfs_remotes: [%q]"
	site := newSite(t).start()
	site.connect(other, repo.Path).update()
	site.connect(naming, repo.Path).envs()
	repo.Git("branch", "-D", "prod", "topic")

	// The other config runs the fetch, in a daemon that has never seen the first.
	site.restart()
	bystander := site.connect(other, repo.Path)
	assert.Equal(t, bridge.Changed, bystander.update().Result)
	assert.Equal(t, []string{"base"}, bystander.envs())
	assert.Equal(t, missing, bystander.read("prod", "f"))
	assert.Equal(t, missing, site.connect("{gitfs_remotes: [%q], gitfs_base: topic}", repo.Path).read("base", "f"))

	m := site.connect(naming, repo.Path)
	assert.Equal(t, "prod", m.read("base", "f"))
	assert.Equal(t, []string{"base", "master"}, m.envs())
	assert.Regexp(t, `"prod" still serves \w{7}: it is gone from the remote`, m.update().Error)
	assert.Len(t, m.logged("it is gone from the remote"), 1)

	repo.Commit("prod", files{"f": "back"})
	assert.Equal(t, bridge.Changed, m.update().Result)
	assert.Equal(t, "back", m.read("base", "f"))
}

func TestLastGoodCommitsAreKeptPerPolicy(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"a": "small"})
	const config = "{gitfs_remotes: [%q], gitsnap_max_entries: %d}"
	site := newSite(t).start()
	strict, lax := site.connect(config, repo.Path, 2), site.connect(config, repo.Path, 100)
	strict.update()

	repo.Commit("master", files{"a": "large", "b": "", "c": ""})
	lax.update()

	assert.Equal(t, "large", lax.read("base", "a"))
	assert.Equal(t, "small", strict.read("base", "a"))
	assert.Contains(t, *strict.status().LastError, "more than 2 paths")
	assert.Contains(t, site.connect(config, repo.Path, 1).refusal("base"), "has nothing to serve")
	assert.Len(t, site.glob("manifest.json"), 1)
}

func TestAnUnsafeCommitIsRefusedAndTouchesNoOtherBranch(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "good"})
	blob := repo.Blob("evil")
	file := func(name string) gittest.Entry { return gittest.Entry{Mode: "100644", Name: name, ID: blob} }
	dir := func(name, id string) gittest.Entry { return gittest.Entry{Mode: "40000", Name: name, ID: id} }
	leaf := repo.RawTree(file("f"))
	bomb, deep := leaf, leaf
	for range 70 {
		bomb = repo.RawTree(dir("a", bomb), dir("b", bomb))
	}
	for range 257 {
		deep = repo.RawTree(dir("d", deep))
	}
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.update()

	for cause, tree := range map[string]string{
		`unsafe name ".."`:        repo.RawTree(dir("..", leaf)),
		`unsafe name ".Git"`:      repo.RawTree(dir("sub", repo.RawTree(dir(".Git", leaf)))),
		`two entries named "x"`:   repo.RawTree(gittest.Entry{Mode: "120000", Name: "x", ID: blob}, dir("x", leaf)),
		"more than 1000000 paths": bomb,
		"more than 256 deep":      deep,
	} {
		repo.CommitTree("master", tree)
		repo.CommitTree("wip", tree)
		repo.Commit("dev", files{"f": cause})

		assert.Contains(t, m.update().Error, cause)

		assert.Equal(t, "good", m.read("base", "f"))
		assert.Equal(t, cause, m.read("dev", "f"))
		assert.Equal(t, []string{"base", "dev"}, m.envs())
		assert.Contains(t, m.refusal("wip"), cause)
	}
}

func TestTheFileserverCannotReachPillar(t *testing.T) {
	t.Parallel()
	states, pillar := gittest.NewRepo(t, files{"f": "1"}), gittest.NewRepo(t, files{"secret.sls": "secret"})
	site := newSite(t).start()
	m := site.connect("{gitfs_remotes: [%q], ext_pillar: [[%q]]}", states.Path, pillar.Path)
	m.updateAll()
	call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})

	require.Len(t, site.glob("manifest.json"), 2)
	for _, manifest := range site.glob("manifest.json") {
		request := bridge.Read{Store: filepath.Base(filepath.Dir(manifest)), Blob: pillar.Blob("secret")}
		_, err := bridge.Call[[]byte](m.Client, bridge.OpRead, request)
		assert.Error(t, err)
	}
}

func TestOnlyWhatIsAskedForIsWrittenOut(t *testing.T) {
	t.Parallel()
	const tags = 5
	repo := gittest.NewRepo(t, files{"top.sls": "top", "a/b/c": "", "d/e": ""})
	for i := range tags {
		repo.Git("tag", fmt.Sprint("v", i), repo.Commit("master", files{"a/b/version": strconv.Itoa(i)}))
	}
	site := newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", repo.Path)

	for _, env := range m.envs() {
		assert.Equal(t, "top", m.read(env, "top.sls"))
		assert.Equal(t, missing, m.read(env, "no/such/file"))
	}

	assert.Len(t, site.glob("objects/*/*"), tags+1, "each top directory, and the one top file")
}

func TestAMissingBaseIsPointedOut(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, nil)
	repo.Commit("main", files{"f": "1"})
	repo.Git("symbolic-ref", "HEAD", "refs/heads/main")

	m := serve(t, "gitfs_remotes: [%q]", repo.Path)

	assert.Equal(t, []string{"main"}, m.envs())
	assert.Len(t, m.logged(`(its default branch is "main"), so it adds nothing to the base environment. Set gitfs_base`), 1)
	assert.Contains(t, m.status().Warning, "Set gitfs_base")
}
