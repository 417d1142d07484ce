package pack

import (
	"bufio"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/klauspost/compress/zlib"

	"gitsnap/internal/store"
)

// Writer makes a pack out of whole packs and single objects.
type Writer struct {
	dir     store.Dir
	path    string
	file    *os.File
	end     int64
	count   uint32
	objects []idxfile.Entry
	zlib    *zlib.Writer
}

// Create starts a pack at path, which lacks the extension. The caller closes the Writer.
func Create(dir store.Dir, path string) (*Writer, error) {
	file, err := os.OpenFile(path+store.PackExt, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o400)
	return &Writer{dir: dir, path: path, file: file, end: int64(headerSize), zlib: zlib.NewWriter(nil)}, err
}

// Close gives up the descriptor.
func (w *Writer) Close() { _ = w.file.Close() }

// AddPack copies a pack's objects as they are, since a delta gives its base as a distance or an id.
func (w *Writer) AddPack(p *Pack) error {
	file, err := os.Open(p.Path + store.PackExt)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sum := sha1.New()
	input := io.TeeReader(io.LimitReader(file, info.Size()-int64(trailerSize)), sum)
	count, err := readHeader(input)
	if err != nil {
		return err
	}
	size, err := io.Copy(io.NewOffsetWriter(w.file, w.end), input)
	if err != nil {
		return err
	}
	// Or the new trailer would vouch for damage.
	if [trailerSize]byte(sum.Sum(nil)) != p.index.PackfileChecksum {
		return errChecksum
	}
	entries, err := p.index.Entries()
	if err != nil {
		return err
	}
	for {
		object, err := entries.Next()
		if errors.Is(err, io.EOF) {
			w.end, w.count = w.end+size, w.count+count
			return nil
		}
		if err != nil {
			return err
		}
		object.Offset += uint64(w.end) - uint64(headerSize)
		w.objects = append(w.objects, *object)
	}
}

// AddObject adds what write gives its sink. After an error, the pack is as it was.
func (w *Writer) AddObject(id store.ID, write func(Sink) error) error {
	crc, file := crc32.NewIEEE(), io.NewOffsetWriter(w.file, w.end)
	output := bufio.NewWriter(io.MultiWriter(file, crc))
	w.zlib.Reset(output)
	err := write(func(kind Kind, size int64) (io.Writer, error) {
		_, err := output.Write(appendEntry(nil, kind, size))
		return w.zlib, err
	})
	if err == nil {
		err = errors.Join(w.zlib.Close(), output.Flush())
	}
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	w.objects = append(w.objects, idxfile.Entry{Hash: plumbing.Hash(id), CRC32: crc.Sum32(), Offset: uint64(w.end)})
	w.end, w.count = w.end+size, w.count+1
	return err
}

// AddNew is AddObject for content whose id is not known yet. write must give exactly size bytes, or fail.
func (w *Writer) AddNew(kind Kind, size int64, write func(io.Writer) error) (store.ID, error) {
	sum := plumbing.NewHasher(kind, size)
	err := w.AddObject(store.ID{}, func(sink Sink) error {
		output, err := sink(kind, size)
		if err != nil {
			return err
		}
		return write(io.MultiWriter(sum, output))
	})
	if err != nil {
		return store.ID{}, err
	}
	w.objects[len(w.objects)-1].Hash = sum.Sum()
	return store.ID(sum.Sum()), nil
}

// Finish completes and syncs the pack and its index.
func (w *Writer) Finish() error {
	if _, err := w.file.WriteAt(binary.BigEndian.AppendUint32([]byte(signature), w.count), 0); err != nil {
		return err
	}
	sum := sha1.New()
	if _, err := io.Copy(sum, io.NewSectionReader(w.file, 0, w.end)); err != nil {
		return err
	}
	checksum := store.ID(sum.Sum(nil))
	if _, err := w.file.WriteAt(checksum[:], w.end); err != nil {
		return err
	}
	index, err := encodeIndex(w.objects, checksum)
	if err != nil {
		return err
	}
	return errors.Join(w.file.Truncate(w.end+int64(trailerSize)), w.file.Sync(), writeIndex(w.dir, w.path, index))
}
