package daemon_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
	"gitsnap/internal/process"
)

func TestAKillAtAnyInstantLeavesTheOldCommitOrTheNew(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "0", "dir/b": "0"})
	hidden := filepath.Join(t.TempDir(), "hidden")
	site := daemontest.NewSite(t)
	start := func() (*exec.Cmd, *daemontest.Master) {
		cmd := exec.Command(os.Args[0], "daemon", filepath.Dir(site.Socket))
		cmd.Stderr = os.Stderr
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		return cmd, site.Connect("{gitfs_remotes: [%q], gitfs_update_interval: 3600}", repo.Path)
	}
	cmd, m := start()
	began := time.Now()
	m.Update()
	fetchTime := time.Since(began)
	random := rand.New(rand.NewPCG(1, 1))

	for round := range 25 {
		old, pushed := strconv.Itoa(round), strconv.Itoa(round+1)
		repo.Commit("master", gittest.Files{"a": pushed, "dir/b": pushed, "filler": gittest.Noise(100 << 10)})
		victim := cmd.Process
		time.AfterFunc(time.Duration(random.Float64()*1.3*float64(fetchTime)), func() { _ = victim.Kill() })
		_, interrupted := bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})
		require.Error(t, cmd.Wait())

		// Without the remote, no repair can cover up a torn store.
		require.NoError(t, os.Rename(repo.Path, hidden))
		cmd, m = start()

		served := m.Read("base", "a")
		require.Equal(t, served, m.Read("base", "dir/b"))
		if interrupted == nil || served != old {
			require.Equal(t, pushed, served)
		}
		require.NoError(t, os.Rename(hidden, repo.Path))
		require.Empty(t, m.Update().Error)
		require.Equal(t, pushed, m.Read("base", "a"))
	}
	result, findings := m.Check()
	assert.Equal(t, bridge.Clean, result, findings)
}

func TestAKilledDaemonLeavesNoGitAtWork(t *testing.T) {
	repo, dir := gittest.NewRepo(t, gittest.Files{"f": "1"}), t.TempDir()
	hook, gitConfig := filepath.Join(dir, "pack-objects"), filepath.Join(dir, "gitconfig")
	require.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\necho $$ > $0.pid\nexec sleep 600\n"), 0o700))
	require.NoError(t, os.WriteFile(gitConfig, []byte("[uploadpack]\npackObjectsHook = "+hook+"\n"), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", gitConfig)
	site := daemontest.NewSite(t)
	cmd := exec.Command(os.Args[0], "daemon", filepath.Dir(site.Socket))
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	m := site.Connect("gitfs_remotes: [%q]", repo.Path)
	go func() { _, _ = bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true}) }()
	var packer process.Process
	gittest.Eventually(t, "git to pack", func() (isRunning bool) {
		text, _ := os.ReadFile(hook + ".pid")
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		packer, isRunning = process.Find(pid)
		return isRunning
	})

	require.NoError(t, cmd.Process.Kill())

	gittest.Eventually(t, "git to end", func() bool { return !packer.Running() })
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	site := daemontest.NewSite(t).Start()
	site.Connect("gitfs_remotes: [%q]", repo.Path).Update()
	gittest.Overwrite(t, `{"format": 99, "refs": []}`, site.Glob("manifest.json")...)
	site.Restart()

	assert.Contains(t, site.Connect("gitfs_remotes: [%q]", repo.Path).Refusal("base"), "has format 99")
	assert.Len(t, site.Glob("packs/*.pack"), 1)
}

func TestTheDaemonHangsUpAndExitsWhenItsCacheIsDeleted(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t).Start()
	m := site.Connect("gitfs_remotes: [%q]", gittest.NewRepo(t, gittest.Files{"f": "1"}).Path)
	m.Read("base", "f")

	require.NoError(t, os.RemoveAll(site.CacheDir))

	_, err := bridge.Call[[]string](m.Client, bridge.OpEnvs, nil)
	require.Error(t, err)
	assert.NotErrorAs(t, err, new(*bridge.RefusedError))
	<-site.Exited
}

// loseCache leaves the empty directory that a successor starts with.
func loseCache(s *daemontest.Site) {
	assert.NoError(s.T, os.Rename(s.CacheDir, s.CacheDir+".lost"))
	assert.NoError(s.T, os.MkdirAll(s.CacheDir, 0o700))
}

func TestAFetchThatOutlivesItsCacheLeavesTheSuccessorNoManifest(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	site := daemontest.NewSite(t).Start()
	m := site.Connect(daemontest.BothHalves, server.URL)
	m.Update()
	repo.Git("branch", "needs-no-pack", "master")
	loseOnce := sync.OnceFunc(func() { loseCache(site) })
	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		loseOnce()
		git.ServeHTTP(w, r)
	})

	_, _ = bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})

	<-site.Exited
	assert.Empty(t, site.Glob("manifest.json*"))
}

func TestACollectionThatOutlivesItsCacheLeavesTheSuccessorAlone(t *testing.T) {
	t.Parallel()
	var remotes []string
	for range 8 {
		remotes = append(remotes, gittest.NewRepo(t, gittest.Files{"f": "1"}).Path)
	}
	site := daemontest.NewSite(t)
	site.CollectEvery = time.Microsecond
	site.Start().Connect("gitfs_remotes: [%s]", strings.Join(remotes, ", ")).UpdateAll()

	loseCache(site)

	<-site.Exited
	assert.Empty(t, site.Glob("manifest.json*"))
}

// Its workers cannot start without the socket's directory, which is no fault of a remote or a store.
func TestADaemonThatLosesItsSocketInACallLeavesTheAnswerToItsSuccessor(t *testing.T) {
	t.Parallel()
	server, site := gittest.NewRepo(t, gittest.Files{"f": "1"}).Serve(httptest.NewServer), daemontest.NewSite(t)
	m := site.Start().Connect("gitfs_remotes: [%s]", server.URL)
	m.Update()
	server.Use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		assert.NoError(t, os.Remove(site.Socket))
		w.WriteHeader(http.StatusBadGateway)
	})

	_, err := bridge.Call[bridge.Report[bridge.Outcome]](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})

	assert.ErrorIs(t, err, io.EOF)
}

func TestWithoutAMasterTheDaemonExitsAfterItsLastClient(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t)
	site.IdleExit = 2 * time.Second

	require.NoError(t, site.Start().Connect("gitfs_remotes: []").Close())

	<-site.Exited
	assert.NoFileExists(t, site.Socket)
}
