// Package git works on the objects in a store's packs. With the packages below it, it is the only
// user of go-git. Its functions run in workers alone, and publish nothing: the daemon uses only its types.
package git

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/store"
)

// Packs names the packs that a call works on.
type Packs struct {
	Dir store.Dir
	// Names are published. Staged lists synced packs that are not, by their paths without the extension.
	Names, Staged []string
}

// With returns the same packs and some more that are staged.
func (p Packs) With(staged ...string) Packs {
	p.Staged = slices.Concat(p.Staged, staged)
	return p
}

// maxIdlePacks bounds the indexes that a worker keeps for other stores.
const maxIdlePacks = 256

// Cache keeps packs open between calls. A published pack never changes.
// go-git's own storage is not used, because it trusts every pack that it finds
// in the directory and not only those that the manifest names.
type Cache struct {
	cache  *pack.Cache
	known  map[string]openedPack
	mended []string
}

type openedPack struct {
	*pack.Pack
	dir    store.Dir
	damage error
}

// NewCache returns an empty Cache.
func NewCache() *Cache { return &Cache{cache: pack.NewCache(), known: map[string]openedPack{}} }

// Shrink drops what only makes reading faster.
func (c *Cache) Shrink() { c.cache.Empty() }

// TakeMended describes the indexes that were rebuilt since the last call.
func (c *Cache) TakeMended() []string {
	mended := c.mended
	c.mended = nil
	return mended
}

// Open closes the store's other packs, so earlier Objects must not be used after it.
func (c *Cache) Open(packs Packs) (Objects, error) {
	paths := slices.Clone(packs.Staged)
	for _, name := range slices.Backward(packs.Names) {
		paths = append(paths, packs.Dir.Pack(name))
	}
	c.closeAllBut(packs.Dir, paths)
	set := Objects{Packs: packs, cache: c}
	for _, path := range paths {
		opened, isKnown := c.known[path]
		if !isKnown {
			var err error
			if opened, err = c.load(packs.Dir, path); err != nil {
				return set, err
			}
			c.known[path] = opened
		}
		set.Damage = cmp.Or(set.Damage, opened.damage)
		if opened.damage == nil {
			set.packs = append(set.packs, opened.Pack)
		}
	}
	return set, nil
}

// closeAllBut lets go of a store's superseded packs, whose space an open file would keep.
func (c *Cache) closeAllBut(dir store.Dir, paths []string) {
	wanted := make(map[string]bool, len(paths))
	for _, path := range paths {
		wanted[path] = true
	}
	for path, opened := range c.known {
		if !wanted[path] && (opened.dir == dir || len(c.known) > maxIdlePacks+len(paths)) {
			delete(c.known, path)
			if opened.Pack != nil {
				opened.Close()
			}
		}
	}
}

// load rebuilds an index that cannot be read.
func (c *Cache) load(dir store.Dir, path string) (openedPack, error) {
	opened, err := c.cache.Open(dir, path)
	if err != nil && !fault.IsOfMachine(err) {
		_, err = c.verify(dir, path)
		if err == nil {
			opened, err = c.cache.Open(dir, path)
		}
	}
	if err != nil && !fault.IsOfMachine(err) {
		return openedPack{dir: dir, damage: fault.OfDamage(err)}, nil
	}
	return openedPack{Pack: opened, dir: dir}, err
}

func (c *Cache) verify(dir store.Dir, path string) (objects int, err error) {
	objects, mendedIndex, err := pack.Verify(dir, path)
	if mendedIndex {
		c.mended = append(c.mended, fmt.Sprintf("the index of pack %s was damaged or missing", filepath.Base(path)))
	}
	if err != nil {
		err = fmt.Errorf("pack %s: %w", filepath.Base(path), err)
	}
	return objects, err
}
