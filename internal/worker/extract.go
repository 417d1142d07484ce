package worker

import (
	"errors"
	"io"
	"io/fs"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

func extract(request ExtractRequest, cache *packCache) error {
	objects, err := cache.open(request.Packs, request.Staged...)
	if err != nil {
		return err
	}
	kind, err := plumbing.ParseObjectType(string(request.Kind))
	if err != nil {
		return err
	}
	dir := request.Packs.Dir
	for _, id := range request.IDs {
		write := func(w io.Writer) error {
			return objects.copy(id, kind, func(pack.Kind, int64) (io.Writer, error) { return w, nil })
		}
		err := dir.WriteFile(dir.Object(id), store.Disposable, write)
		if errors.Is(err, fs.ErrNotExist) { // the store was deleted meanwhile
			err = dir.WriteFile(dir.Object(id), store.Disposable, write)
		}
		if errors.Is(err, errMissing) {
			return damaged(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
