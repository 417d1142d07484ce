package worker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

// maxIdlePacks bounds the indexes that a worker keeps for other stores.
const maxIdlePacks = 256

// packCache keeps packs open between calls. A published pack never changes.
// go-git's own storage is not used, because it trusts every pack that it finds
// in the directory and not only those that the manifest names.
type packCache struct {
	cache *pack.Cache
	known map[string]openedPack
	// mended describes the indexes that were rebuilt since it was last emptied.
	mended []string
}

type openedPack struct {
	*pack.Pack
	dir    store.Dir
	damage error
}

// objectSet reads objects from some packs.
type objectSet struct {
	dir store.Dir
	// packs has the newest first.
	packs []*pack.Pack
	// damage is set if a pack had to be left out. The others stay readable.
	damage error
}

var errMissing = errors.New("missing object")

// open takes staged paths without their extension.
func (c *packCache) open(packs Packs, staged ...string) (objectSet, error) {
	if c.cache == nil {
		c.cache, c.known = pack.NewCache(), map[string]openedPack{}
	}
	paths := slices.Clone(staged)
	for _, name := range slices.Backward(packs.Names) {
		paths = append(paths, packs.Dir.Pack(name))
	}
	c.closeAllBut(packs.Dir, paths)
	set := objectSet{dir: packs.Dir}
	for _, path := range paths {
		opened, isKnown := c.known[path]
		if !isKnown {
			var err error
			if opened, err = c.load(packs.Dir, path); err != nil {
				return set, err
			}
			c.known[path] = opened
		}
		if set.damage = cmp.Or(set.damage, opened.damage); opened.damage == nil {
			set.packs = append(set.packs, opened.Pack)
		}
	}
	return set, nil
}

// closeAllBut lets go of a store's superseded packs, whose space an open file would keep.
func (c *packCache) closeAllBut(dir store.Dir, paths []string) {
	wanted := make(map[string]bool, len(paths))
	for _, path := range paths {
		wanted[path] = true
	}
	for path, opened := range c.known {
		if !wanted[path] && (opened.dir == dir || len(c.known) > maxIdlePacks+len(paths)) {
			if delete(c.known, path); opened.Pack != nil {
				opened.Close()
			}
		}
	}
}

// load rebuilds an index that cannot be read.
func (c *packCache) load(dir store.Dir, path string) (openedPack, error) {
	opened, err := c.cache.Open(dir, path)
	if err != nil && !isSystemError(err) {
		if _, err = c.verify(dir, path); err == nil {
			opened, err = c.cache.Open(dir, path)
		}
	}
	if err != nil && !isSystemError(err) {
		return openedPack{dir: dir, damage: damaged(err)}, nil
	}
	return openedPack{Pack: opened, dir: dir}, err
}

func (c *packCache) verify(dir store.Dir, path string) (objects int, err error) {
	objects, mendedIndex, err := pack.Verify(dir, path)
	if mendedIndex {
		c.mended = append(c.mended, fmt.Sprintf("the index of pack %s was damaged or missing", filepath.Base(path)))
	}
	if err != nil {
		err = fmt.Errorf("pack %s: %w", filepath.Base(path), err)
	}
	return objects, err
}

// isSystemError tells a full disk or too many open files from a file that is lost.
func isSystemError(err error) bool {
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	return (isPath || isLink) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO)
}

func packError(err error) error {
	if err == nil || isFlaw(err) || isSystemError(err) {
		return err
	}
	return damaged(err)
}

func (s objectSet) locate(id store.ID) (*pack.Pack, error) {
	if i := slices.IndexFunc(s.packs, func(p *pack.Pack) bool { return p.Has(id) }); i >= 0 {
		return s.packs[i], nil
	}
	return nil, cmp.Or(s.damage, fmt.Errorf("%w %s", errMissing, id.Short()))
}

func (s objectSet) kind(id store.ID) (pack.Kind, error) {
	found, err := s.locate(id)
	if err != nil {
		return 0, err
	}
	kind, err := found.Kind(id)
	return kind, packError(err)
}

// copy writes an object of a kind to sink, and checks it against its id.
func (s objectSet) copy(id store.ID, wanted pack.Kind, sink pack.Sink) error {
	if id == emptyTree && wanted == plumbing.TreeObject {
		_, err := sink(wanted, 0)
		return err
	}
	found, err := s.locate(id)
	if err != nil {
		return err
	}
	// The kind is judged last, since only the id shows whether it was read right.
	kind := wanted
	err = found.Copy(id, func(found pack.Kind, size int64) (io.Writer, error) {
		if kind = found; kind != wanted {
			return io.Discard, nil
		}
		return sink(kind, size)
	})
	if err == nil && kind != wanted {
		return &snapshot.Flaw{Cause: fmt.Sprintf("it has a %s in the place of a %s", kind, wanted)}
	}
	return packError(err)
}

// The empty tree is in every repository, so a pack need not hold it.
var emptyTree = store.ID(plumbing.ComputeHash(plumbing.TreeObject, nil))

// read is copy into memory.
func (s objectSet) read(id store.ID, kind pack.Kind) ([]byte, error) {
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

// readSmall does not unpack a blob of more than limit bytes.
func (s objectSet) readSmall(id store.ID, limit int64) (content []byte, isSmall bool, err error) {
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
func (s objectSet) decode(id store.ID, kind pack.Kind, into decoder) error {
	content, err := s.read(id, kind)
	if err != nil {
		return err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	if _, err := encoded.Write(content); err != nil || into.Decode(encoded) != nil {
		return &snapshot.Flaw{Cause: "it is malformed"}
	}
	return nil
}

func isFlaw(err error) bool {
	_, is := errors.AsType[*snapshot.Flaw](err)
	return is
}
