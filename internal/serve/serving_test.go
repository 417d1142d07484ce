package serve_test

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
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestWhatWasHandedOutNeverChanges(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "old"})
	m := daemontest.Serve(t, "{gitfs_remotes: [%[1]q], ext_pillar: [[%[1]q]]}", repo.Path)
	pillarFile := func() string {
		return filepath.Join(daemontest.Call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0].Roots[0].Path, "f")
	}
	file, oldPillar := daemontest.Call[bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f"}), pillarFile()

	repo.Commit("master", gittest.Files{"f": "new"})
	m.Update()

	assert.Equal(t, "old", string(daemontest.Call[[]byte](m, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})))
	for path, want := range map[string]string{pillarFile(): "new", oldPillar: "old"} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(content))
	}
}

func TestAChunkComesWithTheFileOnlyIfItIsAskedForAndTheFileIsSmall(t *testing.T) {
	t.Parallel()
	m := daemontest.Serve(t, "{gitfs_remotes: [%q], file_buffer_size: 4}", gittest.NewRepo(t, gittest.Files{"f": "abcdef"}).Path)
	chunkAt := func(offset *int64, upTo int64) string {
		return string(daemontest.Call[bridge.FileWithChunk](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f", Offset: offset, InlineUpTo: upTo}).Chunk)
	}

	assert.Equal(t, "abcd", chunkAt(new(int64(0)), 6))
	assert.Equal(t, "ef", chunkAt(new(int64(4)), 6))
	assert.Empty(t, chunkAt(new(int64(0)), 5))
	assert.Empty(t, chunkAt(new(int64(-1)), 6))
	assert.Empty(t, chunkAt(nil, 6))
}

func TestReadersDoNotWaitForAnUpdate(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"never read before": "1"})
	server := repo.Serve(httptest.NewServer)
	site := daemontest.NewSite(t).Start()
	const config = "{gitfs_remotes: [%q], gitsnap_fetch_timeout: 86400}"
	updater, reader := site.Connect(config, server.URL), site.Connect(config, server.URL)
	updater.Update()
	server.Use(gittest.Hang)

	go func() { _, _ = bridge.Call[any](updater.Client, bridge.OpUpdate, bridge.Update{Fileserver: true}) }()
	gittest.Eventually(t, "the update to hang", func() bool { return server.Listings.Load() == 2 })

	require.NoError(t, reader.SetDeadline(time.Now().Add(time.Minute)))
	assert.Equal(t, "1", reader.Read("base", "never read before"))
}

func TestTheWaitForAColdRemoteIsBounded(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, gittest.Files{"f": "1"}).Serve(httptest.NewServer)
	server.Use(gittest.Hang)
	site := daemontest.NewSite(t)
	site.ColdWait = 50 * time.Millisecond

	m := site.Start().Connect("gitfs_remotes: [%q]", server.URL)

	assert.Contains(t, m.Refusal("base"), "the first fetch has not finished")
	assert.Contains(t, m.Refusal("any-branch"), "the first fetch has not finished")
	assert.Equal(t, bridge.StateFetching, m.Status().State)
}

func TestARestartFetchesOnlyWhatIsOverdue(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	site := daemontest.NewSite(t).Start()
	const config = "{gitfs_remotes: [%q], gitfs_update_interval: 3600}"
	site.Connect(config, server.URL).Update()
	repo.Commit("master", gittest.Files{"f": "2"})

	site.Restart()
	assert.Equal(t, "1", site.Connect(config, server.URL).Read("base", "f"))
	assert.EqualValues(t, 1, server.Listings.Load())

	site.Stop()
	require.NoError(t, os.Remove(site.Glob("checked.json")[0]))
	assert.Equal(t, "2", site.Start().Connect(config, server.URL).Read("base", "f"))
}

func TestANamedRefThatVanishesKeepsItsCommitForThatConfigOnly(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "master"})
	repo.Commit("prod", gittest.Files{"f": "prod"})
	repo.Commit("topic", gittest.Files{"f": "topic"})
	const naming, other = "{gitfs_remotes: [%q], gitfs_base: prod}", "gitfs_remotes: [%q]"
	site := daemontest.NewSite(t).Start()
	site.Connect(other, repo.Path).Update()
	site.Connect(naming, repo.Path).Envs()
	repo.Git("branch", "-D", "prod", "topic")

	// The other config runs the fetch, in a daemon that has never seen the first.
	site.Restart()
	bystander := site.Connect(other, repo.Path)
	assert.Equal(t, bridge.Changed, bystander.Update().Result)
	assert.Equal(t, []string{"base"}, bystander.Envs())
	assert.Equal(t, daemontest.Missing, bystander.Read("prod", "f"))
	assert.Equal(t, daemontest.Missing, site.Connect("{gitfs_remotes: [%q], gitfs_base: topic}", repo.Path).Read("base", "f"))

	m := site.Connect(naming, repo.Path)
	assert.Equal(t, "prod", m.Read("base", "f"))
	assert.Equal(t, []string{"base", "master"}, m.Envs())
	assert.Regexp(t, `"prod" still serves \w{7}: it is gone from the remote`, m.Update().Error)
	assert.Len(t, m.Logged("it is gone from the remote"), 1)

	repo.Commit("prod", gittest.Files{"f": "back"})
	assert.Equal(t, bridge.Changed, m.Update().Result)
	assert.Equal(t, "back", m.Read("base", "f"))
}

