package mirror

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// lendTime covers the way of a composed commit from here to a pin, or to a reader's last request.
const lendTime = time.Minute

// parts is what a Repo knows of its submodules and LFS files.
type parts struct {
	mu sync.Mutex
	// ledger is never changed, only replaced.
	ledger *store.Ledger
	lent   map[store.Tip]time.Time
	// failed is a copy of the setbacks, for readers.
	failed map[worker.Part]worker.Failure
	// publishing is held from the publication of a fetch until the ledger has its files.
	publishing sync.RWMutex
	// isReplacing is set from when the roots of a new first pack are chosen until it is published.
	isReplacing atomic.Bool
	// plain and withoutLFS spare the composing and the search for LFS files some trees. They are guarded by the Repo's turn.
	plain, withoutLFS map[store.ID]bool
}

// addPlain starts over when known is full.
func addPlain(known, found map[store.ID]bool) map[store.ID]bool {
	if known == nil || len(known)+len(found) > maxSurveyed {
		known = map[store.ID]bool{}
	}
	if len(found) <= maxSurveyed {
		maps.Copy(known, found)
	}
	return known
}

func (r *Repo) ledger() store.Ledger { return *r.sharedLedger() }

func (r *Repo) sharedLedger() *store.Ledger {
	r.parts.mu.Lock()
	defer r.parts.mu.Unlock()
	if r.parts.ledger == nil {
		r.parts.ledger = new(r.store.Dir.ReadLedger())
	}
	return r.parts.ledger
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
