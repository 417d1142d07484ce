package snapshot

import (
	"io/fs"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/bounded"
	"gitsnap/internal/store"
)

// treeBytes holds about 300,000 paths.
const treeBytes = 24 << 20

// Cache bounds what all stores together keep in memory.
type Cache struct {
	trees   *bounded.Cache[objectKey, Tree]
	targets *lru.Cache[objectKey, string]
	digests *lru.Cache[digestKey, Digest]
	tests   *lru.Cache[testKey, bool]
	// verified says that a file held a blob when it had this stamp.
	verified *lru.Cache[fileKey, struct{}]
}

type objectKey struct {
	dir store.Dir
	id  store.ID
}

func (k objectKey) object() objectKey { return k }

type digestKey struct {
	objectKey
	hashType string
}

type testKey struct {
	objectKey
	limit int64
}

type fileKey struct {
	objectKey
	Stamp
}

// Stamp changes when a file is written or replaced.
type Stamp struct {
	Inode uint64
	// ModTime is in Unix nanoseconds.
	Size, ModTime int64
}

// NewCache returns an empty Cache.
func NewCache() *Cache {
	trees := bounded.New[objectKey](treeBytes, Tree.size)
	targets, _ := lru.New[objectKey, string](1 << 12) // New fails only for a size below one
	digests, _ := lru.New[digestKey, Digest](1 << 15)
	verified, _ := lru.New[fileKey, struct{}](1 << 16)
	tests, _ := lru.New[testKey, bool](1 << 15)
	return &Cache{trees: trees, targets: targets, digests: digests, tests: tests, verified: verified}
}

func (c *Cache) forget(dir store.Dir, isGone func(store.ID) bool) {
	forgetIn(c.trees, dir, isGone)
	forgetIn(c.targets, dir, isGone)
	forgetIn(c.digests, dir, isGone)
	forgetIn(c.tests, dir, isGone)
	forgetIn(c.verified, dir, isGone)
}

type cacheKey interface {
	comparable
	object() objectKey
}

type keyed[K any] interface {
	Keys() []K
	Remove(K) bool
}

func forgetIn[K cacheKey](cache keyed[K], dir store.Dir, isGone func(store.ID) bool) {
	for _, key := range cache.Keys() {
		if object := key.object(); object.dir == dir && isGone(object.id) {
			cache.Remove(key)
		}
	}
}

func stampOf(info fs.FileInfo) Stamp {
	stamp := Stamp{Size: info.Size(), ModTime: info.ModTime().UnixNano()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		stamp.Inode = stat.Ino
	}
	return stamp
}
