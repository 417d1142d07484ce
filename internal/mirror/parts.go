package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

const (
	// lendTime covers the way of a composed commit from here to a pin, or to a reader's last request.
	lendTime = time.Minute
	// turnPatience is how long a reader waits for a fetch to end, if its commit's trees are still to be written.
	turnPatience = 5 * time.Second
)

// parts is what a Repo knows of its submodules and LFS files.
type parts struct {
	mu sync.Mutex
	// ledger is never changed, only replaced.
	ledger *store.Ledger
	lent   map[store.Tip]time.Time
	// isReplacing is set from when the roots of a new first pack are chosen until it is published.
	isReplacing atomic.Bool
	// plain is guarded by the Repo's turn.
	plain map[store.ID]bool
}

func (r *Repo) ledger() store.Ledger {
	r.parts.mu.Lock()
	defer r.parts.mu.Unlock()
	if r.parts.ledger == nil {
		r.parts.ledger = new(r.store.Dir.ReadLedger())
	}
	return *r.parts.ledger
}

func (r *Repo) lend(tip store.Tip) {
	r.parts.mu.Lock()
	defer r.parts.mu.Unlock()
	if r.parts.lent == nil {
		r.parts.lent = map[store.Tip]time.Time{}
	}
	r.parts.lent[tip] = time.Now()
}

// namedTips returns the ledger's tips for the commit ids that a config still names.
func (r *Repo) namedTips() map[string]store.Tip {
	known, tips := r.ledger().Named, map[string]store.Tip{}
	for _, name := range r.store.Named() {
		if tip, isKnown := known[strings.ToLower(name)]; isKnown {
			tips[strings.ToLower(name)] = tip
		}
	}
	return tips
}

// composedTips returns the tips that need their parts kept, although no manifest serves them.
func (r *Repo) composedTips() []store.Tip {
	tips := slices.Collect(maps.Values(r.namedTips()))
	if manifest := r.Manifest(); manifest != nil {
		for _, tip := range manifest.Refs {
			if tip.Lacking {
				tips = append(tips, tip)
			}
		}
	}
	r.parts.mu.Lock()
	defer r.parts.mu.Unlock()
	maps.DeleteFunc(r.parts.lent, func(_ store.Tip, at time.Time) bool { return time.Since(at) > lendTime })
	return slices.AppendSeq(tips, maps.Keys(r.parts.lent))
}

// composeFetched gives the tips that a download has brought their parts. A download afresh also
// restores those of every held tip, whose sound objects must be in its staged packs by now.
func (m *Mirror) composeFetched(c *composition, d *download, scope scope) error {
	whole := map[store.ID]store.Tip{}
	for _, tip := range m.heldTips() {
		whole[tip.Commit] = tip
	}
	commits := map[store.ID]bool{}
	for _, object := range d.received {
		if tip := d.tips[object]; !tip.Commit.IsZero() && tip.Flaw == "" {
			commits[tip.Commit] = true
		}
	}
	if scope == afresh {
		for commit := range whole {
			commits[commit] = true
		}
	}
	named := m.namedCommits(d.targets, func(tip store.Tip, isKnown bool) bool {
		return !isKnown || scope == afresh || c.isAsked && !tip.Lacking
	})
	if scope == afresh {
		clear(c.tried) // what an earlier try has staged is gone
	}
	c.base, c.staged, c.complete = d.base, d.staged, d.complete
	tips, err := c.run(sortedIDs(maps.Keys(commits)), named)
	if err != nil {
		return err
	}
	for commit, tip := range tips {
		if served, wasWhole := whole[commit]; wasWhole && tip.Lacking {
			m.warn(fmt.Sprintf("commit %s stays served, but the cache may have lost a part of it: %s", commit.Short(), tip.Flaw))
			tip.Tree, tip.Submodules, tip.Flaw, tip.Fix, tip.Lacking = served.Tree, served.Submodules, "", "", false
			tip.Entries = max(tip.Entries, served.Entries)
			tips[commit] = tip
		}
	}
	for _, object := range d.received {
		if raw := d.tips[object]; !raw.Commit.IsZero() && raw.Flaw == "" {
			if d.tips[object], err = pick(tips, raw); err != nil {
				return err
			}
		}
	}
	d.staged = c.staged
	maps.Copy(d.surveyed, c.surveyed)
	return nil
}

// pick returns the composed form of a tip.
func pick(composed map[store.ID]store.Tip, raw store.Tip) (store.Tip, error) {
	tip, isThere := composed[raw.Commit]
	if !isThere {
		return tip, &worker.Failure{Reason: worker.Damaged, Cause: fmt.Sprintf("the cache is damaged (commit %s is incomplete)", raw.Commit.Short())}
	}
	tip.Object = raw.Object
	return tip, nil
}

// namedCommits returns those of the configs' names that are due and may be commit ids.
func (m *Mirror) namedCommits(refs map[string]store.ID, isDue func(tip store.Tip, isKnown bool) bool) (prefixes []string) {
	known := m.ledger().Named
	for _, name := range m.store.Named() {
		_, isBranch := refs[config.BranchPrefix+name]
		_, isTag := refs[config.TagPrefix+name]
		tip, isKnown := known[strings.ToLower(name)]
		if config.IsCommitPrefix(name) && !isBranch && !isTag && isDue(tip, isKnown) {
			prefixes = append(prefixes, strings.ToLower(name))
		}
	}
	return prefixes
}

// retryLacking follows a fetch, so that a server that is down for an old tag delays no push.
func (m *Mirror) retryLacking(c *composition) error {
	isDue := func(tip store.Tip, _ bool) bool { return tip.Lacking && !c.isComposed[tip.Commit] }
	named, commits := m.namedCommits(nil, isDue), map[store.ID]bool{}
	for _, tip := range m.Manifest().Refs {
		if isDue(tip, true) {
			commits[tip.Commit] = true
		}
	}
	if len(commits)+len(named) == 0 {
		return nil
	}
	m.registry.OnChange()
	return m.inTurn(m.ctx, func() error {
		_, err := c.publish(sortedIDs(maps.Keys(commits)), named)
		return err
	})
}

// Complete makes a commit that FindCommit found whole, with the network if need be. What it
// returns is published in the packs, and kept there long enough for the caller to hold it.
func (m *Mirror) Complete(tip store.Tip) (store.Tip, error) {
	if !tip.Lacking {
		return tip, nil
	}
	c := m.newComposition()
	c.isAsked = true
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
		m.registry.running.Go(m.registry.OnChange) // a ref may have waited for the same parts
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
