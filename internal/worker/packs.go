package worker

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/store"
)

const (
	// Objects above this size are streamed.
	largeObject  = 1 << 20
	maxOpenPacks = 64
)

// packCache keeps packs open between calls. A published pack never changes.
// go-git's own storage is not used, because it trusts every pack that it finds
// in the directory and not only those that the manifest names.
type packCache struct {
	indexes map[string]*idxfile.MemoryIndex
	files   *lru.Cache[string, *packfile.Packfile]
	objects cache.Object
	fs      billy.Filesystem
}

// objectSet reads objects from some packs.
type objectSet struct {
	cache *packCache
	// paths lack their extension. The newest comes first.
	paths []string
}

var errMissing = errors.New("missing object")

func (c *packCache) open(packs Packs, staged ...string) (objectSet, error) {
	if c.indexes == nil {
		c.indexes = map[string]*idxfile.MemoryIndex{}
		c.files, _ = lru.NewWithEvict(maxOpenPacks, func(_ string, pack *packfile.Packfile) { _ = pack.Close() })
		c.objects = cache.NewObjectLRU(32 * cache.MiByte)
		c.fs = osfs.New("/")
	}
	set := objectSet{cache: c, paths: staged}
	for _, name := range slices.Backward(packs.Names) {
		set.paths = append(set.paths, packs.Dir.Pack(name))
	}
	for _, path := range set.paths {
		if c.indexes[path] == nil {
			index, err := readIndex(path + store.IndexExt)
			if err != nil {
				return set, packError(err)
			}
			c.indexes[path] = index
		}
	}
	return set, nil
}

func readIndex(path string) (*idxfile.MemoryIndex, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	index := idxfile.NewMemoryIndex()
	return index, idxfile.NewDecoder(file).Decode(index)
}

// packError takes an error for damage unless it is the system's, such as too many open files.
func packError(err error) error {
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return damaged(err)
}

func (s objectSet) locate(id store.ID) (string, error) {
	for _, path := range s.paths {
		if held, _ := s.cache.indexes[path].Contains(plumbing.Hash(id)); held {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w %s", errMissing, id.Short())
}

func (s objectSet) get(id store.ID) (plumbing.EncodedObject, error) {
	path, err := s.locate(id)
	if err != nil {
		return nil, err
	}
	pack, isOpen := s.cache.files.Get(path)
	if !isOpen {
		file, err := s.cache.fs.Open(path + store.PackExt)
		if err != nil {
			return nil, packError(err)
		}
		pack = packfile.NewPackfileWithCache(s.cache.indexes[path], s.cache.fs, file, s.cache.objects, largeObject)
		s.cache.files.Add(path, pack)
	}
	object, err := pack.Get(plumbing.Hash(id))
	if err != nil {
		return nil, packError(err)
	}
	return object, nil
}

// copyObject writes an object's content to w, and checks it against its id.
func copyObject(w io.Writer, id store.ID, object plumbing.EncodedObject) error {
	reader, err := object.Reader()
	if err != nil {
		return packError(err)
	}
	defer reader.Close()
	sum := plumbing.NewHasher(object.Type(), object.Size())
	if _, err := io.Copy(io.MultiWriter(w, sum), reader); err != nil {
		return packError(err)
	}
	if store.ID(sum.Sum()) != id {
		return damaged(fmt.Errorf("object %s does not match its id", id.Short()))
	}
	return nil
}

// stagePack writes the pack in r and its index to path, checks and syncs
// both, and reports whether the pack holds any object.
func stagePack(path string, r io.Reader) (hasObjects bool, err error) {
	pack, err := os.OpenFile(path+store.PackExt, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return false, err
	}
	defer pack.Close()
	if _, err := io.Copy(pack, r); err != nil {
		return false, fmt.Errorf("receive pack: %w", err)
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return false, err
	}
	index, err := indexPack(pack)
	if err != nil {
		return false, &Failure{Incomplete, fmt.Sprintf("the remote sent a broken or incomplete pack: %v", err), ""}
	}
	if count, _ := index.Count(); count == 0 {
		return false, nil
	}

	file, err := os.OpenFile(path+store.IndexExt, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return false, err
	}
	buffered := bufio.NewWriter(file)
	_, err = idxfile.NewEncoder(buffered).Encode(index)
	return true, errors.Join(err, buffered.Flush(), file.Sync(), file.Close(), pack.Sync())
}

func indexPack(pack io.ReadSeeker) (*idxfile.MemoryIndex, error) {
	writer := &idxfile.Writer{}
	parser, err := packfile.NewParser(packfile.NewScanner(pack), writer)
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(); err != nil {
		return nil, err
	}
	return writer.Index()
}
