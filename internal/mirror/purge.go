package mirror

import (
	"slices"

	"gitsnap/internal/config"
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

// forgetUnusedPolicies drops the last-good pointers of configs that have been edited since.
func (r *Repo) forgetUnusedPolicies() error {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	return r.store.RetainOnly(func(policy config.Policy) bool {
		return slices.ContainsFunc(r.remotes, func(remote *config.Remote) bool { return remote.Policy == policy })
	})
}
