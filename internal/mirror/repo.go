package mirror

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Repo is a store, and the means to read it.
type Repo struct {
	Key     string
	Objects *snapshot.Objects

	registry *Registry
	store    *store.Store
	// turn admits one change of the packs at a time.
	turn      chan struct{}
	commits   *lru.Cache[commitQuery, store.Tip]
	distances *lru.Cache[[2]store.ID, int]
	repair    repair
	// surveyed is guarded by turn.
	surveyed surveyed
	parts    parts
	// lfsLists is small, since each fetch that changes something outdates it.
	lfsLists   *lru.Cache[lfsQuery, worker.LFSFiles]
	lfsFlights singleflight.Group

	compacting   atomic.Bool
	compactAfter atomic.Pointer[time.Time]
	// users counts the running mirrors and wardens. It and the next four are guarded by the registry's mutex.
	users   int
	isGuest bool
	remotes []*config.Remote
	wardens map[config.Policy]*Warden
	writers map[*config.Remote]func(Unpublished) error
	// preparing keeps a collection from the files of commits that are about to be published.
	preparing sync.Mutex
	// collected is what the last collection kept.
	collected worker.Roots
	// walkPause counts the collections that are still to leave the extracted files alone.
	walkPause atomic.Int64
}

func newRepo(registry *Registry, key string, opened *store.Store) *Repo {
	repo := &Repo{Key: key, registry: registry, store: opened, turn: make(chan struct{}, 1), wardens: map[config.Policy]*Warden{}}
	repo.writers = map[*config.Remote]func(Unpublished) error{}
	repo.commits, _ = lru.New[commitQuery, store.Tip](256)
	repo.distances, _ = lru.New[[2]store.ID, int](256)
	repo.lfsLists, _ = lru.New[lfsQuery, worker.LFSFiles](16)
	repo.Objects = snapshot.NewObjects(opened.Dir, registry.cache, repo.extract, repo.warn)
	return repo
}

// Manifest returns what is published, or nil before the first fetch.
func (r *Repo) Manifest() *store.Manifest { return r.store.Current() }

// Lineage is that of the store.
func (r *Repo) Lineage() string { return r.store.Lineage() }

func (r *Repo) url() string {
	if manifest := r.Manifest(); manifest != nil {
		return manifest.URL
	}
	return ""
}

func (r *Repo) warn(message string) {
	r.registry.Log.Warn(fmt.Sprintf("remote %s: %s", r.url(), message))
}

func (r *Repo) inTurn(ctx context.Context, act func() error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		return act()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *Repo) packsOf(manifest *store.Manifest) worker.Packs {
	return worker.Packs{Dir: r.store.Dir, Names: manifest.PackNames()}
}

func (r *Repo) extract(kind snapshot.Kind, ids []store.ID) error {
	return r.readOrRepair(func(packs worker.Packs) error {
		return r.registry.readers.Extract(r.registry.ctx, worker.ExtractRequest{Packs: packs, Kind: kind, IDs: ids})
	})
}
