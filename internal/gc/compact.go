package gc

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
)

const (
	// maxPacks is how many packs a store has before the newer half is joined.
	maxPacks = 16
	// minGrowth keeps a tiny repository from being fetched afresh for every few pushes.
	minGrowth = 256 << 10
	// maxPackAge bounds how long what was force-pushed away stays in a quiet store.
	maxPackAge = 30 * 24 * time.Hour
	// compactPause is the wait after a compaction has failed, and tooLargePause if a limit was the cause.
	compactPause, tooLargePause = 10 * time.Minute, 24 * time.Hour
)

// JoinPacks keeps the packs few, without the network. It is called in the turn. It takes in an older
// pack only if that is not much larger than the rest, so that no byte is copied often, and never the first.
func (c *Collector) JoinPacks(ctx context.Context) {
	paths := c.packPaths()
	if len(paths) <= maxPacks || c.repo.Store.IsDamaged() {
		return
	}
	from := maxPacks / 2
	for from > 1 && store.PackBytes(paths[from-1]) <= 2*store.PackBytes(paths[from:]...) {
		from--
	}
	change := c.repo.NewChangeAfresh()
	defer change.Discard()
	change.Packs.Staged = paths[from:]
	err := c.repo.Repack(ctx, change, nil, git.RepackRequest{})
	if err == nil {
		err = c.repo.Store.ReplacePacks(from, change.Packs.Staged[0])
	}
	if err != nil && ctx.Err() == nil {
		c.compactionFailed(err)
	}
}

// CompactIfBloated has running call replace, which is to fetch afresh and hand that to ReplacePacks. Only
// the server can make deltas across pushes, and knows what is still reachable.
func (c *Collector) CompactIfBloated(running *sync.WaitGroup, replace func() error) {
	if !c.isBloated() || !c.isCompacting.CompareAndSwap(false, true) {
		return
	}
	running.Go(func() {
		defer c.isCompacting.Store(false)
		if err := replace(); err != nil && c.repo.Ctx.Err() == nil {
			c.compactionFailed(err)
		}
	})
}

// IsCompacting reports whether closing the store would waste a fetch.
func (c *Collector) IsCompacting() bool { return c.isCompacting.Load() }

// ReplacePacks puts what was fetched afresh in the place of all packs, unless the first is no longer
// firstPack. Updates may have gone on meanwhile, and what they have brought is carried over.
func (c *Collector) ReplacePacks(ctx context.Context, firstPack string, change *repo.Change) error {
	return c.repo.InTurn(ctx, func() error {
		if firstPack == "" || firstPack != cmp.Or(c.repo.Manifest().Packs...) {
			return nil // a repair came first
		}
		return c.carryOver(ctx, change, false, func() error {
			if len(change.Packs.Staged) == 0 {
				return nil
			}
			return c.repo.Store.ReplacePacks(0, change.Packs.Staged[0])
		})
	})
}

// Salvage adds to what was fetched afresh all that is kept and can still be read, and then calls publish.
// The remote may no longer have what a run, a pin or a last good commit needs. It is called in the turn.
func (c *Collector) Salvage(ctx context.Context, change *repo.Change, publish func() error) error {
	return c.carryOver(ctx, change, true, publish)
}

func (c *Collector) carryOver(ctx context.Context, change *repo.Change, salvage bool, publish func() error) error {
	c.isReplacing.Store(true)
	defer c.isReplacing.Store(false)
	manifest := c.repo.Manifest()
	request := git.RepackRequest{Keep: c.keep(c.keepSet.History(c.repo.Lineage())...), WithHistory: !manifest.Shallow, Salvage: salvage}
	if err := c.repo.Repack(ctx, change, manifest.Packs, request); err != nil {
		return err
	}
	return publish()
}

// isBloated waits until the store has doubled, so that fetching afresh costs no more than the pushes did.
func (c *Collector) isBloated() bool {
	paths := c.packPaths()
	if len(paths) < 2 || !c.mayCompact() {
		return false
	}
	first, err := os.Stat(paths[0] + store.PackExt)
	return err == nil && (store.PackBytes(paths[1:]...) > max(first.Size(), minGrowth) || time.Since(first.ModTime()) > maxPackAge)
}

func (c *Collector) compactionFailed(err error) {
	pause := compactPause
	switch {
	case fault.Is(err, fault.Damaged):
		c.repo.MarkDamaged(err)
		c.repo.FetchNow()
		return
	case !c.mayCompact():
		return // a join is tried after every fetch
	case fault.Is(err, fault.TooLarge):
		pause = tooLargePause
	}
	c.compactAfter.Store(new(time.Now().Add(pause)))
	c.repo.Warn(fmt.Sprintf("cannot compact its cache, and will try again in %v: %v", pause, err))
}

func (c *Collector) mayCompact() bool {
	after := c.compactAfter.Load()
	return !c.repo.Store.IsDamaged() && (after == nil || time.Now().After(*after))
}

func (c *Collector) packPaths() (paths []string) {
	for _, name := range c.repo.Manifest().PackNames() {
		paths = append(paths, c.repo.Store.Dir.Pack(name))
	}
	return paths
}
