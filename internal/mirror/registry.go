// Package mirror runs the life of each remote: its schedule, back-off, updates,
// health, repair and collection. It decides what to fetch and when; workers fetch, and the store
// publishes. It knows nothing of environments or paths.
package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

const parallelFetches = 8

// Options configures a Registry.
type Options struct {
	// StoresDir holds one directory per store.
	StoresDir string
	// OwnsCache turns false when the cache is deleted, after which StoresDir may be another daemon's.
	OwnsCache func() bool
	// SocketDir is a private directory with a short path.
	SocketDir string
	// ColdWait bounds how long readers wait for a cold remote.
	ColdWait time.Duration
	Log      *slog.Logger
	// OnChange is called after each fetch, good or bad, and after a Warden's verdicts.
	OnChange func()
	// Observe is told how each fetch went, before anyone who waits for it.
	Observe func(m *Mirror, took time.Duration, err error)
	// Holds returns the older manifests of a store that are still served, and the blobs that are being downloaded.
	Holds func(key, lineage string) ([]*store.Manifest, []store.ID)
	// Remembered returns the commits that a store's packs are to keep although they are not served.
	Remembered func(lineage string) *store.Manifest
	// IsPinned keeps a store that no config uses.
	IsPinned func(key string) bool
}

// Registry shares mirrors and stores between all the configs that name them.
type Registry struct {
	Options
	ctx        context.Context
	cancel     context.CancelFunc
	readers    *worker.Pool
	fetchers   *worker.Fetchers
	cache      *snapshot.Cache
	fetchSlots chan struct{}
	hosts      hosts
	running    sync.WaitGroup
	// upkeep admits one collection or check at a time.
	upkeep sync.Mutex

	mu      sync.Mutex
	repos   map[string]*Repo
	mirrors map[mirrorKey]*Mirror
}

// mirrorKey is finer than a store's key: a config with a wrong password shares
// the store, but fails and backs off by itself.
type mirrorKey struct {
	store   string
	secrets config.Secrets
	timeout time.Duration
	depth   int
	// These stand for Source.ForLFS.
	lfs        string
	lfsSecrets config.Secrets
}

func keyOf(source config.Source) mirrorKey {
	key := mirrorKey{store: source.StoreKey(), secrets: source.Secrets, timeout: source.Timeout, depth: source.Depth}
	if source.ForLFS != nil {
		key.lfs, key.lfsSecrets = source.ForLFS.StoreKey(), source.ForLFS.Secrets
	}
	return key
}

// NewRegistry returns an empty Registry. Close it to end all workers.
func NewRegistry(options Options) *Registry {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Registry{
		Options: options, ctx: ctx, cancel: cancel,
		cache:      snapshot.NewCache(),
		fetchSlots: make(chan struct{}, parallelFetches),
		hosts:      hosts{inUse: map[hostKey]*host{}},
		repos:      map[string]*Repo{},
		mirrors:    map[mirrorKey]*Mirror{},
	}
	r.readers = worker.NewPool(options.SocketDir, r.logMended)
	r.fetchers = worker.NewFetchers(options.SocketDir, parallelFetches, r.logMended)
	return r
}

func (r *Registry) logMended(what string) { r.Log.Warn(what + "; rebuilt it") }

// withWorker gives a piece of work a process of its own.
func withWorker[T any](r *Registry, use func(*worker.Process) (T, error)) (value T, err error) {
	process, err := worker.Start(r.SocketDir, r.logMended)
	if err != nil {
		return value, err
	}
	defer process.Kill()
	return use(process)
}

// IsCompacting reports whether closing would waste a download.
func (r *Registry) IsCompacting() bool {
	return slices.ContainsFunc(r.openRepos(), func(repo *Repo) bool { return repo.compacting.Load() })
}

// Close abandons the fetches in flight and waits for their workers to be gone.
func (r *Registry) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.readers.Close()
	r.fetchers.Close()
	r.running.Wait()
}

// Acquire returns the remote's mirror, which lives until each acquirer has
// called Release. It does not touch the network.
func (r *Registry) Acquire(remote *config.Remote) (*Mirror, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	source := remote.Source
	key := keyOf(source)
	repo, err := r.repo(key.store)
	if err != nil {
		return nil, fmt.Errorf("remote %s: %w", source.URL, err)
	}
	if err := repo.store.Retain(remote.Policy, remote.KeptRefs); err != nil {
		r.Log.Error(fmt.Sprintf("remote %s: cannot write to the cache: %v", source.URL, err))
	}
	mirror := r.mirrors[key]
	if mirror == nil {
		mirror = newMirror(r, key, repo, source)
		r.mirrors[key] = mirror
		repo.isGuest = source.Guest
		repo.store.Dir.MarkUsed()
		r.whileUsing(repo, mirror.run)
	}
	mirror.users++
	repo.remotes = append(repo.remotes, remote)
	repo.guard(remote)
	return mirror, nil
}

// whileUsing keeps a store open until run returns. It is called with the mutex.
func (r *Registry) whileUsing(repo *Repo, run func()) {
	repo.users++
	r.running.Go(func() {
		run()
		r.mu.Lock()
		defer r.mu.Unlock()
		repo.users--
	})
}

// Release undoes Acquire and Poll.
func (r *Registry) Release(mirror *Mirror, remote *config.Remote) {
	r.mu.Lock()
	defer r.mu.Unlock()
	mirror.stopPolling(remote)
	mirror.unguard(remote)
	delete(mirror.writers, remote)
	mirror.remotes = slices.DeleteFunc(mirror.remotes, func(other *config.Remote) bool { return other == remote })
	if mirror.users--; mirror.users == 0 {
		delete(r.mirrors, mirror.key)
		mirror.cancel()
	}
}

// repo opens a store once for all its users, because opening clears away unfinished work.
func (r *Registry) repo(key string) (*Repo, error) {
	if repo := r.repos[key]; repo != nil {
		return repo, nil
	}
	opened, err := store.Open(store.Dir(filepath.Join(r.StoresDir, key)), r.OwnsCache)
	if err != nil {
		return nil, err
	}
	if opened.Discarded != nil {
		r.Log.Warn(fmt.Sprintf("%v; fetching that remote afresh", opened.Discarded))
	}
	r.repos[key] = newRepo(r, key, opened)
	return r.repos[key], nil
}

func (r *Registry) openRepos() []*Repo {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.repos))
}

func (r *Registry) mirrorsOf(repo *Repo) []*Mirror {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.mirrors)), func(m *Mirror) bool { return m.Repo != repo })
}

// takeFetchSlot waits for a slot of the host, and then for one of those that spread out a burst of fetches.
// That frees itself after a moment, so that remotes that hang cannot hold up the others.
func (r *Registry) takeFetchSlot(ctx context.Context, source config.Source) (release func(outcome error), err error) {
	releaseHost, err := r.hosts.take(ctx, hostOf(source))
	if err != nil {
		return nil, err
	}
	select {
	case r.fetchSlots <- struct{}{}:
	case <-ctx.Done():
		releaseHost(ctx.Err())
		return nil, ctx.Err()
	}
	free := sync.OnceFunc(func() { <-r.fetchSlots })
	timer := time.AfterFunc(time.Second, free)
	return func(outcome error) { timer.Stop(); free(); releaseHost(outcome) }, nil
}
