package gc

import (
	"errors"
	"reflect"
	"sync"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Finding the unused files walks every tree that is kept. After that, a store sits out one
// collection for each objectsPerPause that were walked, so a large one costs no more than a small one.
const objectsPerPause, maxWalkPause = 2000, 90

// CollectSoon has the next collection look at the extracted files, however large the store is.
func (c *Collector) CollectSoon() { c.walkPause.Store(0) }

// Reset is for a purge, after which nothing is to stay because it was once asked for.
func (c *Collector) Reset() {
	c.Found.Purge()
	c.collected = git.Keep{} // a diff may have extracted something since
	c.CollectSoon()
}

// Collect removes the extracted files and pillar directories that nothing needs. After an error it has merely removed less.
func (c *Collector) Collect(exportGrace time.Duration) error {
	r := c.repo
	mended, err := r.Store.Tidy(worker.ReadTimeout)
	for _, what := range mended {
		r.Warn(what + "; rewrote it")
	}
	// An extracted file may be the last sound copy of what a damaged pack held.
	if r.Manifest() == nil || r.Store.IsDamaged() {
		return err
	}
	r.Preparing.Lock()
	doneListing := sync.OnceFunc(r.Preparing.Unlock)
	defer doneListing()
	keep, live := c.keep(), map[store.ID]bool{}
	for _, tree := range keep.Trees {
		live[tree] = true
	}
	err = errors.Join(err, r.Objects.RemoveExports(live, exportGrace))
	if c.walkPause.Add(-1) >= 0 || reflect.DeepEqual(keep, c.collected) {
		return err
	}
	extracted, listErr := r.Objects.Extracted()
	if listErr != nil || len(extracted) == 0 {
		return errors.Join(err, listErr)
	}
	keep = c.keep() // no listed file is of a later commit than these
	doneListing()
	readErr := r.WithPacks(func(packs git.Packs) error {
		unused, err := worker.FindUnused.Alone(r.Ctx, r.Workers, packs, git.UnusedRequest{Keep: keep, Among: extracted})
		if err == nil {
			c.collected = keep
			c.walkPause.Store(int64(min(unused.Walked/objectsPerPause, maxWalkPause)))
			r.Objects.Remove(unused.IDs)
		}
		return err
	})
	if fault.Is(readErr, fault.Damaged) {
		r.StartRepair(readErr)
		return err
	}
	return errors.Join(err, readErr)
}
