package mirror

import (
	"cmp"

	"gitsnap/internal/fault"
	"gitsnap/internal/worker"
)

// compact follows a good fetch, and keeps the store's packs few and small.
func (m *Mirror) compact() {
	_ = m.InTurn(m.ctx, func() error { // it fails only if the mirror has ended
		m.collector.JoinPacks(m.ctx)
		return nil
	})
	m.collector.CompactIfBloated(&m.registry.running, m.replacePacks)
}

// replacePacks outlives the mirror, or a masterless run would never see one through. Updates go on meanwhile.
func (m *Mirror) replacePacks() error {
	release, err := m.Workers.WaitForRemote(m.Ctx, m.source)
	if err != nil {
		return err
	}
	ctx, cancel := worker.WithTimeout(m.Ctx, m.source.Timeout, "the fetch did not finish")
	defer cancel()
	firstPack, r := cmp.Or(m.Manifest().PackNames()...), m.newReceiver(afresh)
	defer r.Discard()
	err = r.run(ctx)
	release(err)
	if err != nil {
		return err
	}
	return m.collector.ReplacePacks(ctx, firstPack, r.Change)
}

// Purge fetches afresh, so that the packs hold only what the remote has and what is in the keep set.
func (m *Mirror) Purge() error {
	if m.Manifest() == nil {
		return nil
	}
	m.registry.upkeep.Lock()
	m.collector.Reset()
	m.registry.upkeep.Unlock()
	err := m.ForgetOldEntries()
	if err == nil {
		err = m.replacePacks()
	}
	return m.describe(fault.Of(err))
}
