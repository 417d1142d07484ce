package mirror

import (
	"maps"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
)

// TakeOver lets an entry go on serving what it did from the store with this key, which must be of its family, and
// under this policy. Only signatures are checked again. It returns the lineage whose commits are now all here, or "".
func (m *Mirror) TakeOver(remote *config.Remote, key string, policy config.Policy) (lineage string, err error) {
	m.registry.mu.Lock()
	from, err := m.registry.open(key)
	m.registry.mu.Unlock()
	if err != nil || from.Manifest() == nil {
		return "", err
	}
	served := from.Manifest().ServedTips(policy, remote.KeptRefs)
	if from != m.openStore {
		if err := m.Inherit(m.ctx, from.Repo); err != nil {
			return "", err
		}
	}
	maps.DeleteFunc(served, func(name string, tip store.Tip) bool {
		return !remote.MayServe(name) || tip.Refusal(remote.Policy) != ""
	})
	if policy != remote.Policy {
		err = verify.DropUnsigned(m.ctx, m.Repo, remote.Checks.Signers, served)
	}
	if err == nil {
		err = m.Store.TakeOver(remote.Policy, served)
	}
	return from.Lineage(), err
}
