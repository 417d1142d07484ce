package repo

import (
	"context"
	"slices"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// WithPacks calls use with the published packs, and again if they were replaced under it.
func (r *Repo) WithPacks(use func(git.Packs) error) error {
	for {
		packs := git.Packs{Dir: r.Store.Dir, Names: r.Manifest().PackNames()}
		if err := use(packs); !fault.Is(err, fault.Damaged) || slices.Equal(packs.Names, r.Manifest().PackNames()) {
			return err
		}
	}
}

// Read has a worker answer from the published packs, which are repaired if need be.
func Read[In, Out any](ctx context.Context, r *Repo, op worker.Op[In, Out], args In) (value Out, err error) {
	err = r.WithSoundPacks(func(packs git.Packs) (err error) {
		value, err = op.Read(ctx, r.Workers, packs, args)
		return err
	})
	return value, err
}

// peek is Read for a report, which is no reason to wait for a repair.
func peek[In, Out any](r *Repo, op worker.Op[In, Out], args In) (value Out, err error) {
	err = r.WithPacks(func(packs git.Packs) (err error) {
		value, err = op.Read(r.Ctx, r.Workers, packs, args)
		return err
	})
	return value, err
}

func (r *Repo) extract(kind snapshot.Kind, ids []store.ID) error {
	_, err := Read(r.Ctx, r, worker.Extract, git.ExtractRequest{Kind: kind, IDs: ids})
	return err
}

// FindAncestor returns the commit among some and their ancestors whose id starts with prefix, or the zero id.
func (r *Repo) FindAncestor(prefix string, of []store.ID) (store.ID, error) {
	if len(of) == 0 {
		return store.ID{}, nil
	}
	return Read(r.Ctx, r, worker.FindID, git.CommitRequest{Prefix: prefix, Within: of})
}

// Behind counts the commits that newest has and old lacks, as far as they were fetched.
func (r *Repo) Behind(old, newest store.ID) (int, error) {
	listed, err := r.Between(old, newest)
	return listed.Count, err
}

// Between is Behind with the first of those commits.
func (r *Repo) Between(old, newest store.ID) (git.Listed, error) {
	commits := git.Range{Old: old, Newest: newest}
	if listed, cached := r.distances.Get(commits); cached || old == newest {
		return listed, nil
	}
	listed, err := peek(r, worker.ListCommits, commits)
	if err == nil {
		r.distances.Add(commits, listed)
	}
	return listed, err
}

// HasWhole reports whether all of a commit's files are in the cache.
func (r *Repo) HasWhole(tip store.Tip) (bool, error) {
	incomplete, err := Read(r.Ctx, r, worker.Incomplete, []store.ID{tip.Tree})
	return err == nil && len(incomplete) == 0, err
}

// Describe leaves out the commits that are not in the cache.
func (r *Repo) Describe(commits []store.ID) (map[store.ID]git.Description, error) {
	if len(commits) == 0 || r.Manifest() == nil {
		return nil, nil
	}
	return peek(r, worker.Describe, commits)
}

// FindPointers returns the blobs under some served trees that are LFS pointers, and the trees that have one.
func (r *Repo) FindPointers(trees []store.ID) (map[store.ID]bool, error) {
	return peek(r, worker.FindPointers, trees)
}
