// Package snapshot serves commits from content-addressed files: one for each
// directory and each blob, written by a worker when it is first needed. The
// files are not synced. Each is checked against its id instead, before any of
// it is served, and replaced if it is damaged. The package never opens a pack.
package snapshot

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"gitsnap/internal/store"
)

// Kind is the type of an extracted object, as git spells it.
type Kind string

// The kinds of object that are extracted.
const (
	KindBlob Kind = "blob"
	KindTree Kind = "tree"
)

// MaxLinkTarget is Linux's PATH_MAX.
const MaxLinkTarget = 4096

// Extractor writes each object's content to its store.Dir.Object file.
type Extractor func(kind Kind, ids []store.ID) error

// Objects reads the snapshots of one store. It is safe for concurrent use.
type Objects struct {
	dir     store.Dir
	cache   *Cache
	extract Extractor
	warn    func(message string)
	flights *singleflight.Group

	opened time.Time
	mu     *sync.Mutex
	// exports holds the last use of each pillar directory.
	exports map[string]exportUse
	// shown is the manifest that ShowRefs has last written.
	shown *atomic.Pointer[store.Manifest]
}

// NewObjects returns the reader for a store. warn is told of the damage that it mends.
func NewObjects(dir store.Dir, cache *Cache, extract Extractor, warn func(message string)) *Objects {
	return &Objects{
		dir: dir, cache: cache, extract: extract, warn: warn, flights: &singleflight.Group{},
		opened: time.Now(), mu: &sync.Mutex{}, exports: map[string]exportUse{}, shown: &atomic.Pointer[store.Manifest]{},
	}
}

// Forget drops what the cache holds of the store.
func (o *Objects) Forget() { o.cache.forget(o.dir, func(store.ID) bool { return true }) }

// Digest describes a blob's content.
type Digest struct {
	Size int64
	Hex  string
}

// Tree returns a directory's index.
func (o *Objects) Tree(id store.ID) (Tree, error) {
	key := objectKey{o.dir, id}
	if tree, cached := o.cache.trees.Get(key); cached {
		return tree, nil
	}
	var content bytes.Buffer
	err := o.withObject(KindTree, id, func(file *os.File) error {
		content.Reset()
		_, err := o.verify(KindTree, id, file, &content)
		return err
	})
	if err != nil {
		return nil, err
	}
	tree, err := ParseTree(content.Bytes())
	if err != nil {
		return nil, fmt.Errorf("tree %s: %w", id.Short(), err)
	}
	o.cache.trees.Add(key, tree)
	return tree, nil
}

// LinkTarget returns a symlink's text, or "" if it is too long to be a path.
func (o *Objects) LinkTarget(id store.ID) (string, error) {
	key := objectKey{o.dir, id}
	if target, cached := o.cache.targets.Get(key); cached {
		return target, nil
	}
	target, err := o.Read(id, 0, MaxLinkTarget+1)
	if err != nil {
		return "", err
	}
	if len(target) > MaxLinkTarget {
		target = nil
	}
	o.cache.targets.Add(key, string(target))
	return string(target), nil
}

// Digest hashes a blob. hashType is the name of what newHash makes.
func (o *Objects) Digest(id store.ID, hashType string, newHash func() hash.Hash) (Digest, error) {
	key := digestKey{objectKey{o.dir, id}, hashType}
	if digest, cached := o.cache.digests.Get(key); cached {
		return digest, nil
	}
	// A whole fleet may ask for one large file at once.
	digest, err, _ := o.flights.Do(hashType+id.String(), func() (any, error) {
		var digest Digest
		err := o.withObject(KindBlob, id, func(file *os.File) error {
			sum := newHash()
			stamp, err := o.verify(KindBlob, id, file, sum)
			digest = Digest{Size: stamp.Size, Hex: hex.EncodeToString(sum.Sum(nil))}
			return err
		})
		if err != nil {
			return Digest{}, err
		}
		o.cache.digests.Add(key, digest)
		return digest, nil
	})
	return digest.(Digest), err
}

// Read returns up to limit bytes of a blob, and none past its end.
func (o *Objects) Read(id store.ID, offset, limit int64) (chunk []byte, err error) {
	err = o.withObject(KindBlob, id, func(file *os.File) error {
		stamp, err := o.verifyOnce(id, file)
		if err != nil {
			return err
		}
		chunk = make([]byte, max(0, min(limit, stamp.Size-offset)))
		_, err = file.ReadAt(chunk, offset)
		return err
	})
	return chunk, err
}

