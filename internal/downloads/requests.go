package downloads

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"gitsnap/bridge"
)

// Request is one of a reader's. Offset is nil if it asks for the hash.
type Request struct {
	Key
	Offset    *int64
	ChunkSize int64
	At        time.Time
}

// Find returns the chunk that answers a request. It calls lookUp for the version
// that is served now, unless an earlier request has bound the reader to one.
func (all *Downloads) Find(request Request, lookUp func() (*bridge.File, error)) (chunk Chunk, err error) {
	key := request.Key
	switch {
	case request.Offset == nil:
		chunk.File, err = lookUp()
		err = cmp.Or(err, all.Hashed(key, chunk.File, request.ChunkSize, request.At))
	case *request.Offset == 0:
		chunk.File = all.Promised(key)
		if chunk.File == nil {
			chunk.File, err = lookUp()
		}
		if err == nil {
			chunk.Length, err = all.Begin(key, chunk.File, request.ChunkSize, request.At)
		}
	default:
		if next, isKnown := all.Continue(key, *request.Offset, request.At); isKnown {
			return next, nil
		}
		if key.IsShared {
			return chunk, fmt.Errorf("%q: it is not known which version the earlier chunks came from. Run the job again", key.Path)
		}
		// A program on the master may read from any offset, but a minion always begins at the top.
		chunk.File, err = lookUp()
		chunk.Length = request.ChunkSize
	}
	if errors.Is(err, ErrClash) {
		err = fmt.Errorf("%q: %w", key.Path, err)
	}
	return chunk, err
}

// Repeat is a request that a client has answered by itself, from a File of one chunk. Offset is negative for the hash.
type Repeat struct {
	Key
	File   *bridge.File
	Offset int64
	At     time.Time
}

// Repeated notes many requests at once, and records only where they have left each reader.
func (all *Downloads) Repeated(repeats iter.Seq[Repeat]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.unrecorded = map[string]bool{}
	for r := range repeats {
		switch {
		case r.Offset < 0:
			all.hashed(r.Key, r.File, r.At)
		case r.Offset == 0:
			_, _ = all.begin(r.Key, r.File, r.File.Size+1, r.At) // one chunk clashes with no download
		default:
			all.proceed(r.Key, r.Offset, r.At)
		}
	}
	for reader := range all.unrecorded {
		for _, d := range all.readers[reader] {
			all.record(d)
		}
	}
	all.unrecorded = nil
}

// Chunk is a part of a file. Without a File, it is another backend's.
type Chunk struct {
	File   *bridge.File
	Length int64
}

// Hashed notes the file whose hash a reader was given, or nil for a miss. It
// reports ErrClash early, since a minion may empty its copy before the first chunk.
func (all *Downloads) Hashed(key Key, file *bridge.File, chunkSize int64, now time.Time) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if d := all.find(key); d != nil && file != nil && key.IsShared && !d.hasRoomFor(file, chunkSize) {
		return ErrClash
	}
	all.hashed(key, file, now)
	return nil
}

func (all *Downloads) hashed(key Key, file *bridge.File, now time.Time) {
	all.change(key, now, func(d *download) { d.Hashed, d.Taken = file, false })
}

// Promised returns the file whose hash a reader was given for its next download, or nil.
func (all *Downloads) Promised(key Key) *bridge.File {
	all.mu.Lock()
	defer all.mu.Unlock()
	if d := all.find(key); d != nil {
		return d.Hashed
	}
	return nil
}

// Begin notes a download's first chunk, with nil if it is no file of git's, and returns its length.
func (all *Downloads) Begin(key Key, file *bridge.File, chunkSize int64, now time.Time) (int64, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.begin(key, file, chunkSize, now)
}

func (all *Downloads) begin(key Key, file *bridge.File, chunkSize int64, now time.Time) (length int64, err error) {
	all.change(key, now, func(d *download) {
		v, i := &version{File: file, First: chunkSize, Stride: chunkSize}, d.indexOf(file)
		switch {
		case !key.IsShared:
			d.Versions = nil
		case i >= 0 && !d.Versions[i].IsDone:
			v, d.Versions[i].IsShared = d.Versions[i], true
		default:
			v = newVersion(file, chunkSize, d.Versions)
		}
		if v == nil {
			d.Hashed, err = nil, ErrClash
			return
		}
		d.Taken, d.Versions = d.Hashed != nil, append(d.without(file), v)
		length = v.serve(0, now)
	})
	return length, err
}

// Continue returns a later chunk, unless no download can be at this offset.
func (all *Downloads) Continue(key Key, offset int64, now time.Time) (chunk Chunk, isKnown bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.proceed(key, offset, now)
}

func (all *Downloads) proceed(key Key, offset int64, now time.Time) (chunk Chunk, isKnown bool) {
	all.change(key, now, func(d *download) {
		if d.Taken {
			d.Hashed, d.Taken = nil, false
		}
		for _, v := range slices.Backward(d.Versions) {
			if offset == v.size() || v.continuesAt(offset) {
				chunk, isKnown = Chunk{v.File, v.serve(offset, now)}, true
				break
			}
		}
		// Only that backend knows where its file ends.
		isKnown = isKnown || d.indexOf(nil) >= 0
	})
	return chunk, isKnown
}
