package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

var errShallow = errors.New("its history has not been fetched, as it had a depth until now. Run salt-run gitsnap.update")

// Repo is a store, and the means to read it.
type Repo struct {
	Key     string
	Objects *snapshot.Objects

	registry *Registry
	store    *store.Store
	// turn admits one change of the packs at a time.
	turn    chan struct{}
	commits *lru.Cache[commitQuery, store.Tip]
	repair  repair
	// surveyed is guarded by turn.
	surveyed surveyed

	compacting   atomic.Bool
	compactAfter atomic.Pointer[time.Time]
	// users counts the running mirrors. It and isGuest are guarded by the registry's mutex.
	users   int
	isGuest bool
	// collected is what the last collection kept.
	collected worker.Roots
}

type commitQuery struct {
	manifest *store.Manifest
	prefix   string
	named    bool
}

func newRepo(registry *Registry, key string, opened *store.Store) *Repo {
	repo := &Repo{Key: key, registry: registry, store: opened, turn: make(chan struct{}, 1)}
	repo.commits, _ = lru.New[commitQuery, store.Tip](256)
	repo.Objects = snapshot.NewObjects(opened.Dir, registry.cache, repo.extract, repo.warn)
	return repo
}

// Manifest returns what is published, or nil before the first fetch.
func (r *Repo) Manifest() *store.Manifest { return r.store.Current() }

// Locked returns what the fileserver is held at, or nil.
func (r *Repo) Locked() *store.Frozen { return r.store.Frozen() }

// Lock holds the fileserver at what is published now, and reports whether that is news.
func (r *Repo) Lock() (bool, error) { return r.store.Freeze() }

// Unlock reports whether there was a lock.
func (r *Repo) Unlock() (bool, error) { return r.store.Thaw() }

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

// FindCommit returns the commit whose id starts with prefix, or a zero Tip.
// Unless the config names it, the commit must be in the history of the
// manifest's refs, so that a force-push does take a commit away.
func (r *Repo) FindCommit(manifest *store.Manifest, prefix string, named bool, limits config.Limits) (tip store.Tip, err error) {
	query := commitQuery{manifest, prefix, named}
	if tip, cached := r.commits.Get(query); cached {
		return tip, nil
	}
	request := worker.CommitRequest{Prefix: prefix, Limits: limits}
	if !named {
		if request.Within = commitsOf(manifest.Refs, slices.Collect(maps.Keys(manifest.Refs))); len(request.Within) == 0 {
			return tip, nil
		}
	}
	err = r.readOrRepair(func(packs worker.Packs) (err error) {
		request.Packs = packs
		tip, err = r.registry.readers.FindCommit(r.registry.ctx, request)
		return err
	})
	if err != nil {
		return store.Tip{}, err
	}
	if tip.Commit.IsZero() && manifest.Shallow {
		return tip, errShallow
	}
	r.commits.Add(query, tip)
	return tip, nil
}
