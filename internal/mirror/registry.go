// Package mirror decides when each remote is fetched, and what is asked of it.
// Workers do the fetching, and package repo publishes. It knows nothing of environments or paths.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/gc"
	"gitsnap/internal/repo"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
	"gitsnap/internal/worker"
)

// Options configures a Registry.
type Options struct {
	// StoresDir holds one directory per store.
	StoresDir string
	Seen      store.Seen
	// OwnsCache turns false when the cache is deleted, after which StoresDir may be another daemon's.
	OwnsCache func() bool
	// SocketDir is a private directory with a short path.
	SocketDir string
	// ColdWait bounds how long readers wait for a cold remote.
	ColdWait time.Duration
	Log      *slog.Logger
	KeepSet  gc.KeepSet
	// OnFetch is told how each fetch went, before anyone who waits for it.
	OnFetch func(m *Mirror, took time.Duration, err error)
	// OnChange is called whenever what is served, or the health of a remote, may have changed.
	OnChange func()
}

// Registry shares mirrors and stores between all the configs that name them.
type Registry struct {
	Options
	shared  *repo.Shared
	cancel  context.CancelFunc
	running sync.WaitGroup
	// upkeep admits one collection or check at a time.
	upkeep sync.Mutex

	mu      sync.Mutex
	stores  map[string]*openStore
	mirrors map[mirrorKey]*Mirror
}

// openStore is a store, and all that works on it.
type openStore struct {
	*repo.Repo
	collector *gc.Collector
	// running counts the mirrors and verifiers. It and the rest are guarded by the registry's mutex.
	running   int
	isGuest   bool
	verifiers map[config.Policy]*verify.Verifier
}

// mirrorKey is finer than a store's key: a config with a wrong password shares
// the store, but fails and backs off by itself.
type mirrorKey struct {
	store   string
	secrets config.Secrets
	timeout time.Duration
	depth   int
	// These stand for Source.ForLFS and Source.Widened.
	hasLFS         bool
	widened        string
	widenedSecrets config.Secrets
}

func keyOf(source config.Source) mirrorKey {
	key := mirrorKey{store: source.StoreKey(), secrets: source.Secrets, timeout: source.Timeout, depth: source.Depth}
	if widened := cmp.Or(source.ForLFS, source.Widened); widened != nil {
		key.hasLFS, key.widened, key.widenedSecrets = source.ForLFS != nil, widened.StoreKey(), widened.Secrets
	}
	return key
}

// Open returns an empty Registry. Close it to end all workers.
func Open(options Options) *Registry {
	ctx, cancel := context.WithCancel(context.Background())
	return &Registry{
		Options: options, cancel: cancel, stores: map[string]*openStore{}, mirrors: map[mirrorKey]*Mirror{},
		shared: &repo.Shared{Ctx: ctx, Workers: worker.NewPool(options.SocketDir, options.Log), Cache: snapshot.NewCache(), Log: options.Log, ColdWait: options.ColdWait},
	}
}

// Close abandons the fetches in flight and waits for their workers to be gone.
func (r *Registry) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.shared.Workers.Close()
	r.running.Wait()
}

// Acquire returns the remote's mirror, which lives until each acquirer has
// called Release. It does not touch the network.
func (r *Registry) Acquire(remote *config.Remote) (*Mirror, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.shared.Ctx.Err(); err != nil {
		return nil, err
	}
	source := remote.Source
	key := keyOf(source)
	s, err := r.open(key.store)
	if err != nil {
		return nil, fmt.Errorf("remote %s: %w", source.URL, err)
	}
	m := r.mirrors[key]
	if m == nil {
		m = newMirror(r, key, s, source)
		r.mirrors[key], s.isGuest = m, source.Guest
		s.Store.Dir.MarkUsed()
		defer r.whileOpen(s, m.run) // it may fetch at once, which must be for this entry too
	}
	m.users++
	if err := s.AddEntry(remote, m); err != nil {
		r.Log.Error(fmt.Sprintf("remote %s: cannot write to the cache: %v", source.URL, err))
	}
	r.addVerifier(s, remote)
	return m, nil
}

// Unpoll undoes Poll alone.
func (r *Registry) Unpoll(m *Mirror, remote *config.Remote) { m.stopPolling(remote) }

// Release undoes Acquire and Poll.
func (r *Registry) Release(m *Mirror, remote *config.Remote) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.stopPolling(remote)
	m.RemoveEntry(remote)
	if verifier := m.verifiers[remote.Policy]; verifier != nil && verifier.Remove(remote) {
		delete(m.verifiers, remote.Policy)
	}
	m.users--
	if m.users == 0 {
		delete(r.mirrors, m.key)
		m.cancel()
	}
}

// whileOpen keeps a store open until run returns. It is called with the mutex.
func (r *Registry) whileOpen(s *openStore, run func()) {
	s.running++
	r.running.Go(func() {
		run()
		r.mu.Lock()
		defer r.mu.Unlock()
		s.running--
	})
}

// open opens a store once for all its users, because opening clears away unfinished work. It is called with the mutex.
func (r *Registry) open(key string) (*openStore, error) {
	if s := r.stores[key]; s != nil {
		return s, nil
	}
	opened, err := store.Open(store.Dir(filepath.Join(r.StoresDir, key)), r.OwnsCache)
	if err != nil {
		return nil, err
	}
	if opened.Discarded != nil {
		r.Log.Warn(fmt.Sprintf("%v; fetching that remote afresh", opened.Discarded))
	}
	s := &openStore{Repo: repo.New(r.shared, key, opened), verifiers: map[config.Policy]*verify.Verifier{}}
	s.collector = gc.New(s.Repo, r.KeepSet)
	r.stores[key] = s
	return s, nil
}

func (r *Registry) openStores() []*openStore {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.stores))
}
