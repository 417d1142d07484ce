package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Objects reads objects from some packs.
type Objects struct {
	Packs Packs
	// Damage is set if a pack had to be left out. The others stay readable.
	Damage error

	cache *Cache
	// packs has the newest first.
	packs []*pack.Pack
}

// With reads some more staged packs too. It fails if any pack is damaged.
func (s Objects) With(staged ...string) (Objects, error) {
	more, err := s.cache.Open(s.Packs.With(staged...))
	return more, cmp.Or(err, more.Damage)
}

// Has is also true for the empty tree.
func (s Objects) Has(id store.ID) bool {
	return id == emptyTree || slices.ContainsFunc(s.packs, func(p *pack.Pack) bool { return p.Has(id) })
}

// ErrMissing is about an object that the packs do not hold.
var ErrMissing = errors.New("missing object")

// AsDamage is for a caller that can count on each object being there.
func AsDamage(err error) error {
	if errors.Is(err, ErrMissing) {
		return fault.OfDamage(err)
	}
	return err
}

func packError(err error) error {
	if err == nil || fault.Is(err, fault.BadCommit) || fault.IsOfMachine(err) {
		return err
	}
	return fault.OfDamage(err)
}

func (s Objects) locate(id store.ID) (*pack.Pack, error) {
	if i := slices.IndexFunc(s.packs, func(p *pack.Pack) bool { return p.Has(id) }); i >= 0 {
		return s.packs[i], nil
	}
	return nil, cmp.Or(s.Damage, fmt.Errorf("%w %s", ErrMissing, id.Short()))
}

func (s Objects) kind(id store.ID) (pack.Kind, error) {
	found, err := s.locate(id)
	if err != nil {
		return 0, err
	}
	kind, err := found.Kind(id)
	return kind, packError(err)
}

// copy writes an object of a kind to sink, and checks it against its id.
func (s Objects) copy(id store.ID, wanted pack.Kind, sink pack.Sink) error {
	if id == emptyTree && wanted == plumbing.TreeObject {
		_, err := sink(wanted, 0)
		return err
	}
	found, err := s.locate(id)
	if err != nil {
		return err
	}
	// The kind is looked at last, since only the id shows whether it was read right.
	kind := wanted
	err = found.Copy(id, func(found pack.Kind, size int64) (io.Writer, error) {
		kind = found
		if kind != wanted {
			return io.Discard, nil
		}
		return sink(kind, size)
	})
	if err == nil && kind != wanted {
		return fault.Bad("it has a %s in the place of a %s", kind, wanted)
	}
	return packError(err)
}

// The empty tree is in every repository, so a pack need not hold it.
var emptyTree = store.ID(plumbing.ComputeHash(plumbing.TreeObject, nil))

// read is copy into memory.
func (s Objects) read(id store.ID, kind pack.Kind) ([]byte, error) {
	var content bytes.Buffer
	err := s.copy(id, kind, func(_ pack.Kind, size int64) (io.Writer, error) {
		if size > int64(maxStructureSize) {
			return nil, tooLargeStructure(kind)
		}
		content.Grow(int(size))
		return &content, nil
	})
	return content.Bytes(), err
}

// WholeTree reads a directory with its submodules.
func (s Objects) WholeTree(id store.ID) (snapshot.Tree, error) {
	content, err := s.read(id, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}
	return snapshot.ParseWholeTree(content)
}

// ReadSmall does not unpack a blob of more than limit bytes.
func (s Objects) ReadSmall(id store.ID, limit int64) (content []byte, isSmall bool, err error) {
	found, err := s.locate(id)
	if err != nil {
		return nil, false, err
	}
	if size, err := found.Size(id); err != nil || size > limit {
		return nil, false, packError(err)
	}
	content, err = s.read(id, plumbing.BlobObject)
	return content, true, err
}

type decoder interface {
	Decode(plumbing.EncodedObject) error
}

// decode reads a commit or a tag.
func (s Objects) decode(id store.ID, kind pack.Kind, into decoder) error {
	content, err := s.read(id, kind)
	if err != nil {
		return err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	if _, err := encoded.Write(content); err != nil || into.Decode(encoded) != nil {
		return fault.Bad("it is malformed")
	}
	return nil
}
