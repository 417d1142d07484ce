package git

import (
	"errors"
	"io"
	"io/fs"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// ExtractRequest asks for objects to be written out.
type ExtractRequest struct {
	Kind snapshot.Kind
	IDs  []store.ID
}

// Extract writes objects to their files.
func (s Objects) Extract(request ExtractRequest) error {
	kind, err := plumbing.ParseObjectType(string(request.Kind))
	if err != nil {
		return err
	}
	dir := s.Packs.Dir
	for _, id := range request.IDs {
		write := func(w io.Writer) error {
			return s.copy(id, kind, func(pack.Kind, int64) (io.Writer, error) { return w, nil })
		}
		err := dir.WriteFile(dir.Object(id), store.Disposable, write)
		if errors.Is(err, fs.ErrNotExist) { // the store was deleted meanwhile
			err = dir.WriteFile(dir.Object(id), store.Disposable, write)
		}
		if err != nil {
			return AsDamage(err)
		}
	}
	return nil
}
