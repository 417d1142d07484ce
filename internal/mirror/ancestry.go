package mirror

import (
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// FindAncestor returns the commit among some and their ancestors whose id starts with prefix, or the zero id.
func (r *Repo) FindAncestor(prefix string, of []store.ID) (found store.ID, err error) {
	if len(of) == 0 {
		return found, nil
	}
	err = r.readOrRepair(func(packs worker.Packs) (err error) {
		found, err = r.registry.readers.FindAncestor(r.registry.ctx, worker.AncestryRequest{Packs: packs, Of: of, Prefix: prefix})
		return err
	})
	return found, err
}

// Behind counts the commits that newest has and old lacks, as far as they were fetched.
func (r *Repo) Behind(old, newest store.ID) (count int, err error) {
	pair := [2]store.ID{old, newest}
	if count, cached := r.distances.Get(pair); cached || old == newest {
		return count, nil
	}
	err = r.read(func(packs worker.Packs) (err error) {
		count, err = r.registry.readers.CountAncestors(r.registry.ctx, worker.AncestryRequest{Packs: packs, Of: []store.ID{newest}, Without: old})
		return err
	})
	if err == nil {
		r.distances.Add(pair, count)
	}
	return count, err
}

// HasWhole reports whether all of a commit's files are in the cache.
func (r *Repo) HasWhole(tip store.Tip) (isWhole bool, err error) {
	err = r.readOrRepair(func(packs worker.Packs) (err error) {
		isWhole, err = r.registry.readers.HasWhole(r.registry.ctx, worker.VerifyRequest{Packs: packs, Trees: []store.ID{tip.Tree}})
		return err
	})
	return isWhole, err
}

// Describe leaves out the commits that are not in the cache.
func (r *Repo) Describe(commits []store.ID) (described map[store.ID]worker.Description, err error) {
	if len(commits) == 0 || r.Manifest() == nil {
		return nil, nil
	}
	err = r.read(func(packs worker.Packs) (err error) {
		described, err = r.registry.readers.Describe(r.registry.ctx, worker.AncestryRequest{Packs: packs, Of: commits})
		return err
	})
	return described, err
}
