package mirror

import (
	"errors"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/gc"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

var errShallow = errors.New("its history has not been fetched, as it had a depth until now. Run salt-run gitsnap.update")

// FindCommit returns the commit whose id starts with prefix, or a zero Tip.
// Unless the config names it, the commit must be in the history of the
// manifest's refs, so that a force-push does take a commit away. It never uses
// the network, so the tip is Lacking if a submodule or an LFS file is not here.
func (m *Mirror) FindCommit(manifest *store.Manifest, prefix string, named bool, limits config.Limits) (tip store.Tip, err error) {
	query := gc.CommitQuery{Manifest: manifest, Prefix: prefix, IsNamed: named}
	if tip, cached := m.collector.Found.Get(query); cached {
		return tip, nil
	}
	request := git.CommitRequest{Prefix: prefix, Limits: limits}
	if !named {
		request.Within = commitsOf(manifest.Refs, slices.Collect(maps.Keys(manifest.Refs)))
		if len(request.Within) == 0 {
			return tip, nil
		}
	}
	tip, err = repo.Read(m.Ctx, m.Repo, worker.FindCommit, request)
	if err == nil && m.source.IsComposed() && !tip.Commit.IsZero() && tip.Fault == "" {
		tip, err = m.Composer.ComposeOffline(tip)
	}
	if err != nil {
		return store.Tip{}, err
	}
	if tip.Commit.IsZero() && manifest.Shallow {
		return tip, errShallow
	}
	if !tip.Lacking || !named { // a fetch may find another cause, and publish nothing
		m.collector.Found.Add(query, tip)
	}
	return tip, nil
}

// Deepen has the whole history fetched, whatever the depth. It returns nil if that is here, or was asked for before.
func (m *Mirror) Deepen() *repo.Attempt {
	if manifest := m.Manifest(); manifest == nil || !manifest.Shallow || m.wantsHistory.Swap(true) {
		return nil
	}
	return m.Update()
}
