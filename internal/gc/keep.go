// Package gc keeps in a store all that may still be served, and little else. It never changes
// what a ref serves, and talks to no remote: what only a fetch can bring, it is handed or asks for.
package gc

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
)

// briefly covers the way of a composed commit to a pin, or to a reader's last request.
const briefly = time.Minute

// KeepSet is what the daemon needs of the stores, besides their newest manifests.
type KeepSet interface {
	// InUse returns the older manifests of a store that runs and pins are served, and the blobs of downloads.
	InUse(key, lineage string) ([]*store.Manifest, []store.ID)
	// History returns the commits that are not served, and could be rolled back to.
	History(lineage string) []store.Tip
	// IsPinned keeps a store that no config uses. It must not call back into package mirror.
	IsPinned(key string) bool
}

// Collector looks after one store.
type Collector struct {
	// Found holds the commits that were asked for by id. They are kept for as long as their manifest is.
	Found *lru.Cache[CommitQuery, store.Tip]

	repo    *repo.Repo
	keepSet KeepSet

	mu    sync.Mutex
	brief map[store.Tip]time.Time

	// isReplacing is set from when it is chosen what a new first pack keeps until that is published.
	isReplacing  atomic.Bool
	isCompacting atomic.Bool
	compactAfter atomic.Pointer[time.Time]
	// collected is what the last collection kept.
	collected git.Keep
	// walkPause counts the collections that are still to leave the extracted files alone.
	walkPause atomic.Int64
}

// CommitQuery is a search for a commit by the start of its id.
type CommitQuery struct {
	Manifest *store.Manifest
	Prefix   string
	// IsNamed says that the config names it.
	IsNamed bool
}

// New returns the Collector of a store. Only one of Collect, Check and Reset may run at a time.
func New(r *repo.Repo, keepSet KeepSet) *Collector {
	found, _ := lru.New[CommitQuery, store.Tip](256) // New fails only for a size below one
	return &Collector{Found: found, repo: r, keepSet: keepSet, brief: map[store.Tip]time.Time{}}
}

// KeepBriefly reports whether that has come in time, for a tip that was read from packs which began with firstPack.
func (c *Collector) KeepBriefly(tip store.Tip, firstPack string) bool {
	c.mu.Lock()
	c.brief[tip] = time.Now()
	c.mu.Unlock()
	return !c.isReplacing.Load() && cmp.Or(c.repo.Manifest().Packs...) == firstPack
}

// served returns every manifest that can still be served, and the blobs of the downloads in flight.
func (c *Collector) served() ([]*store.Manifest, []store.ID) {
	// The newest comes first: a run that begins after this line is on it, or on a later one.
	manifests := []*store.Manifest{c.repo.Manifest()}
	older, blobs := c.keepSet.InUse(c.repo.Key, c.repo.Lineage())
	return slices.DeleteFunc(append(manifests, older...), func(m *store.Manifest) bool { return m == nil }), blobs
}

// ServedRefs yields the tips that are served or lack a dependency, by their refs. Those of pins have other names.
func (c *Collector) ServedRefs() iter.Seq2[string, store.Tip] {
	manifests, _ := c.served()
	return func(yield func(string, store.Tip) bool) {
		for _, manifest := range manifests {
			for name, tip := range manifest.Tips() {
				if !yield(name, tip) {
					return
				}
			}
			for name, tip := range manifest.Refs {
				if tip.Lacking && !yield(name, tip) {
					return
				}
			}
		}
	}
}

// ServedTips returns the tips that can still be served, by a ref or by their ids.
func (c *Collector) ServedTips() []store.Tip {
	manifests, _ := c.served()
	return c.tipsOf(manifests)
}

func (c *Collector) tipsOf(manifests []*store.Manifest) (tips []store.Tip) {
	for _, manifest := range manifests {
		for _, tip := range manifest.Tips() {
			tips = append(tips, tip)
		}
	}
	for _, query := range c.Found.Keys() {
		tip, _ := c.Found.Peek(query)
		if !slices.Contains(manifests, query.Manifest) {
			c.Found.Remove(query)
		} else if !tip.Commit.IsZero() && tip.Fault == "" {
			tips = append(tips, tip)
		}
	}
	return tips
}

// composedTips returns the tips that need their dependencies kept, although no manifest serves them.
func (c *Collector) composedTips() []store.Tip {
	tips := slices.Collect(maps.Values(c.repo.Store.NamedTips()))
	if manifest := c.repo.Manifest(); manifest != nil {
		for _, tip := range manifest.Refs {
			if tip.Lacking {
				tips = append(tips, tip)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.brief, func(_ store.Tip, at time.Time) bool { return time.Since(at) > briefly })
	return slices.AppendSeq(tips, maps.Keys(c.brief))
}

// keep covers what can be served, and some further tips. It is sorted, so that it compares.
func (c *Collector) keep(further ...store.Tip) git.Keep {
	manifests, blobs := c.served()
	manifests = append(manifests, store.Holding(further))
	commits, trees, submodules := map[store.ID]bool{}, map[store.ID]bool{}, map[store.ID]bool{}
	for _, tip := range append(c.tipsOf(manifests), c.composedTips()...) {
		if tip.Fault != "" && !tip.Lacking {
			continue
		}
		commits[tip.Object], trees[tip.Tree] = true, true
		for _, id := range tip.Submodules.IDs() {
			submodules[id] = true
		}
	}
	var prefixes []string
	for _, manifest := range manifests {
		for _, kept := range manifest.Kept {
			prefixes = append(prefixes, config.CommitPrefixes(kept.Named)...)
		}
	}
	slices.Sort(prefixes)
	return git.Keep{
		Commits: store.Sorted(maps.Keys(commits)), Trees: store.Sorted(maps.Keys(trees)), Submodules: store.Sorted(maps.Keys(submodules)),
		Blobs: store.Sorted(slices.Values(blobs)), Prefixes: slices.Compact(prefixes), Pointers: c.repo.Store.Dependencies().Pointers,
	}
}
