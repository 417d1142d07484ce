// Package snapshot serves commits from content-addressed files: one for each
// directory and each blob, written by a worker when it is first needed. The
// files are not synced. Each is checked against its id instead, before any of
// it is served, and replaced if it is damaged. The package never opens a pack.
package snapshot

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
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

// maxLinkTarget is Linux's PATH_MAX.
const maxLinkTarget = 4096

// Extractor writes each object's content to its store.Dir.Object file.
type Extractor func(kind Kind, ids []store.ID) error

// Cache bounds what all stores together keep in memory.
type Cache struct {
	trees    *lru.Cache[objectKey, Tree]
	digests  *lru.Cache[digestKey, Digest]
	verified *lru.Cache[verifiedFile, struct{}]
}

type objectKey struct {
	dir store.Dir
	id  store.ID
}

type digestKey struct {
	objectKey
	hashType string
}

// verifiedFile says that a file held a blob when it had this inode, size and time.
type verifiedFile struct {
	id            store.ID
	inode         uint64
	size, modTime int64
}

// NewCache returns an empty Cache.
func NewCache() *Cache {
	trees, _ := lru.New[objectKey, Tree](1 << 14) // New fails only for a size below one
	digests, _ := lru.New[digestKey, Digest](1 << 15)
	verified, _ := lru.New[verifiedFile, struct{}](1 << 16)
	return &Cache{trees: trees, digests: digests, verified: verified}
}

// Objects reads the snapshots of one store. It is safe for concurrent use.
type Objects struct {
	dir     store.Dir
	cache   *Cache
	extract Extractor
	flights singleflight.Group
}

// NewObjects returns the reader for a store.
func NewObjects(dir store.Dir, cache *Cache, extract Extractor) *Objects {
	return &Objects{dir: dir, cache: cache, extract: extract}
}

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
	target, err := o.Read(id, 0, maxLinkTarget+1)
	if len(target) > maxLinkTarget {
		return "", err
	}
	return string(target), err
}

// Digest hashes a blob. hashType is the name of what newHash makes.
func (o *Objects) Digest(id store.ID, hashType string, newHash func() hash.Hash) (Digest, error) {
	key := digestKey{objectKey{o.dir, id}, hashType}
	digest, cached := o.cache.digests.Get(key)
	if cached {
		return digest, nil
	}
	err := o.withObject(KindBlob, id, func(file *os.File) error {
		sum := newHash()
		size, err := o.verify(KindBlob, id, file, sum)
		digest = Digest{Size: size, Hex: hex.EncodeToString(sum.Sum(nil))}
		return err
	})
	if err != nil {
		return Digest{}, err
	}
	o.cache.digests.Add(key, digest)
	return digest, nil
}

// Read returns up to limit bytes of a blob, and none past its end.
func (o *Objects) Read(id store.ID, offset, limit int64) (chunk []byte, err error) {
	err = o.withObject(KindBlob, id, func(file *os.File) error {
		size, err := o.verifyOnce(id, file)
		if err != nil {
			return err
		}
		chunk = make([]byte, max(0, min(limit, size-offset)))
		_, err = file.ReadAt(chunk, offset)
		return err
	})
	return chunk, err
}

var errDamaged = errors.New("the extracted file does not match its id")

// withObject calls use with the object's file. If that is missing, or use
// finds it damaged, it is extracted and use is called once more.
func (o *Objects) withObject(kind Kind, id store.ID, use func(*os.File) error) error {
	err := withFile(o.dir.Object(id), use)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
		_, err, _ = o.flights.Do(string(kind)+id.String(), func() (any, error) {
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

// verify checks all of file against id while it copies it to sink.
func (o *Objects) verify(kind Kind, id store.ID, file *os.File, sink io.Writer) (size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	sum := sha1.New()
	sum.Write(fmt.Appendf(nil, "%s %d\x00", kind, info.Size()))
	if _, err := io.Copy(io.MultiWriter(sum, sink), io.LimitReader(file, info.Size())); err != nil {
		return 0, err
	}
	if store.ID(sum.Sum(nil)) != id {
		return 0, errDamaged
	}
	if kind == KindBlob {
		o.cache.verified.Add(stamp(id, info), struct{}{})
	}
	return info.Size(), nil
}

// verifyOnce is verify for a blob, skipped while the file has not changed since.
func (o *Objects) verifyOnce(id store.ID, file *os.File) (size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if _, known := o.cache.verified.Get(stamp(id, info)); known {
		return info.Size(), nil
	}
	return o.verify(KindBlob, id, file, io.Discard)
}

func stamp(id store.ID, info fs.FileInfo) verifiedFile {
	stamp := verifiedFile{id: id, size: info.Size(), modTime: info.ModTime().UnixNano()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		stamp.inode = stat.Ino
	}
	return stamp
}
