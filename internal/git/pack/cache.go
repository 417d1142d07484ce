package pack

import (
	"bufio"
	"io"
	"math"
	"os"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"gitsnap/internal/store"
)

const (
	maxOpenFiles = 64
	bodyBudget   = 48 << 20
	// A larger body is kept in a file, and counts as this much.
	maxBodyInMemory = 8 << 20
	bodyOverhead    = 256
)

// Cache holds the open files, delta bases and buffers that packs share. It is not safe for concurrent use.
type Cache struct {
	files  *simplelru.LRU[*Pack, *os.File]
	bodies *simplelru.LRU[bodyKey, *body]
	cost   int64

	inflater
	input, instructions *bufio.Reader
}

type bodyKey struct {
	pack   *Pack
	offset int64
}

// NewCache returns an empty Cache.
func NewCache() *Cache {
	c := &Cache{input: bufio.NewReader(nil), instructions: bufio.NewReader(nil)}
	c.files, _ = simplelru.NewLRU(maxOpenFiles, func(_ *Pack, file *os.File) { _ = file.Close() })
	c.bodies, _ = simplelru.NewLRU(math.MaxInt, func(_ bodyKey, b *body) {
		c.cost -= b.cost()
		b.close()
	})
	return c
}

// Empty closes the files and drops the bases. The packs stay usable.
func (c *Cache) Empty() {
	c.files.Purge()
	c.bodies.Purge()
}

func (c *Cache) keep(key bodyKey, b *body) {
	c.bodies.Add(key, b)
	c.cost += b.cost()
	for c.cost > bodyBudget {
		c.bodies.RemoveOldest()
	}
}

// body is an object's content, for deltas to copy from.
type body struct {
	kind Kind
	size int64
	data []byte
	file *os.File
}

// open makes room for the content. The file has no name, so a kill leaves nothing behind.
func (b *body) open(dir store.Dir, kind Kind, size int64) (w io.Writer, err error) {
	b.kind, b.size = kind, size
	if size <= maxBodyInMemory {
		b.data = make([]byte, 0, size)
		return b, nil
	}
	if b.file, err = dir.CreateTemp(); err != nil {
		return nil, err
	}
	return b.file, os.Remove(b.file.Name())
}

func (b *body) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	return len(p), nil
}

// ReadAt must stay within the content.
func (b *body) ReadAt(p []byte, offset int64) (int, error) {
	if b.file != nil {
		return b.file.ReadAt(p, offset)
	}
	return copy(p, b.data[offset:]), nil
}

func (b *body) cost() int64 { return min(b.size, maxBodyInMemory) + bodyOverhead }

func (b *body) close() {
	if b.file != nil {
		_ = b.file.Close()
	}
}
