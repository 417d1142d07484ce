// Package daemontest runs a daemon inside a test, and speaks to it as a master's shims and relay would.
// It is for the rules that show only once a config is fetched and served.
package daemontest

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon"
	"gitsnap/internal/gc"
	"gitsnap/internal/gittest"
)

// OptionsIn returns those of a daemon that waits long, and does nothing unasked.
func OptionsIn(dir string) daemon.Options {
	return daemon.Options{
		Identity: bridge.Identity{PinsDir: filepath.Join(dir, "pins", "own")},
		CacheDir: filepath.Join(dir, "cache"), Socket: filepath.Join(dir, "socket"), WorkerSocketDir: dir,
		IdleExit: time.Hour, ColdWait: time.Minute, CollectEvery: time.Hour, RelayWait: time.Minute, AnswerWait: time.Minute,
	}
}

// Site is a cache and the daemon on it.
type Site struct {
	daemon.Options
	T *testing.T
	// Key is what its clients send as the master's.
	Key    string
	cancel context.CancelFunc
	// Exited is closed when the daemon has.
	Exited chan struct{}
}

// NewSite starts no daemon yet.
func NewSite(t *testing.T) *Site {
	dir, err := os.MkdirTemp("/tmp", "gitsnap") // t.TempDir is too long for a worker's socket
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	s := &Site{Options: OptionsIn(dir), T: t}
	require.NoError(t, os.Mkdir(s.CacheDir, 0o700))
	return s
}

// Start runs a daemon until Stop, or the test's end.
func (s *Site) Start() *Site {
	ctx, cancel := context.WithCancel(context.Background())
	exited := make(chan struct{})
	s.cancel, s.Exited = cancel, exited
	go func() {
		defer close(exited)
		if err := daemon.Run(ctx, s.Options); err != nil {
			s.T.Error(err)
		}
	}()
	s.T.Cleanup(s.Stop)
	return s
}

// Stop returns when the daemon has exited.
func (s *Site) Stop() {
	s.cancel()
	<-s.Exited
}

// Restart keeps the cache.
func (s *Site) Restart() {
	s.Stop()
	s.Start()
}

// Glob matches paths inside each store.
func (s *Site) Glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(s.CacheDir, "stores", "*", pattern))
	require.NoError(s.T, err)
	return paths
}

// BesideMaster makes the daemon one that follows runs.
func (s *Site) BesideMaster() *Site {
	s.Identity.MasterPID = os.Getpid()
	return s
}

// CollectingSite collects all the time.
func CollectingSite(t *testing.T) *Site {
	s := NewSite(t)
	s.CollectEvery, s.Retention = 50*time.Millisecond, gc.Retention{Store: time.Hour}
	return s
}

// AwaitCollection returns once a whole collection has begun and ended.
func (s *Site) AwaitCollection() {
	for range 2 {
		litter := filepath.Join(s.CacheDir, "stores", "litter.removed")
		require.NoError(s.T, os.MkdirAll(litter, 0o700))
		gittest.Eventually(s.T, "a collection", func() bool { return !gittest.Exists(litter) })
	}
}

// Compact pushes enough to a branch that the stores are fetched afresh.
func (s *Site) Compact(m *Master, repos ...*gittest.Repo) {
	before := s.Glob("packs/*.pack")
	for _, repo := range repos {
		repo.ForcePush("filler", gittest.Files{"filler": gittest.Noise(300 << 10)})
	}
	m.UpdateAll()
	gittest.Eventually(s.T, "the compaction", func() bool { return !slices.ContainsFunc(before, gittest.Exists) })
}

// ListeningSite has a daemon that takes this process for its master.
func ListeningSite(t *testing.T) *Site {
	s := NewSite(t)
	s.Identity.MasterPID = os.Getpid()
	s.RelayWait = time.Millisecond // it has no relay, for which doctor would wait
	return s.Start()
}

// HasInCache searches the packs, with git, and every other file.
func (s *Site) HasInCache(repo *gittest.Repo, text string) (found bool) {
	blob := repo.Blob(text)
	require.NoError(s.T, filepath.WalkDir(s.CacheDir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		if filepath.Ext(path) == ".idx" {
			list := exec.Command("git", "show-index")
			list.Stdin = bytes.NewReader(data)
			ids, _ := list.Output()
			found = found || bytes.Contains(ids, []byte(blob))
		}
		return nil
	}))
	return found
}
