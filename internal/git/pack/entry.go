// Package pack reads, indexes and joins git's pack files (gitformat-pack(5)).
// It streams every object and keeps large delta bases on disk, so its memory
// does not follow an object's size, and it can refuse one by its header. go-git's
// parser and reader hold each object whole, and a delta several times over.
package pack

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"

	"gitsnap/internal/store"
)

const (
	signature   = "PACK\x00\x00\x00\x02"
	headerSize  = len(signature) + 4
	trailerSize = len(store.ID{})
)

var errMalformed = errors.New("malformed object")

// Kind is an object's type.
type Kind = plumbing.ObjectType

// entry is the header of one object in a pack.
type entry struct {
	offset int64
	kind   Kind
	// size is that of the inflated data, which for a delta are its instructions.
	size       int64
	baseOffset int64
	baseID     store.ID
}

func readHeader(r io.Reader) (count uint32, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, unexpected(err)
	}
	if string(header[:len(signature)]) != signature {
		return 0, errors.New("not a pack of version 2")
	}
	return binary.BigEndian.Uint32(header[len(signature):]), nil
}

func readEntry(r *bufio.Reader, offset int64) (entry, error) {
	first, err := r.ReadByte()
	if err != nil {
		return entry{}, unexpected(err)
	}
	e := entry{offset: offset, kind: Kind(first >> 4 & 7), size: int64(first & 15)}
	if first&0x80 != 0 {
		rest, err := readSize(r)
		if err != nil {
			return e, err
		}
		e.size |= rest << 4
	}
	switch e.kind {
	case plumbing.CommitObject, plumbing.TreeObject, plumbing.BlobObject, plumbing.TagObject:
	case plumbing.REFDeltaObject:
		_, err = io.ReadFull(r, e.baseID[:])
	case plumbing.OFSDeltaObject:
		e.baseOffset, err = readBaseOffset(r, offset)
	default:
		err = errMalformed
	}
	return e, unexpected(err)
}

func appendEntry(data []byte, kind Kind, size int64) []byte {
	first := byte(kind)<<4 | byte(size&15)
	if size < 16 {
		return append(data, first)
	}
	return binary.AppendUvarint(append(data, first|0x80), uint64(size>>4))
}

func readSize(r *bufio.Reader) (int64, error) {
	size, err := binary.ReadUvarint(r)
	if err == nil && size > math.MaxInt64>>5 {
		err = errMalformed
	}
	return int64(size), unexpected(err)
}

func readBaseOffset(r *bufio.Reader, from int64) (int64, error) {
	for distance := int64(0); distance < from; distance++ {
		b, err := r.ReadByte()
		if err != nil {
			return 0, err
		}
		distance = distance<<7 | int64(b&0x7f)
		if b&0x80 != 0 {
			continue
		}
		if distance > 0 && distance < from {
			return from - distance, nil
		}
		break
	}
	return 0, errMalformed
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// inflater reuses the buffers that each object would otherwise allocate.
type inflater struct {
	zlib   io.ReadCloser
	buffer [32 << 10]byte
}

// open reads no further in r than the compressed data go.
func (z *inflater) open(r *bufio.Reader) (data io.Reader, err error) {
	if resetter, isOpen := z.zlib.(zlib.Resetter); isOpen {
		err = resetter.Reset(r, nil)
	} else {
		z.zlib, err = zlib.NewReader(r)
	}
	return z.zlib, unexpected(err)
}

func (z *inflater) inflate(w io.Writer, r *bufio.Reader, size int64) error {
	data, err := z.open(r)
	if err == nil {
		err = z.copy(w, data, size)
	}
	if err != nil {
		return err
	}
	switch _, err := io.ReadFull(data, z.buffer[:1]); {
	case err == nil:
		return fmt.Errorf("%w: it is longer than it says", errMalformed)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

func (z *inflater) copy(w io.Writer, r io.Reader, size int64) error {
	for size > 0 {
		chunk := z.buffer[:min(size, int64(len(z.buffer)))]
		if _, err := io.ReadFull(r, chunk); err != nil {
			return unexpected(err)
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		size -= int64(len(chunk))
	}
	return nil
}
