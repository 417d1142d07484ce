package mirror

import (
	"errors"
	"path/filepath"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Purge fetches afresh, so that the packs hold only what the remote has and what is held.
func (m *Mirror) Purge() error {
	if m.Manifest() == nil {
		return nil
	}
	m.commits.Purge()
	m.registry.upkeep.Lock()
	m.collected = worker.Roots{} // a diff may have extracted something since
	m.walkPause.Store(0)
	m.registry.upkeep.Unlock()
	err := m.forgetUnusedPolicies()
	if err == nil {
		err = m.replacePacks()
	}
	return m.describe(worker.AsFailure(err))
}

// forgetUnusedPolicies drops the last-good pointers and named refs of configs that have been edited since.
func (r *Repo) forgetUnusedPolicies() error {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	named := map[config.Policy][]string{}
	for _, remote := range r.remotes {
		named[remote.Policy] = append(named[remote.Policy], remote.KeptRefs...)
	}
	return r.store.RetainOnly(named)
}

// RemoveUnused removes at once the stores that no config uses. It returns the directories of those that a pin or a lock keeps.
func (r *Registry) RemoveUnused(keep Retention) (pinned []string, err error) {
	keys, err := store.List(r.StoresDir)
	var unused []string
	r.mu.Lock()
	for _, key := range keys {
		if repo := r.repos[key]; repo == nil || len(repo.remotes) == 0 {
			unused = append(unused, key)
			store.Dir(filepath.Join(r.StoresDir, key)).Expire()
		}
	}
	r.mu.Unlock()
	err = errors.Join(err, r.Collect(keep))
	for _, key := range unused {
		dir := filepath.Join(r.StoresDir, key)
		if frozen, _ := store.Dir(dir).Frozen(); frozen != nil || r.IsPinned(key) {
			pinned = append(pinned, dir)
		}
	}
	return pinned, err
}
