package mirror

import (
	"context"
	"maps"
	"os"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxTries bounds the downloads that look for the refs that are over a limit.
const maxTries = 32

// download brings what a remote has into staged packs. It publishes nothing.
type download struct {
	mirror *Mirror
	// base holds the published packs that it builds on.
	base worker.Packs
	// offered holds the refs that the server may count on being here.
	offered map[string]store.Tip
	depth   int
	// complete holds trees that are whole in base, and surveyed those that are with the staged packs.
	complete, surveyed snapshot.Extents

	head    string
	targets map[string]store.ID
	tips    map[store.ID]store.Tip
	// received holds the keys of tips that are new.
	received []store.ID
	// withLFS holds those of their commits that may have LFS files.
	withLFS map[store.ID]bool
	staged  []string
	staging staging
}

func (m *Mirror) newDownload(scope scope) *download {
	d := &download{
		mirror: m, base: worker.Packs{Dir: m.store.Dir}, depth: m.depth(),
		surveyed: snapshot.Extents{}, tips: map[store.ID]store.Tip{}, withLFS: map[store.ID]bool{}, staging: staging{store: m.store.Dir},
	}
	manifest := m.Manifest()
	if manifest != nil {
		d.tips = tipsByObject(manifest.Refs)
	}
	if scope == afresh {
		maps.DeleteFunc(d.tips, func(_ store.ID, tip store.Tip) bool { return !tip.Unfetched || manifest.Inherited != "" })
	} else {
		d.base.Names = manifest.Packs
	}
	if scope == incremental {
		d.offered, d.complete = manifest.Refs, m.surveyed.of(manifest)
	}
	return d
}

func (d *download) refs() map[string]store.Tip {
	refs := make(map[string]store.Tip, len(d.targets))
	for name, id := range d.targets {
		refs[name] = d.tips[id]
	}
	return refs
}

func (d *download) run(ctx context.Context) error {
	var wanted []store.ID
	var refusal *snapshot.Flaw
	err := d.mirror.registry.fetchers.With(ctx, d.mirror.source, func(process *worker.Process) (err error) {
		if d.targets, d.head, err = d.mirror.list(ctx, process); err != nil {
			return err
		}
		if wanted = wants(d.targets, d.tips); len(wanted) > 0 {
			refusal, err = d.receive(ctx, process, wanted, haves(d.offered, d.targets))
		}
		return err
	})
	if refusal != nil && !d.isolate(ctx, wanted, refusal) {
		return &worker.Failure{Reason: worker.TooLarge, Cause: "the fetch is refused: " + refusal.Cause, Fix: worker.FixForFlaw(refusal)}
	}
	return err
}

func (d *download) receive(ctx context.Context, process *worker.Process, wants, haves []store.ID) (*snapshot.Flaw, error) {
	dir, err := d.staging.add()
	if err != nil {
		return nil, err
	}
	result, err := process.Pack(ctx, worker.PackRequest{
		Packs: d.base, Wants: wants, Haves: haves, Depth: d.depth, Staging: dir, Earlier: d.staged, Complete: d.complete,
	})
	if result.Staged == "" {
		_ = os.RemoveAll(dir) // the next try needs the space
	} else {
		d.staged = append(d.staged, result.Staged)
	}
	for _, tip := range result.Tips {
		d.tips[tip.Object], d.received = tip, append(d.received, tip.Object)
	}
	for _, commit := range result.WithLFS {
		d.withLFS[commit] = true
	}
	maps.Copy(d.surveyed, result.Complete)
	return result.Refusal, err
}

// isolate halves the wants of a refused download until it has the tips that are to blame, so
// that one branch cannot hold up the rest. It reports whether all the others have arrived.
func (d *download) isolate(ctx context.Context, wanted []store.ID, refusal *snapshot.Flaw) bool {
	known, limit := haves(d.offered, d.targets), d.mirror.source.Limits.PackSize
	var pending [][]store.ID
	for try := 1; ; try++ {
		switch {
		case refusal == nil:
			for _, id := range wanted {
				if commit := d.tips[id].Commit; !commit.IsZero() && len(known) < maxHaves {
					known = append(known, commit)
				}
			}
		case len(wanted) == 1:
			d.tips[wanted[0]] = store.Tip{Object: wanted[0], Commit: wanted[0], Flaw: refusal.Cause, Option: refusal.Option, Unfetched: true}
		default:
			pending = append(pending, wanted[:len(wanted)/2], wanted[len(wanted)/2:])
		}
		if isOver := config.Size(packBytes(d.staged...)) > limit; isOver || len(pending) == 0 || try == maxTries {
			return !isOver && len(pending) == 0
		}
		wanted, pending = pending[len(pending)-1], pending[:len(pending)-1]
		var err error
		refusal, err = withWorker(d.mirror.registry, func(process *worker.Process) (*snapshot.Flaw, error) {
			if _, _, err := d.mirror.list(ctx, process); err != nil {
				return nil, err
			}
			return d.receive(ctx, process, wanted, slices.Clone(known))
		})
		if err != nil {
			return false
		}
	}
}

// packBytes adds up packs that are named without their extension.
func packBytes(paths ...string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path + store.PackExt); err == nil {
			total += info.Size()
		}
	}
	return total
}

// staging is the temporary directories of one piece of work.
type staging struct {
	store store.Dir
	dirs  []string
}

func (s *staging) add() (string, error) {
	dir, err := s.store.MakeTemp()
	if err != nil {
		return "", cacheFailure(err)
	}
	s.dirs = append(s.dirs, dir)
	return dir, nil
}

func (s *staging) clear() {
	for _, dir := range s.dirs {
		_ = os.RemoveAll(dir) // the next daemon removes what is left
	}
}
