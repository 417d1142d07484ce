package mirror

import (
	"errors"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

var errShallow = errors.New("its history has not been fetched, as it had a depth until now. Run salt-run gitsnap.update")

type commitQuery struct {
	manifest *store.Manifest
	prefix   string
	named    bool
}

// FindCommit returns the commit whose id starts with prefix, or a zero Tip.
// Unless the config names it, the commit must be in the history of the
// manifest's refs, so that a force-push does take a commit away. It never uses
// the network, so the tip is Lacking if a submodule or an LFS file is not here.
func (m *Mirror) FindCommit(manifest *store.Manifest, prefix string, named bool, limits config.Limits) (tip store.Tip, err error) {
	query := commitQuery{manifest, prefix, named}
	if tip, cached := m.commits.Get(query); cached {
		return tip, nil
	}
	request := worker.CommitRequest{Prefix: prefix, Limits: limits}
	if !named {
		if request.Within = commitsOf(manifest.Refs, slices.Collect(maps.Keys(manifest.Refs))); len(request.Within) == 0 {
			return tip, nil
		}
	}
	err = m.readOrRepair(func(packs worker.Packs) (err error) {
		request.Packs = packs
		tip, err = m.registry.readers.FindCommit(m.registry.ctx, request)
		return err
	})
	if err == nil && m.source.HasParts() && !tip.Commit.IsZero() && tip.Flaw == "" {
		tip, err = m.composeOffline(tip)
	}
	if err != nil {
		return store.Tip{}, err
	}
	if tip.Commit.IsZero() && manifest.Shallow {
		return tip, errShallow
	}
	if !tip.Lacking || !named { // a fetch may find another cause, and publish nothing
		m.commits.Add(query, tip)
	}
	return tip, nil
}

// Deepen has the whole history fetched, whatever the depth. It returns nil if that is here, or was asked for before.
func (m *Mirror) Deepen() *Attempt {
	if manifest := m.Manifest(); manifest == nil || !manifest.Shallow || m.wantsHistory.Swap(true) {
		return nil
	}
	return m.Update()
}
