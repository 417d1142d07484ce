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
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
	"gitsnap/internal/process"
)

func TestAKillAtAnyInstantLeavesTheOldCommitOrTheNew(t *testing.T) {
	repo := gittest.NewRepo(t, files{"a": "0", "dir/b": "0"})
	hidden := filepath.Join(t.TempDir(), "hidden")
	site := newSite(t)
	start := func() (*exec.Cmd, *master) {
		cmd := exec.Command(os.Args[0], "daemon", filepath.Dir(site.Socket))
		cmd.Stderr = os.Stderr
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		return cmd, site.connect("{gitfs_remotes: [%q], gitfs_update_interval: 3600}", repo.Path)
	}
	cmd, m := start()
	began := time.Now()
	m.update()
	fetchTime := time.Since(began)
	random := rand.New(rand.NewPCG(1, 1))

	for round := range 25 {
		old, pushed := strconv.Itoa(round), strconv.Itoa(round+1)
		repo.Commit("master", files{"a": pushed, "dir/b": pushed, "filler": noise(100 << 10)})
		victim := cmd.Process
		time.AfterFunc(time.Duration(random.Float64()*1.3*float64(fetchTime)), func() { _ = victim.Kill() })
		_, interrupted := bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})
		require.Error(t, cmd.Wait())

		// Without the remote, no repair can cover up a torn store.
		require.NoError(t, os.Rename(repo.Path, hidden))
		cmd, m = start()

		served := m.read("base", "a")
		require.Equal(t, served, m.read("base", "dir/b"))
		if interrupted == nil || served != old {
			require.Equal(t, pushed, served)
		}
		require.NoError(t, os.Rename(hidden, repo.Path))
		require.Empty(t, m.update().Error)
		require.Equal(t, pushed, m.read("base", "a"))
	}
	result, findings := m.check()
	assert.Equal(t, bridge.Clean, result, findings)
}

func TestAKilledDaemonLeavesNoGitAtWork(t *testing.T) {
	repo, dir := gittest.NewRepo(t, files{"f": "1"}), t.TempDir()
	hook, gitConfig := filepath.Join(dir, "pack-objects"), filepath.Join(dir, "gitconfig")
	require.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\necho $$ > $0.pid\nexec sleep 600\n"), 0o700))
	require.NoError(t, os.WriteFile(gitConfig, []byte("[uploadpack]\npackObjectsHook = "+hook+"\n"), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", gitConfig)
	site := newSite(t)
	cmd := exec.Command(os.Args[0], "daemon", filepath.Dir(site.Socket))
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	m := site.connect("gitfs_remotes: [%q]", repo.Path)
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
	repo := gittest.NewRepo(t, files{"f": "1"})
	site := newSite(t).start()
	site.connect("gitfs_remotes: [%q]", repo.Path).update()
	overwrite(t, `{"format": 99, "refs": []}`, site.glob("manifest.json")...)
	site.restart()

	assert.Contains(t, site.connect("gitfs_remotes: [%q]", repo.Path).refusal("base"), "has format 99")
	assert.Len(t, site.glob("packs/*.pack"), 1)
}

func TestTheDaemonHangsUpAndExitsWhenItsCacheIsDeleted(t *testing.T) {
	t.Parallel()
	site := newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", gittest.NewRepo(t, files{"f": "1"}).Path)
	m.read("base", "f")

	require.NoError(t, os.RemoveAll(site.CacheDir))

	_, err := bridge.Call[[]string](m.Client, bridge.OpEnvs, nil)
	require.Error(t, err)
	assert.NotErrorAs(t, err, new(*bridge.RefusedError))
	<-site.exited
}

// loseCache leaves the empty directory that a successor starts with.
func (s *site) loseCache() {
	assert.NoError(s.t, os.Rename(s.CacheDir, s.CacheDir+".lost"))
	assert.NoError(s.t, os.MkdirAll(s.CacheDir, 0o700))
}

func TestAFetchThatOutlivesItsCacheLeavesTheSuccessorNoManifest(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect(bothHalves, server.URL)
	m.update()
	repo.Git("branch", "needs-no-pack", "master")
	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		site.loseCache()
		git.ServeHTTP(w, r)
	})

	_, _ = bridge.Call[any](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})

	<-site.exited
	assert.Empty(t, site.glob("manifest.json*"))
}

func TestACollectionThatOutlivesItsCacheLeavesTheSuccessorAlone(t *testing.T) {
	t.Parallel()
	var remotes []string
	for range 8 {
		remotes = append(remotes, gittest.NewRepo(t, files{"f": "1"}).Path)
	}
	site := newSite(t)
	site.CollectEvery = time.Microsecond
	site.start().connect("gitfs_remotes: [%s]", strings.Join(remotes, ", ")).updateAll()

	site.loseCache()

	<-site.exited
	assert.Empty(t, site.glob("manifest.json*"))
}

// Its workers cannot start without the socket's directory, which is no fault of a remote or a store.
func TestADaemonThatLosesItsSocketInACallLeavesTheAnswerToItsSuccessor(t *testing.T) {
	t.Parallel()
	server, site := gittest.NewRepo(t, files{"f": "1"}).Serve(httptest.NewServer), newSite(t)
	m := site.start().connect("gitfs_remotes: [%s]", server.URL)
	m.update()
	server.Use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		assert.NoError(t, os.Remove(site.Socket))
		w.WriteHeader(http.StatusBadGateway)
	})

	_, err := bridge.Call[bridge.Report[bridge.Outcome]](m.Client, bridge.OpUpdate, bridge.Update{Fileserver: true})

	assert.ErrorIs(t, err, io.EOF)
}

func TestWithoutAMasterTheDaemonExitsAfterItsLastClient(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.IdleExit = 2 * time.Second

	require.NoError(t, site.start().connect("gitfs_remotes: []").Close())

	<-site.exited
	assert.NoFileExists(t, site.Socket)
}
