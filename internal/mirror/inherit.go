package mirror

import (
	"context"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/signature"
	"gitsnap/internal/store"
)

// TakeOver lets an entry go on serving what it did from the store with this key, which must be of its family, and
// under this policy. Only signatures are checked again. It returns the lineage whose commits are now all here, or "".
func (m *Mirror) TakeOver(remote *config.Remote, key string, policy config.Policy) (lineage string, err error) {
	m.registry.mu.Lock()
	from, err := m.registry.repo(key)
	m.registry.mu.Unlock()
	if err != nil || from.Manifest() == nil {
		return "", err
	}
	served := from.Manifest().ServedTips(policy, remote.KeptRefs)
	if from != m.Repo {
		if err := m.inherit(from); err != nil {
			return "", err
		}
	}
	maps.DeleteFunc(served, func(name string, tip store.Tip) bool {
		return !remote.MayServe(name) || tip.Refusal(remote.Policy) != ""
	})
	if policy != remote.Policy {
		err = m.dropUnsigned(served, signature.Load(remote.Guard.Signers))
	}
	if err == nil {
		err = m.store.TakeOver(remote.Policy, served)
	}
	return from.Lineage(), err
}

func (m *Mirror) inherit(from *Repo) error {
	wait, cancel := context.WithTimeoutCause(m.ctx, turnPatience, errBusy)
	defer cancel()
	return m.inTurn(wait, func() error {
		if err := m.store.Inherit(from.store); err != nil {
			return err
		}
		c := m.newComposition()
		c.ledger = from.ledger()
		c.keepLedger()
		return nil
	})
}

func (m *Mirror) dropUnsigned(tips map[string]store.Tip, trust signature.Trust) error {
	for names := range slices.Chunk(slices.Collect(maps.Keys(tips)), maxSignatures) {
		batch := make([]store.Tip, len(names))
		for i, name := range names {
			batch[i] = tips[name]
		}
		refusals, err := m.checkSignatures(m.ctx, trust, batch)
		if err != nil {
			return err
		}
		for i, name := range names {
			if refusals[i] != "" {
				delete(tips, name)
			}
		}
	}
	return nil
}
