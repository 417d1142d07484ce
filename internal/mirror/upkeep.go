package mirror

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"gitsnap/internal/gc"
	"gitsnap/internal/store"
)

// Collect removes what nothing uses any more. After an error it has merely removed less.
func (r *Registry) Collect(keep gc.Retention) error {
	r.upkeep.Lock()
	defer r.upkeep.Unlock()
	r.shared.Workers.RemoveStaleSockets()
	var err error
	for _, s := range r.openStores() {
		if !r.OwnsCache() {
			return err
		}
		err = errors.Join(err, s.collector.Collect(keep.Export))
		r.closeIfUnused(s, keep)
	}
	keys, listErr := gc.Stores(r.StoresDir)
	if !r.OwnsCache() {
		return err
	}
	for _, key := range keys {
		r.retireIfUnused(key, keep)
	}
	return errors.Join(err, listErr, gc.RemoveRetired(r.StoresDir))
}

func (r *Registry) closeIfUnused(s *openStore, keep gc.Retention) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.running > 0 || s.collector.IsCompacting() {
		return
	}
	delete(r.stores, s.Key)
	s.Objects.Forget()
	if s.isGuest {
		s.Store.Dir.MarkUnused(keep.GuestStore)
	}
}

func (r *Registry) retireIfUnused(key string, keep gc.Retention) {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := filepath.Join(r.StoresDir, key)
	if r.stores[key] == nil && !r.KeepSet.IsPinned(key) && gc.Retire(dir, keep.Store) {
		r.Log.Info(fmt.Sprintf("removed %s, which no config uses any more", dir))
	}
}

// RemoveUnused removes at once the stores that no config uses. It returns the directories of those that a pin or a lock keeps.
func (r *Registry) RemoveUnused(keep gc.Retention) (pinned []string, err error) {
	keys, err := gc.Stores(r.StoresDir)
	var unused []string
	r.mu.Lock()
	for _, key := range keys {
		if s := r.stores[key]; s == nil || len(s.Entries()) == 0 {
			unused = append(unused, key)
			store.Dir(filepath.Join(r.StoresDir, key)).Expire()
		}
	}
	r.mu.Unlock()
	err = errors.Join(err, r.Collect(keep))
	for _, key := range unused {
		dir := filepath.Join(r.StoresDir, key)
		if frozen, _ := store.Dir(dir).Frozen(); frozen != nil || r.KeepSet.IsPinned(key) {
			pinned = append(pinned, dir)
		}
	}
	return pinned, err
}

// Check reads every store in the cache, whichever config it is for, and repairs what it can. Serving goes on.
func (r *Registry) Check() ([]gc.Checked, error) {
	r.upkeep.Lock()
	defer r.upkeep.Unlock()
	keys, err := gc.Stores(r.StoresDir)
	if err != nil {
		return nil, err
	}
	for _, s := range r.openStores() {
		keys = append(keys, s.Key) // its directory may be gone
	}
	slices.Sort(keys)
	var all []gc.Checked
	for _, key := range slices.Compact(keys) {
		r.mu.Lock()
		s, err := r.open(key)
		r.mu.Unlock()
		if err != nil {
			all = append(all, gc.Checked{Key: key, Damaged: []string{err.Error()}})
		} else if s.Manifest() != nil || s.Store.Discarded != nil {
			all = append(all, s.collector.Check())
		}
	}
	return all, nil
}

// IsCompacting reports whether closing would waste a fetch.
func (r *Registry) IsCompacting() bool {
	return slices.ContainsFunc(r.openStores(), func(s *openStore) bool { return s.collector.IsCompacting() })
}
