package mirror

import (
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// FindPointers returns the blobs under some served trees that are LFS pointers, and the trees that have one.
func (r *Repo) FindPointers(trees []store.ID) (found map[store.ID]bool, err error) {
	err = r.read(func(packs worker.Packs) (err error) {
		found, err = r.registry.readers.FindPointers(r.registry.ctx, worker.PointersRequest{Packs: packs, Trees: trees})
		return err
	})
	return found, err
}
