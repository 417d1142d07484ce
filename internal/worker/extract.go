package worker

import (
	"errors"
	"fmt"
	"io"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

func extract(request ExtractRequest, cache *packCache) error {
	objects, err := cache.open(request.Packs)
	if err != nil {
		return err
	}
	dir := request.Packs.Dir
	for _, id := range request.IDs {
		err := dir.WriteFile(dir.Object(id), store.Disposable, func(w io.Writer) error {
			if request.Kind == snapshot.KindTree && id == emptyTree {
				return nil
			}
			object, err := objects.get(id)
			if err != nil {
				return err
			}
			if object.Type().String() != string(request.Kind) {
				return fmt.Errorf("the repository holds a %s under that id", object.Type())
			}
			return copyObject(w, id, object)
		})
		if errors.Is(err, errMissing) {
			return damaged(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
