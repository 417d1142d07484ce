package mirror

import (
	"context"
	"fmt"
	"os"
	"time"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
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

// compact follows a good fetch, and keeps the store's packs few and small.
func (m *Mirror) compact() {
	if err := m.inTurn(m.ctx, m.joinPacks); err != nil && m.ctx.Err() == nil {
		m.compactionFailed(err)
	}
	if !m.isBloated() || !m.compacting.CompareAndSwap(false, true) {
		return
	}
	// It outlives the mirror, or a masterless run would never see one through.
	m.registry.running.Go(func() {
		defer m.compacting.Store(false)
		if err := m.replacePacks(); err != nil && m.registry.ctx.Err() == nil {
			m.compactionFailed(err)
		}
	})
}

func (r *Repo) compactionFailed(err error) {
	pause := compactPause
	switch {
	case worker.HasReason(err, worker.Damaged):
		r.markDamaged(err)
		r.fetchNow()
		return
	case !r.mayCompact():
		return // a join is tried after every fetch
	case worker.HasReason(err, worker.TooLarge):
		pause = tooLargePause
	}
	r.compactAfter.Store(new(time.Now().Add(pause)))
	r.warn(fmt.Sprintf("cannot compact its cache, and will try again in %v: %v", pause, err))
}

func (r *Repo) mayCompact() bool {
	after := r.compactAfter.Load()
	return !r.store.IsDamaged() && (after == nil || time.Now().After(*after))
}

func (r *Repo) packPaths() (paths []string) {
	for _, name := range r.Manifest().PackNames() {
		paths = append(paths, r.store.Dir.Pack(name))
	}
	return paths
}

// joinPacks needs no network. It takes in an older pack only if that is not much larger
// than the rest, so that no byte is copied often, and never the first.
func (m *Mirror) joinPacks() error {
	paths := m.packPaths()
	if len(paths) <= maxPacks || m.store.IsDamaged() {
		return nil
	}
	from := maxPacks / 2
	for from > 1 && packBytes(paths[from-1]) <= 2*packBytes(paths[from:]...) {
		from--
	}
	return m.swapPacks(m.ctx, from, worker.RepackRequest{Join: paths[from:], Packs: worker.Packs{Dir: m.store.Dir}})
}

func (r *Repo) swapPacks(ctx context.Context, from int, request worker.RepackRequest) error {
	staging := &staging{store: r.store.Dir}
	defer staging.clear()
	staged, err := r.repack(ctx, request, staging)
	if err != nil || staged == "" {
		return err
	}
	return r.store.ReplacePacks(from, staged)
}

// isBloated waits until the store has doubled, so that fetching afresh costs no more than the pushes did.
func (r *Repo) isBloated() bool {
	paths := r.packPaths()
	if len(paths) < 2 || !r.mayCompact() {
		return false
	}
	first, err := os.Stat(paths[0] + store.PackExt)
	return err == nil && (packBytes(paths[1:]...) > max(first.Size(), minGrowth) || time.Since(first.ModTime()) > maxPackAge)
}

// replacePacks fetches afresh, because only the server can make deltas across pushes and knows what is still reachable.
// Updates go on meanwhile, and what they bring is carried over.
func (m *Mirror) replacePacks() error {
	release, err := m.registry.takeFetchSlot(m.registry.ctx, m.source)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(m.registry.ctx, m.source.Timeout, "the fetch did not finish")
	defer cancel()
	first, d := m.Manifest().PackNames(), m.newDownload(afresh)
	defer d.staging.clear()
	err = d.run(ctx)
	release(err)
	if err != nil {
		return err
	}
	return m.inTurn(ctx, func() error {
		if now := m.Manifest().Packs; len(first) == 0 || len(now) == 0 || now[0] != first[0] {
			return nil // a repair came first
		}
		m.parts.isReplacing.Store(true)
		defer m.parts.isReplacing.Store(false)
		return m.swapPacks(ctx, 0, m.keepingHeld(d.staged))
	})
}

// keepingHeld asks for the staged packs, and whatever else of the published ones is in use.
func (r *Repo) keepingHeld(staged []string) worker.RepackRequest {
	manifest := r.Manifest()
	return worker.RepackRequest{Join: staged, Packs: r.packsOf(manifest), Keep: r.roots(r.registry.Remembered(r.Lineage())), WithHistory: !manifest.Shallow}
}