// Locate returns a file that holds a blob while it keeps its stamp.
func (o *Objects) Locate(id store.ID) (path string, stamp Stamp, err error) {
	err = o.withObject(KindBlob, id, func(file *os.File) (err error) {
		stamp, err = o.verifyOnce(id, file)
		return err
	})
	return o.dir.Object(id), stamp, err
}

// ExtractMissing saves one call to the worker for each blob.
func (o *Objects) ExtractMissing(blobs []store.ID) error {
	missing := slices.DeleteFunc(slices.Clone(blobs), o.IsExtracted)
	if len(missing) == 0 {
		return nil
	}
	return o.extract(KindBlob, missing)
}

var errDamaged = errors.New("the extracted file does not match its id")

// isDamage takes in a file that was cut short under its reader, and a failing disk.
func isDamage(err error) bool {
	return errors.Is(err, errDamaged) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO)
}

// withObject calls use with the object's file. If that is missing, or use finds it damaged, it
// is extracted and use is called again. The second round is for a collection that comes between.
func (o *Objects) withObject(kind Kind, id store.ID, use func(*os.File) error) error {
	err := withFile(o.dir.Object(id), use)
	for round := 0; round < 2 && (errors.Is(err, fs.ErrNotExist) || isDamage(err)); round++ {
		wasDamaged := isDamage(err)
		_, err, _ = o.flights.Do(string(kind)+id.String(), func() (any, error) {
			if wasDamaged {
				o.warn(fmt.Sprintf("the extracted file of %s %s is damaged; extracting it again", kind, id.Short()))
			}
			return nil, o.extract(kind, []store.ID{id})
		})
		if err == nil {
			err = withFile(o.dir.Object(id), use)
		}
	}
	if err != nil {
		return fmt.Errorf("read %s %s: %w", kind, id.Short(), err)
	}
	return nil
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, syscall.ELOOP) {
		return errDamaged
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// identify computes the id of all of file while it copies it to sink.
func identify(kind Kind, file *os.File, sink io.Writer) (store.ID, fs.FileInfo, error) {
	info, err := file.Stat()
	if err != nil {
		return store.ID{}, nil, err
	}
	sum := sha1.New()
	sum.Write(fmt.Appendf(nil, "%s %d\x00", kind, info.Size()))
	// The LimitReader makes Copy size its buffer to a small file.
	_, err = io.Copy(io.MultiWriter(sum, sink), io.LimitReader(io.NewSectionReader(file, 0, info.Size()), info.Size()))
	return store.ID(sum.Sum(nil)), info, err
}

// verify checks all of file against id while it copies it to sink.
func (o *Objects) verify(kind Kind, id store.ID, file *os.File, sink io.Writer) (Stamp, error) {
	found, info, err := identify(kind, file, sink)
	if err != nil || found != id {
		return Stamp{}, cmp.Or(err, errDamaged)
	}
	if kind == KindBlob {
		o.cache.verified.Add(fileKey{objectKey{o.dir, id}, stampOf(info)}, struct{}{})
	}
	return stampOf(info), nil
}

// verifyOnce is verify for a blob, skipped while the file has not changed since.
func (o *Objects) verifyOnce(id store.ID, file *os.File) (Stamp, error) {
	info, err := file.Stat()
	if err != nil {
		return Stamp{}, err
	}
	if _, known := o.cache.verified.Get(fileKey{objectKey{o.dir, id}, stampOf(info)}); known {
		return stampOf(info), nil
	}
	return o.verify(KindBlob, id, file, io.Discard)
}

// CopyExtracted writes an object's file to what open returns for its size, if the file is sound.
func CopyExtracted(dir store.Dir, kind Kind, id store.ID, open func(size int64) (io.Writer, error)) error {
	return withFile(dir.Object(id), func(file *os.File) error {
		found, info, err := identify(kind, file, io.Discard)
		if err != nil || found != id {
			return cmp.Or(err, errDamaged)
		}
		w, err := open(info.Size())
		if err == nil {
			_, err = io.CopyN(w, file, info.Size())
		}
		return err
	})
}
