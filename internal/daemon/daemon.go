// Package daemon owns the serving process: its lifetime, its socket and the
// request handlers. It wires config, mirrors, snapshots and views together,
// and never opens a pack or talks to a remote.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/bridge"
	"gitsnap/internal/bounded"
	"gitsnap/internal/deploy"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

const (
	watchInterval = 250 * time.Millisecond
	// lockPatience gives a predecessor time to stop.
	lockPatience = 5 * time.Second
	// listingBytes holds about 300,000 paths.
	listingBytes = 16 << 20
	// maxListings keeps the lists of old commits from filling all of that, however small each is.
	maxListings = 64
)

// Options configures a daemon.
type Options struct {
	// Identity is what the daemon tells clients. It lives as long as Identity.MasterPID, if that is set.
	Identity bridge.Identity
	// CacheDir and the directory of Socket must exist and be private.
	CacheDir, Socket string
	// WorkerSocketDir is private too, and has a short path.
	WorkerSocketDir string
	// IdleExit is how long a daemon without a master outlives its last client.
	IdleExit time.Duration
	// ColdWait bounds how long readers wait for a remote's first fetch.
	ColdWait time.Duration
	// RelayWait and AnswerWait bound how long a request waits for the event bus and for its minion, if it must know who is asking.
	RelayWait, AnswerWait time.Duration
	// CollectEvery is how often what Retention lets go is removed.
	CollectEvery time.Duration
	Retention    mirror.Retention
}

type daemon struct {
	Options
	ctx      context.Context
	stop     context.CancelFunc
	lock     ownedFile
	socket   ownedFile
	logQueue *logQueue
	log      *slog.Logger
	warned   *lru.Cache[string, struct{}]
	listings *bounded.Cache[string, view.Listing]
	registry *mirror.Registry
	sessions sessions

	// stateDir holds what the daemon remembers besides its stores.
	stateDir     store.Dir
	deployments  *deploy.State
	holds        *holds
	relay        relayLink
	announcer    announcer
	autoSync     autoSync
	updateEvents updateEvents
	listeners    listeners
	// changed is raised by a fetch, by news from the relay and by work for it.
	changed signal
	// fetched wakes warmAfterFetches.
	fetched chan struct{}
	// unrecorded wakes recordAfterChanges, and recording keeps the history in order.
	unrecorded chan struct{}
	recording  sync.Mutex
	// toRestore wakes restoreAfterFetches, for the mirrors in unrestored.
	toRestore  chan struct{}
	unrestored sync.Map
	// synced is raised when the relay reports on the master's modules.
	synced signal

	mu        sync.Mutex
	clients   int
	idleSince time.Time
}

// Run serves until ctx ends, the master exits, the last client has left, or
// the cache or socket is taken away. It needs no network to start.
func Run(ctx context.Context, options Options) error {
	if err := store.CheckFormat(options.CacheDir); err != nil {
		return err
	}
	lockPath := store.DaemonLock(options.CacheDir)
	lock, err := store.Lock(lockPath, lockPatience)
	if err != nil {
		return err
	}
	defer lock.Close()
	// With the lock held, any socket there is a dead daemon's.
	if err := os.Remove(options.Socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := bridge.Listen(options.Socket)
	if err != nil {
		return err
	}

	d := &daemon{Options: options, lock: own(lockPath), socket: own(options.Socket), logQueue: &logQueue{}, idleSince: time.Now()}
	d.ctx, d.stop = context.WithCancel(ctx)
	d.fetched, d.unrecorded = make(chan struct{}, 1), make(chan struct{}, 1)
	d.toRestore = make(chan struct{}, 1)
	d.log = slog.New(d.logQueue)
	d.warned, _ = lru.New[string, struct{}](1024) // New fails only for a size below one
	d.listings = bounded.New[string](listingBytes, func(l view.Listing) int { return max(l.Size(), listingBytes/maxListings) })
	d.stateDir = store.Dir(filepath.Join(options.CacheDir, "state"))
	_ = os.RemoveAll(d.stateDir.Temp())
	d.holds = openHolds(d.stateDir)
	defer d.holds.close()
	defer d.openDeployments()()
	d.registry = mirror.NewRegistry(mirror.Options{
		StoresDir:  filepath.Join(options.CacheDir, "stores"),
		OwnsCache:  d.lock.intact,
		SocketDir:  options.WorkerSocketDir,
		ColdWait:   options.ColdWait,
		Log:        d.log,
		OnChange:   d.afterChange,
		Observe:    d.afterFetch,
		Holds:      d.holdsOn,
		Remembered: func(lineage string) *store.Manifest { return store.Holding(d.deployments.Book.Tips(lineage)) },
		IsPinned:   d.deployments.IsPinned,
	})
	d.sweepHolds()
	d.holds.tickets.Recorded()
	d.log.Info(fmt.Sprintf("daemon %s started with pid %d", options.Identity.Version, options.Identity.PID))

	var connections sync.WaitGroup
	connections.Go(func() { d.accept(listener, &connections) })
	connections.Go(d.collectRegularly)
	connections.Go(d.warmAfterFetches)
	connections.Go(d.recordAfterChanges)
	connections.Go(d.restoreAfterFetches)
	connections.Go(d.listenForMaster)
	d.watch()

	d.stop()
	if d.socket.intact() {
		_ = os.Remove(options.Socket)
	}
	_ = listener.Close()
	d.registry.Close()
	connections.Wait()
	return nil
}

func (d *daemon) openDeployments() (closeThem func()) {
	d.deployments = deploy.Open(deploy.Place{
		CacheDir: d.CacheDir, PinsDir: d.Identity.PinsDir, OfMaster: d.Identity.MasterPID != 0, OwnsCache: d.lock.intact,
	}, d.log)
	context.AfterFunc(d.ctx, d.deployments.Pins.Close) // a successor is waiting for them
	return func() {
		d.recording.Lock()
		defer d.recording.Unlock()
		d.deployments.Book.Close()
		d.deployments.Pins.Close()
	}
}

// afterChange follows a fetch, a verdict and a pin.
func (d *daemon) afterChange() {
	d.holds.tickets.Settle()
	d.changed.raise()
	nudge(d.fetched)
	nudge(d.unrecorded)
}

// warnOnce logs a warning unless it was logged lately.
func (d *daemon) warnOnce(message string) {
	if seen, _ := d.warned.ContainsOrAdd(message, struct{}{}); !seen {
		d.log.Warn(message)
	}
}
