package mirror

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"time"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// removedSuffix marks the directory of a store that is being deleted.
const removedSuffix = ".removed"

// Finding the unused files walks every tree that is held. After that, a store sits out one
// collection for each objectsPerPause that were walked, so a large one costs no more than a small one.
const objectsPerPause, maxWalkPause = 2000, 90

// Retention says how long what nothing uses is kept.
type Retention struct {
	// Export covers the way of a pillar directory from the daemon to the shim's lock on it.
	Export time.Duration
	// Store is for a remote that no config names, and GuestStore for one that a minion chose.
	Store, GuestStore time.Duration
}

// Collect removes what nothing uses any more. After an error it has merely removed less.
func (r *Registry) Collect(keep Retention) error {
	r.upkeep.Lock()
	defer r.upkeep.Unlock()
	worker.RemoveStaleSockets(r.SocketDir)
	var err error
	for _, repo := range r.openRepos() {
		if !r.OwnsCache() {
			return err
		}
		err = errors.Join(err, repo.collect(keep.Export))
		r.closeIfUnused(repo, keep)
	}
	names, listErr := store.List(r.StoresDir)
	if !r.OwnsCache() {
		return err
	}
	for _, name := range names {
		if strings.HasSuffix(name, removedSuffix) || r.retire(name, keep.Store) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.StoresDir, strings.TrimSuffix(name, removedSuffix)+removedSuffix)))
		}
	}
	return errors.Join(err, listErr)
}

func (r *Registry) closeIfUnused(repo *Repo, keep Retention) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if repo.users > 0 || repo.compacting.Load() {
		return
	}
	delete(r.repos, repo.Key)
	repo.Objects.Forget()
	if repo.isGuest {
		repo.store.Dir.MarkUnused(keep.GuestStore)
	}
}

// retire moves a store aside once it has been unused for long enough.
func (r *Registry) retire(key string, keep time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := filepath.Join(r.StoresDir, key)
	if r.repos[key] != nil || r.IsPinned(key) || !store.Dir(dir).MarkUnused(keep) || os.Rename(dir, dir+removedSuffix) != nil {
		return false
	}
	r.Log.Info(fmt.Sprintf("removed %s, which no config uses any more", dir))
	return true
}

func (r *Repo) collect(exportGrace time.Duration) error {
	mended, err := r.store.Tidy(worker.ReadTimeout)
	for _, what := range mended {
		r.warn(what + "; rewrote it")
	}
	// An extracted file may be the last sound copy of what a damaged pack held.
	if r.Manifest() == nil || r.store.IsDamaged() {
		return err
	}
	r.preparing.Lock()
	doneListing := sync.OnceFunc(r.preparing.Unlock)
	defer doneListing()
	roots, live := r.roots(), map[store.ID]bool{}
	for _, tree := range roots.Trees {
		live[tree] = true
	}
	err = errors.Join(err, r.Objects.RemoveExports(live, exportGrace))
	if r.walkPause.Add(-1) >= 0 || reflect.DeepEqual(roots, r.collected) {
		return err
	}
	extracted, listErr := r.Objects.Extracted()
	if listErr != nil || len(extracted) == 0 {
		return errors.Join(err, listErr)
	}
	roots = r.roots() // no listed file is of a later commit than these
	doneListing()
	readErr := r.read(func(packs worker.Packs) error {
		unused, err := withWorker(r.registry, func(process *worker.Process) (worker.Unused, error) {
			return process.Unused(r.registry.ctx, worker.UnusedRequest{Packs: packs, Keep: roots, Among: extracted})
		})
		if err == nil {
			r.collected = roots
			r.walkPause.Store(int64(min(unused.Walked/objectsPerPause, maxWalkPause)))
			r.Objects.Remove(unused.IDs)
		}
		return err
	})
	if worker.HasReason(readErr, worker.Damaged) {
		r.startRepair(readErr)
		return err
	}
	return errors.Join(err, readErr)
}