func TestLastGoodCommitsAreKeptPerPolicy(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"a": "small"})
	const config = "{gitfs_remotes: [%q], gitsnap_max_entries: %d}"
	site := daemontest.NewSite(t).Start()
	strict, lax := site.Connect(config, repo.Path, 2), site.Connect(config, repo.Path, 100)
	strict.Update()

	repo.Commit("master", gittest.Files{"a": "large", "b": "", "c": ""})
	lax.Update()

	assert.Equal(t, "large", lax.Read("base", "a"))
	assert.Equal(t, "small", strict.Read("base", "a"))
	assert.Contains(t, *strict.Status().LastError, "more than 2 paths")
	assert.Contains(t, site.Connect(config, repo.Path, 1).Refusal("base"), "has nothing to serve")
	assert.Len(t, site.Glob("manifest.json"), 1)
}

func TestAnUnsafeCommitIsRefusedAndTouchesNoOtherBranch(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "good"})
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
	m := daemontest.Serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.Update()

	for cause, tree := range map[string]string{
		`unsafe name ".."`:        repo.RawTree(dir("..", leaf)),
		`unsafe name ".Git"`:      repo.RawTree(dir("sub", repo.RawTree(dir(".Git", leaf)))),
		`two entries named "x"`:   repo.RawTree(gittest.Entry{Mode: "120000", Name: "x", ID: blob}, dir("x", leaf)),
		"more than 1000000 paths": bomb,
		"more than 256 deep":      deep,
	} {
		repo.CommitTree("master", tree)
		repo.CommitTree("wip", tree)
		repo.Commit("dev", gittest.Files{"f": cause})

		assert.Contains(t, m.Update().Error, cause)

		assert.Equal(t, "good", m.Read("base", "f"))
		assert.Equal(t, cause, m.Read("dev", "f"))
		assert.Equal(t, []string{"base", "dev"}, m.Envs())
		assert.Contains(t, m.Refusal("wip"), cause)
	}
}

func TestTheFileserverCannotReachPillar(t *testing.T) {
	t.Parallel()
	states, pillar := gittest.NewRepo(t, gittest.Files{"f": "1"}), gittest.NewRepo(t, gittest.Files{"secret.sls": "secret"})
	site := daemontest.NewSite(t).Start()
	m := site.Connect("{gitfs_remotes: [%q], ext_pillar: [[%q]]}", states.Path, pillar.Path)
	m.UpdateAll()
	daemontest.Call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})

	require.Len(t, site.Glob("manifest.json"), 2)
	for _, manifest := range site.Glob("manifest.json") {
		request := bridge.Read{Store: filepath.Base(filepath.Dir(manifest)), Blob: pillar.Blob("secret")}
		_, err := bridge.Call[[]byte](m.Client, bridge.OpRead, request)
		assert.Error(t, err)
	}
}

func TestOnlyWhatIsAskedForIsWrittenOut(t *testing.T) {
	t.Parallel()
	const tags = 5
	repo := gittest.NewRepo(t, gittest.Files{"top.sls": "top", "a/b/c": "", "d/e": ""})
	for i := range tags {
		repo.Git("tag", fmt.Sprint("v", i), repo.Commit("master", gittest.Files{"a/b/version": strconv.Itoa(i)}))
	}
	site := daemontest.NewSite(t).Start()
	m := site.Connect("gitfs_remotes: [%q]", repo.Path)

	for _, env := range m.Envs() {
		assert.Equal(t, "top", m.Read(env, "top.sls"))
		assert.Equal(t, daemontest.Missing, m.Read(env, "no/such/file"))
	}

	assert.Len(t, site.Glob("objects/*/*"), tags+1, "each top directory, and the one top file")
}

func TestAMissingBaseIsPointedOut(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, nil)
	repo.Commit("main", gittest.Files{"f": "1"})
	repo.Git("symbolic-ref", "HEAD", "refs/heads/main")

	m := daemontest.Serve(t, "gitfs_remotes: [%q]", repo.Path)

	assert.Equal(t, []string{"main"}, m.Envs())
	assert.Len(t, m.Logged(`(its default branch is "main"), so it adds nothing to the base environment. Set gitfs_base`), 1)
	assert.Contains(t, m.Status().Warning, "Set gitfs_base")
}
