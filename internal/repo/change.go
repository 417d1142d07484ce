package repo

import (
	"cmp"
	"context"
	"maps"
	"os"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// turnTimeout is how long somebody who waits for an answer waits for a fetch to end.
const turnTimeout = 5 * time.Second

var errBusy = fault.New(fault.Transient, "a fetch is under way, which the commit must wait for", "Try again.")

// InTurn runs act while nothing else changes the packs.
func (r *Repo) InTurn(ctx context.Context, act func() error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		return act()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// InTurnSoon is InTurn for a request, which must not wait for a remote that hangs.
func (r *Repo) InTurnSoon(ctx context.Context, act func() error) error {
	wait, cancel := context.WithTimeoutCause(ctx, turnTimeout, errBusy)
	defer cancel()
	return r.InTurn(wait, act)
}

// Progress reports whether a fetch or a repack is under way, and how much it has written.
func (r *Repo) Progress() (bytes int64, isBusy bool) {
	if len(r.turn) == 0 {
		return 0, false
	}
	return store.DiskUsage(r.Store.Dir.Temp()), true
}

// Change is the next state of a store, while it is being put together. Nobody sees it before Publish.
type Change struct {
	// Packs has the published packs that it builds on, and those that it has staged.
	Packs   git.Packs
	Head    string
	Refs    map[string]store.Tip
	Shallow bool
	// Known holds trees that are whole in the published packs, and Found more that are with the staged ones.
	Known, Found snapshot.Extents
	// Dependencies is nil if the store's stay as they are.
	Dependencies *store.Dependencies
	// OnPublish, unless it is nil, may complete Dependencies once the packs have their names.
	OnPublish func()

	temps []string
}

// NewChange builds on the published packs. It is called in the turn.
func (r *Repo) NewChange() *Change {
	change, manifest := r.NewChangeAfresh(), r.Manifest()
	change.Packs.Names, change.Known = manifest.Packs, r.known.of(manifest)
	change.Head, change.Refs, change.Shallow = manifest.Head, maps.Clone(manifest.Refs), manifest.Shallow
	return change
}

// NewChangeAfresh builds on nothing.
func (r *Repo) NewChangeAfresh() *Change {
	return &Change{Packs: git.Packs{Dir: r.Store.Dir}, Found: snapshot.Extents{}}
}

// Staging returns an empty directory that lasts until Discard.
func (c *Change) Staging() (string, error) {
	dir, err := c.Packs.Dir.MakeTemp()
	if err != nil {
		return "", fault.OfWrite(err)
	}
	c.temps = append(c.temps, dir)
	return dir, nil
}

// Stage adds a pack that a worker has written, unless its path is empty.
func (c *Change) Stage(path string) {
	if path != "" {
		c.Packs = c.Packs.With(path)
	}
}

// Discard removes what has not been published.
func (c *Change) Discard() {
	for _, dir := range c.temps {
		_ = os.RemoveAll(dir) // the next daemon removes what is left
	}
}

// Repack leaves the change one staged pack at most, which also has what the request keeps from some published ones.
func (r *Repo) Repack(ctx context.Context, c *Change, from []string, request git.RepackRequest) (err error) {
	if len(c.Packs.Staged) < 2 && len(from) == 0 {
		return nil
	}
	if request.Staging, err = c.Staging(); err != nil {
		return err
	}
	joined, err := worker.Repack.Alone(ctx, r.Workers, git.Packs{Dir: c.Packs.Dir, Names: from, Staged: c.Packs.Staged}, request)
	if err == nil {
		c.Packs.Staged = nil
		c.Stage(joined)
	}
	return err
}

// OfflineTimeout gives what needs no network a time limit of its own, since a submodule's server may have used up the fetch's.
func OfflineTimeout(ctx context.Context, source config.Source) (context.Context, context.CancelFunc) {
	return worker.WithTimeout(ctx, max(source.Timeout, time.Minute), "putting the commits together did not finish")
}

// Publish makes a change visible. It is called in the turn.
func (r *Repo) Publish(ctx context.Context, source config.Source, c *Change) error {
	joining, cancel := OfflineTimeout(ctx, source)
	defer cancel()
	if err := r.Repack(joining, c, nil, git.RepackRequest{}); err != nil {
		return err
	}
	r.Preparing.Lock()
	defer r.Preparing.Unlock()
	if err := r.prepare(ctx, source, c); err != nil {
		return err
	}

	r.lfs.publishing.Lock()
	defer r.lfs.publishing.Unlock()
	if err := r.Store.Publish(store.Fetched{
		URL: source.URL, Head: c.Head, Refs: c.Refs, Keep: c.Packs.Names, Staged: cmp.Or(c.Packs.Staged...), Shallow: c.Shallow,
	}); err != nil {
		return fault.OfWrite(err)
	}
	r.known.add(r.Manifest(), c.Found)
	if c.OnPublish != nil {
		c.OnPublish()
	}
	if c.Dependencies != nil {
		r.setDependencies(c.Dependencies)
	}
	return nil
}

// Inherit adds the packs of another store of the same repository.
func (r *Repo) Inherit(ctx context.Context, from *Repo) error {
	return r.InTurnSoon(ctx, func() error {
		err := r.Store.Inherit(from.Store)
		if err == nil {
			r.setDependencies(from.Store.Dependencies())
		}
		return err
	})
}

func (r *Repo) setDependencies(next *store.Dependencies) {
	if err := r.Store.SetDependencies(next); err != nil {
		r.Warn(fault.OfWrite(err).Cause + "; after a restart, its LFS files may be downloaded again")
	}
}
