package pack

import (
	"bufio"
	"crypto/sha1"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"

	"gitsnap/internal/store"
)

// maxChain is above the 4,095 deltas that git makes at most, and ends a loop.
const maxChain = 10_000

// Sink returns where an object's content is to go.
type Sink func(kind Kind, size int64) (io.Writer, error)

// Pack is one pack and its index.
type Pack struct {
	// Path lacks the extension.
	Path string

	dir   store.Dir
	cache *Cache
	index *idxfile.MemoryIndex
	// resolved stands in for index while that is being built.
	resolved map[store.ID]int64
}

// Open reads a pack's index. dir is the store that takes temporary files.
func (c *Cache) Open(dir store.Dir, path string) (*Pack, error) {
	file, err := os.Open(path + store.IndexExt)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(bufferedFile{bufio.NewReaderSize(file, 64<<10), file}).Decode(index); err != nil {
		return nil, unexpected(err)
	}
	return &Pack{Path: path, dir: dir, cache: c, index: index}, nil
}

// bufferedFile keeps the size by which the decoder refuses an index that claims too many objects.
type bufferedFile struct {
	io.Reader
	file *os.File
}

func (b bufferedFile) Stat() (os.FileInfo, error) { return b.file.Stat() }

// Close gives up the pack's descriptor and delta bases.
func (p *Pack) Close() {
	p.cache.files.Remove(p)
	for _, key := range p.cache.bodies.Keys() {
		if key.pack == p {
			p.cache.bodies.Remove(key)
		}
	}
}

// Has reports whether the pack holds an object.
func (p *Pack) Has(id store.ID) bool {
	has, _ := p.index.Contains(plumbing.Hash(id)) // it cannot fail
	return has
}

// IDs yields the objects whose ids start with a byte.
func (p *Pack) IDs(first byte) iter.Seq[store.ID] {
	return func(yield func(store.ID) bool) {
		if group := p.index.FanoutMapping[first]; group >= 0 {
			for name := range slices.Chunk(p.index.Names[group], len(store.ID{})) {
				if !yield(store.ID(name)) {
					return
				}
			}
		}
	}
}

func (p *Pack) offsetOf(id store.ID) (int64, error) {
	if offset, isResolved := p.resolved[id]; isResolved {
		return offset, nil
	}
	if p.index == nil {
		return 0, plumbing.ErrObjectNotFound
	}
	return p.index.FindOffset(plumbing.Hash(id))
}

// Kind reads only headers.
func (p *Pack) Kind(id store.ID) (Kind, error) {
	offset, err := p.offsetOf(id)
	if err != nil {
		return 0, err
	}
	chain, base, err := p.chain(offset)
	switch {
	case err != nil:
		return 0, err
	case base != nil:
		return base.kind, nil
	}
	return chain[len(chain)-1].kind, nil
}

// Size reads only the object's header, and the start of its delta.
func (p *Pack) Size(id store.ID) (int64, error) {
	offset, err := p.offsetOf(id)
	if err != nil {
		return 0, err
	}
	e, input, err := p.seek(offset)
	if err != nil || !e.kind.IsDelta() {
		return e.size, err
	}
	instructions, err := p.cache.open(input)
	if err != nil {
		return 0, err
	}
	p.cache.instructions.Reset(instructions)
	if _, err := readSize(p.cache.instructions); err != nil { // that of the base
		return 0, err
	}
	return readSize(p.cache.instructions)
}

// Copy writes an object's content to sink. After an error, what it wrote may be wrong.
func (p *Pack) Copy(id store.ID, sink Sink) error {
	offset, err := p.offsetOf(id)
	if err != nil {
		return err
	}
	sum := sha1.New()
	err = p.read(offset, func(kind Kind, size int64) (io.Writer, error) {
		sum.Write(fmt.Appendf(nil, "%s %d\x00", kind, size))
		w, err := sink(kind, size)
		return io.MultiWriter(sum, w), err
	})
	if err == nil && store.ID(sum.Sum(nil)) != id {
		return fmt.Errorf("object %s does not match its id", id.Short())
	}
	return err
}

func (p *Pack) read(offset int64, sink Sink) error {
	chain, base, err := p.chain(offset)
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(chain[1:]) {
		next := &body{}
		if err := p.decode(e, base, func(kind Kind, size int64) (io.Writer, error) { return next.open(p.dir, kind, size) }); err != nil {
			next.close()
			return err
		}
		base = next
		p.cache.keep(bodyKey{p, e.offset}, base)
	}
	return p.decode(chain[0], base, sink)
}

// chain returns an entry and its bases, down to one that is no delta or whose base is cached.
func (p *Pack) chain(offset int64) (chain []entry, cached *body, err error) {
	for len(chain) < maxChain {
		e, _, err := p.seek(offset)
		chain = append(chain, e)
		if err != nil || !e.kind.IsDelta() {
			return chain, nil, err
		}
		offset = e.baseOffset
		if e.kind == plumbing.REFDeltaObject {
			if offset, err = p.offsetOf(e.baseID); err != nil {
				return nil, nil, err
			}
		}
		if base, isCached := p.cache.bodies.Get(bodyKey{p, offset}); isCached {
			return chain, base, nil
		}
	}
	return nil, nil, fmt.Errorf("%w: its chain of deltas does not end", errMalformed)
}

// seek returns the entry at an offset, and a reader of its data that lasts until the next call.
func (p *Pack) seek(offset int64) (entry, *bufio.Reader, error) {
	file, isOpen := p.cache.files.Get(p)
	if !isOpen {
		var err error
		if file, err = os.Open(p.Path + store.PackExt); err != nil {
			return entry{}, nil, err
		}
		p.cache.files.Add(p, file)
	}
	p.cache.input.Reset(io.NewSectionReader(file, offset, math.MaxInt64))
	e, err := readEntry(p.cache.input, offset)
	return e, p.cache.input, err
}

func (p *Pack) decode(e entry, base *body, sink Sink) error {
	_, input, err := p.seek(e.offset)
	if err != nil {
		return err
	}
	if !e.kind.IsDelta() {
		w, err := sink(e.kind, e.size)
		if err != nil {
			return err
		}
		return p.cache.inflate(w, input, e.size)
	}
	instructions, err := p.cache.open(input)
	if err != nil {
		return err
	}
	p.cache.instructions.Reset(instructions)
	return p.cache.applyDelta(p.cache.instructions, base, func(size int64) (io.Writer, error) { return sink(base.kind, size) })
}
