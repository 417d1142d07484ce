package mirror

import (
	"context"
	"errors"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// turnPatience is how long a reader waits for a fetch to end, if its commit's trees are still to be written.
const turnPatience = 5 * time.Second

// Complete makes a commit that FindCommit found whole for an entry, with the network if need be. What it
// returns is published in the packs, and kept there long enough for the caller to hold it.
// Unless somebody has asked, a part that has failed is left to its back-off.
func (m *Mirror) Complete(entry *config.Remote, tip store.Tip, isAsked bool) (store.Tip, error) {
	if !tip.Lacking {
		return tip, nil
	}
	c := m.newComposition()
	c.isAsked, c.pinner = isAsked, entry
	whole, err := m.composeInTurn(m.ctx, c, tip)
	if err != nil {
		return tip, err
	}
	if whole.Flaw != "" {
		return whole, errors.New(whole.Refusal(config.Policy{MaxEntries: whole.Entries}))
	}
	return whole, nil
}

func (m *Mirror) composeInTurn(wait context.Context, c *composition, raw store.Tip) (tip store.Tip, err error) {
	err = m.inTurn(wait, func() error {
		tips, err := c.publish([]store.ID{raw.Commit}, nil)
		if err == nil {
			tip, err = pick(tips, raw)
		}
		if err == nil {
			m.lend(tip)
		}
		return err
	})
	if worker.HasReason(err, worker.Damaged) {
		m.startRepair(err)
	}
	if err == nil {
		m.registry.running.Go(func() { // a ref may have waited for the same parts
			m.registry.OnChange()
			m.wakeWardens()
		})
	}
	return tip, err
}

var errBusy = &worker.Failure{Reason: worker.Transient, Cause: "a fetch is under way, which the commit must wait for", Fix: "Try again."}

// composeOffline gives a commit of the history its parts, if they are all here.
func (m *Mirror) composeOffline(raw store.Tip) (store.Tip, error) {
	for _, held := range m.heldTips() {
		if held.Commit == raw.Commit && held.Entries > 0 {
			held.Object = raw.Object
			return held, nil
		}
	}
	var composed worker.Composed
	var readFrom worker.Packs
	ledger := m.ledger()
	err := m.readOrRepair(func(packs worker.Packs) (err error) {
		readFrom = packs
		composed, err = m.registry.readers.Compose(m.registry.ctx, worker.ComposeRequest{
			Source: m.source, Packs: packs, Commits: []store.ID{raw.Commit}, Files: ledger.Files,
		})
		return err
	})
	if err != nil {
		return store.Tip{}, err
	}
	if !composed.NeedsStaging {
		tip, err := pick(composed.Tips, raw)
		if err != nil || tip.Flaw != "" {
			return explainLack(tip, ledger), err
		}
		// Packs that are being replaced, or have been since, may not keep it.
		if m.lend(tip); !m.parts.isReplacing.Load() && m.Manifest().Packs[0] == readFrom.Names[0] {
			return tip, nil
		}
	}
	wait, cancel := context.WithTimeoutCause(m.ctx, turnPatience, errBusy)
	defer cancel()
	c := m.newComposition()
	c.isOffline = true
	tip, err := m.composeInTurn(wait, c, raw)
	return explainLack(tip, ledger), err
}

func explainLack(tip store.Tip, ledger store.Ledger) store.Tip {
	if !tip.Lacking {
		return tip
	}
	tip.Fix = "Parts are fetched for the tips of refs and for the commits that the config names. Tag it or name it, and run salt-run gitsnap.update"
	for _, named := range ledger.Named {
		if named.Commit == tip.Commit && named.Lacking {
			tip.Flaw, tip.Fix = named.Flaw, named.Fix
		}
	}
	return tip
}
