package mirror

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// held returns every manifest that can still be served, and the blobs of the downloads in flight.
func (r *Repo) held() ([]*store.Manifest, []store.ID) {
	// The newest comes first: a hold that is taken after this line is on it, or on a later one.
	manifests := []*store.Manifest{r.Manifest()}
	leased, blobs := r.registry.Holds(r.Key, r.Lineage())
	return slices.DeleteFunc(append(manifests, leased...), func(m *store.Manifest) bool { return m == nil }), blobs
}

// heldTips returns the tips that can still be served, by a ref or by their ids.
func (r *Repo) heldTips() []store.Tip {
	manifests, _ := r.held()
	return r.tipsOf(manifests)
}

func (r *Repo) tipsOf(manifests []*store.Manifest) (tips []store.Tip) {
	for _, manifest := range manifests {
		for _, tip := range manifest.Tips() {
			tips = append(tips, tip)
		}
	}
	for _, query := range r.commits.Keys() {
		if tip, _ := r.commits.Peek(query); !slices.Contains(manifests, query.manifest) {
			r.commits.Remove(query)
		} else if !tip.Commit.IsZero() && tip.Flaw == "" {
			tips = append(tips, tip)
		}
	}
	return tips
}

// roots covers what is held and the further manifests. It is sorted, so that it compares.
func (r *Repo) roots(further ...*store.Manifest) worker.Roots {
	manifests, blobs := r.held()
	manifests = append(manifests, further...)
	commits, trees, submodules := map[store.ID]bool{}, map[store.ID]bool{}, map[store.ID]bool{}
	for _, tip := range append(r.tipsOf(manifests), r.composedTips()...) {
		if tip.Flaw != "" && !tip.Lacking {
			continue
		}
		commits[tip.Object], trees[tip.Tree] = true, true
		for _, id := range tip.Submodules.IDs() {
			submodules[id] = true
		}
	}
	var prefixes []string
	for _, manifest := range manifests {
		for _, retained := range manifest.Retained {
			prefixes = append(prefixes, commitPrefixes(retained.Named)...)
		}
	}
	slices.Sort(prefixes)
	return worker.Roots{
		Commits: sortedIDs(maps.Keys(commits)), Trees: sortedIDs(maps.Keys(trees)), Submodules: sortedIDs(maps.Keys(submodules)),
		Blobs: sortedIDs(slices.Values(blobs)), Prefixes: slices.Compact(prefixes), Pointers: r.ledger().Pointers,
	}
}

func sortedIDs(ids iter.Seq[store.ID]) []store.ID {
	return slices.Compact(slices.SortedFunc(ids, func(a, b store.ID) int { return bytes.Compare(a[:], b[:]) }))
}
