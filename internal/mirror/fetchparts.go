package mirror

import (
	"fmt"
	"maps"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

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
	c.fetched = d.refs()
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
	var named []string
	if m.source.HasParts() {
		named = m.namedCommits(nil, isDue)
	}
	c.lfsCommits, c.lfsNamed = c.dueLFS()
	commits := map[store.ID]bool{}
	for _, tip := range m.Manifest().Refs {
		if isDue(tip, true) {
			commits[tip.Commit] = true
		}
	}
	if len(commits)+len(named)+len(c.lfsCommits)+len(c.lfsNamed) == 0 {
		return nil
	}
	m.registry.OnChange()
	return m.inTurn(m.ctx, func() error {
		_, err := c.publish(sortedIDs(maps.Keys(commits)), named)
		return err
	})
}
