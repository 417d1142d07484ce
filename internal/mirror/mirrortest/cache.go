// Package mirrortest stands in for the daemon in the tests of the packages that a mirror wires together.
// It runs real workers, and has no socket, views, pins or history.
package mirrortest

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/gc"
	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// killNextWorker is a variable that names a file. The worker that finds the file removes it and dies.
const killNextWorker = "GITSNAP_TEST_KILL_NEXT_WORKER"

// Main lets the test binary stand in for gitsnap as a worker.
func Main(m *testing.M) {
	switch {
	case len(os.Args) < 2 || os.Args[1] != worker.Verb:
		gittest.ForgetSystemAuthorities()
		m.Run()
	case os.Remove(os.Getenv(killNextWorker)) == nil:
		fmt.Fprintln(os.Stderr, "out of luck")
	default:
		worker.Serve()
	}
}

// DoomNextWorker has it die as it starts. The file is there until then.
func DoomNextWorker(t *testing.T) (trigger string) {
	trigger = gittest.FileWith(t, "")
	t.Setenv(killNextWorker, trigger)
	return trigger
}

// Cache is a cache and the Registry on it. Its fields are set before Start.
type Cache struct {
	*mirror.Registry
	Dir       string
	ColdWait  time.Duration
	Retention gc.Retention
	KeepSet   gc.KeepSet
	// CollectEvery is zero for no collection in the background.
	CollectEvery time.Duration

	t    *testing.T
	stop func()
}

// NewCache returns an empty one.
func NewCache(t *testing.T) *Cache {
	dir, err := os.MkdirTemp("/tmp", "gitsnap") // t.TempDir is too long for a worker's socket
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return &Cache{Dir: dir, ColdWait: time.Minute, Retention: gc.Retention{Store: time.Hour}, KeepSet: KeepNothing{}, t: t}
}

// NewCollectingCache returns one in which collections race with all that the test does.
func NewCollectingCache(t *testing.T) *Cache {
	c := NewCache(t)
	c.CollectEvery = 50 * time.Millisecond
	return c
}

// KeepNothing is an empty keep set.
type KeepNothing struct{}

// InUse implements gc.KeepSet.
func (KeepNothing) InUse(string, string) ([]*store.Manifest, []store.ID) { return nil, nil }

// History implements gc.KeepSet.
func (KeepNothing) History(string) []store.Tip { return nil }

// IsPinned implements gc.KeepSet.
func (KeepNothing) IsPinned(string) bool { return false }

// Start opens the cache until Stop, or the end of the test.
func (c *Cache) Start() *Cache {
	log, err := os.Create(filepath.Join(c.Dir, "log"))
	require.NoError(c.t, err)
	registry := mirror.Open(mirror.Options{
		StoresDir: filepath.Join(c.Dir, "stores"), SocketDir: c.Dir, OwnsCache: func() bool { return true }, ColdWait: c.ColdWait,
		Log: slog.New(slog.NewTextHandler(log, nil)), KeepSet: c.KeepSet, OnFetch: func(*mirror.Mirror, time.Duration, error) {}, OnChange: func() {},
	})
	var collecting sync.WaitGroup
	ticks, stopped := time.Tick(c.CollectEvery), make(chan struct{})
	collecting.Go(func() {
		for {
			select {
			case <-ticks:
				_ = registry.Collect(c.Retention) // tests take files away under it
			case <-stopped:
				return
			}
		}
	})
	c.Registry, c.stop = registry, sync.OnceFunc(func() {
		close(stopped)
		registry.Close()
		collecting.Wait()
		_ = log.Close()
	})
	c.t.Cleanup(c.stop)
	return c
}

// Stop is the end of a daemon.
func (c *Cache) Stop() { c.stop() }

// Restart forgets all that is not on disk.
func (c *Cache) Restart() {
	c.Stop()
	c.Start()
}

// Glob matches paths inside each store.
func (c *Cache) Glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(c.Dir, "stores", "*", pattern))
	require.NoError(c.t, err)
	return paths
}

// Compact pushes enough to a branch that the store is fetched afresh.
func (c *Cache) Compact(r *Remote, repo *gittest.Repo) {
	before := c.Glob("packs/*.pack")
	repo.ForcePush("filler", gittest.Files{"filler": gittest.Noise(300 << 10)})
	r.Update()
	gittest.Eventually(c.t, "the compaction", func() bool { return !slices.ContainsFunc(before, gittest.Exists) })
}
