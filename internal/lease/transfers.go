package lease

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/store"
)

const (
	// transferTimeout outlasts a minion's three tries at one request.
	transferTimeout = 5 * time.Minute
	timePrecision   = time.Second
	// One reader has few downloads at once, but asks for many hashes that no download follows.
	maxOpen, maxResting = 64, 8
	// maxFinished is how many versions of one path are remembered for a repeated request for their end.
	maxFinished = 2
)

// ErrClash is for a file that ends just where a chunk of an unfinished download of another version does.
var ErrClash = errors.New("its size happens to be an offset at which the minion's unfinished download of another version may go on. " +
	"Run the job again in five minutes, or change the file's size")

// Transfers keeps each download on the version that it began with. A request
// for a chunk names only a path and an offset, and even the smallest file takes
// two: the second finds its end, or else the tail of a longer version.
type Transfers struct {
	mu sync.Mutex
	// readers holds each one's transfers, from the least to the most recently used.
	readers map[string][]*transfer
	journal *store.Journal[transfer]
	// unrecorded holds the readers that have changed in a batch, and is nil outside one.
	unrecorded map[string]bool
}

// Download names a file and who asks for it.
type Download struct {
	Reader string `json:"reader"`
	Env    string `json:"env"`
	Path   string `json:"path"`
	// IsShared says that several jobs may be behind the Reader, as they are behind a minion's id.
	IsShared bool `json:"shared,omitempty"`
}

func (d Download) key() string { return fmt.Sprintf("%q%q%q", d.Reader, d.Env, d.Path) }

// transfer is what one reader is doing with one path.
type transfer struct {
	Download
	// Hashed is the file whose hash it was given. It is Taken by a first chunk, but
	// kept until a later one shows that the answer arrived and will not be asked for again.
	Hashed *bridge.File `json:"hashed,omitempty"`
	Taken  bool         `json:"taken,omitempty"`
	// Versions has the one that was begun last at its end.
	Versions []*version `json:"versions,omitempty"`
	// At is the time of the last request.
	At time.Time `json:"at"`

	// recorded is when the journal last got it, and wasOpen whether a successor would have had to know of it then.
	recorded time.Time
	wasOpen  bool
}

func (x *transfer) isOpen() bool {
	return slices.ContainsFunc(x.Versions, func(v *version) bool { return v.File != nil && !v.IsDone })
}

func (x *transfer) indexOf(file *bridge.File) int {
	return slices.IndexFunc(x.Versions, func(v *version) bool { return v.is(file) })
}

// admits is false only for ErrClash.
func (x *transfer) admits(file *bridge.File, chunkSize int64) bool {
	i := x.indexOf(file)
	return i >= 0 && !x.Versions[i].IsDone || newVersion(file, chunkSize, x.Versions) != nil
}

// OpenTransfers picks up the downloads that an earlier daemon left in dir.
func OpenTransfers(dir store.Dir) *Transfers {
	journal, recorded := store.OpenJournal[transfer](dir, "transfers.jsonl")
	t := &Transfers{journal: journal, readers: map[string][]*transfer{}}
	for _, x := range slices.SortedFunc(maps.Values(recorded), func(a, b *transfer) int { return a.At.Compare(b.At) }) {
		x.recorded, x.wasOpen = x.At, true
		t.readers[x.Reader] = append(t.readers[x.Reader], x)
	}
	return t
}

// Close stops the recording.
func (t *Transfers) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.journal.Close()
}

// Hashed notes the file whose hash a reader was given, or nil for a miss. It
// reports ErrClash early, since a minion may empty its copy before the first chunk.
func (t *Transfers) Hashed(d Download, file *bridge.File, chunkSize int64, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if x := t.find(d); x != nil && file != nil && d.IsShared && !x.admits(file, chunkSize) {
		return ErrClash
	}
	t.hashed(d, file, now)
	return nil
}

func (t *Transfers) hashed(d Download, file *bridge.File, now time.Time) {
	t.change(d, now, func(x *transfer) { x.Hashed, x.Taken = file, false })
}

// Promised returns the file whose hash a reader was given for its next download, or nil.
func (t *Transfers) Promised(d Download) *bridge.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	if x := t.find(d); x != nil {
		return x.Hashed
	}
	return nil
}

// Begin notes a download's first chunk, with nil if it is no file of git's, and returns its length.
func (t *Transfers) Begin(d Download, file *bridge.File, chunkSize int64, now time.Time) (int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begin(d, file, chunkSize, now)
}

func (t *Transfers) begin(d Download, file *bridge.File, chunkSize int64, now time.Time) (length int64, err error) {
	t.change(d, now, func(x *transfer) {
		v, i := &version{File: file, First: chunkSize, Stride: chunkSize}, x.indexOf(file)
		switch {
		case !d.IsShared:
			x.Versions = nil
		case i >= 0 && !x.Versions[i].IsDone:
			v, x.Versions[i].IsShared = x.Versions[i], true
		default:
			v = newVersion(file, chunkSize, x.Versions)
		}
		if v == nil {
			x.Hashed, err = nil, ErrClash
			return
		}
		x.Taken, x.Versions = x.Hashed != nil, append(x.without(file), v)
		length = v.serve(0, now)
	})
	return length, err
}

// without also makes room for another version.
func (x *transfer) without(file *bridge.File) (kept []*version) {
	finished := 0
	for _, v := range slices.Backward(x.Versions) {
		if v.IsDone {
			finished++
		}
		if !v.is(file) && (!v.IsDone || finished <= maxFinished) && len(kept) < maxOpen {
			kept = append(kept, v)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Chunk is a part of a file. Without a File, it is another backend's.
type Chunk struct {
	File   *bridge.File
	Length int64
}

// Continue returns a later chunk, unless no download can be at this offset.
func (t *Transfers) Continue(d Download, offset int64, now time.Time) (chunk Chunk, isKnown bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.proceed(d, offset, now)
}

func (t *Transfers) proceed(d Download, offset int64, now time.Time) (chunk Chunk, isKnown bool) {
	t.change(d, now, func(x *transfer) {
		if x.Taken {
			x.Hashed, x.Taken = nil, false
		}
		for _, v := range slices.Backward(x.Versions) {
			if offset == v.size() || v.continuesAt(offset) {
				chunk, isKnown = Chunk{v.File, v.serve(offset, now)}, true
				break
			}
		}
		// Only that backend knows where its file ends.
		isKnown = isKnown || x.indexOf(nil) >= 0
	})
	return chunk, isKnown
}

// batch holds the lock for many steps, and records only where they have left each reader.
func (t *Transfers) batch(steps func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unrecorded = map[string]bool{}
	steps()
	for reader := range t.unrecorded {
		for _, x := range t.readers[reader] {
			t.record(x)
		}
	}
	t.unrecorded = nil
}

func (t *Transfers) find(d Download) *transfer {
	for _, x := range slices.Backward(t.readers[d.Reader]) {
		if x.Download == d {
			return x
		}
	}
	return nil
}

func (t *Transfers) change(d Download, now time.Time, edit func(*transfer)) {
	x := t.find(d)
	if x == nil {
		x = &transfer{Download: d}
	}
	x.Versions = slices.DeleteFunc(x.Versions, func(v *version) bool { return now.Sub(v.At) >= transferTimeout })
	before := x.summary()
	edit(x)
	if x.summary() != before {
		x.recorded = time.Time{}
	}
	isX := func(other *transfer) bool { return other == x }
	x.At = now
	if x.Hashed == nil && len(x.Versions) == 0 {
		t.forget(d.Reader, isX)
		return
	}
	t.readers[d.Reader] = append(slices.DeleteFunc(t.readers[d.Reader], isX), x)
	if t.unrecorded != nil {
		t.unrecorded[d.Reader] = true
	} else {
		t.record(x)
	}

	open, foreign, resting := -maxOpen, -maxOpen, -maxResting
	excessOf := func(x *transfer) *int {
		switch {
		case x.isOpen():
			return &open
		case x.indexOf(nil) >= 0:
			return &foreign
		}
		return &resting
	}
	for _, other := range t.readers[d.Reader] {
		*excessOf(other)++
	}
	t.forget(d.Reader, func(other *transfer) bool {
		*excessOf(other)--
		return *excessOf(other) >= 0
	})
}

// summary changes with all that a successor must not miss.
func (x *transfer) summary() (s struct {
	hashed, last *bridge.File
	taken        bool
	flags        [3]int
}) {
	s.hashed, s.taken = x.Hashed, x.Taken
	for _, v := range x.Versions {
		s.last = v.File
		for i, flag := range []bool{v.IsSent, v.IsDone, v.IsShared} {
			if flag {
				s.flags[i]++
			}
		}
	}
	return s
}

// record lets the journal's times lag a little, which spares most chunks of a large file a write.
func (t *Transfers) record(x *transfer) {
	if x.At.Sub(x.recorded) >= timePrecision {
		x.recorded, x.wasOpen = x.At, x.Hashed != nil || x.isOpen() || x.indexOf(nil) >= 0
		t.journal.Put(x.key(), x)
	}
}

// forget asks about a reader's transfers from the least recently used on.
func (t *Transfers) forget(reader string, isOver func(*transfer) bool) {
	kept := t.readers[reader][:0]
	for _, x := range t.readers[reader] {
		if !isOver(x) {
			kept = append(kept, x)
		} else if x.wasOpen {
			t.journal.Put(x.key(), nil) // a finished download does no harm there
		}
	}
	if t.readers[reader] = kept; len(kept) == 0 {
		delete(t.readers, reader)
	}
}

// HoldsOnly reports whether no reader has the hash of another version of a path, or a download that goes on where this one ends.
func (t *Transfers) HoldsOnly(env, path string, file *bridge.File) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, all := range t.readers {
		for _, x := range all {
			if x.Path == path && x.Env == env && (x.Hashed != nil && *x.Hashed != *file || !x.admits(file, file.Size+1)) {
				return false
			}
		}
	}
	return true
}

// Blobs returns the files of a store that a download may yet read.
func (t *Transfers) Blobs(storeKey string) []store.ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	var blobs []store.ID
	add := func(file *bridge.File) {
		if blob, err := store.ParseID(file.Blob); err == nil && file.Store == storeKey {
			blobs = append(blobs, blob)
		}
	}
	for _, all := range t.readers {
		for _, x := range all {
			if x.Hashed != nil {
				add(x.Hashed)
			}
			for _, v := range x.Versions {
				if v.File != nil && !v.IsDone {
					add(v.File)
				}
			}
		}
	}
	return blobs
}

// Sweep forgets the downloads that nobody continues.
func (t *Transfers) Sweep(now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := 0
	for reader := range t.readers {
		t.forget(reader, func(x *transfer) bool { return now.Sub(x.At) >= transferTimeout })
		count += len(t.readers[reader])
	}
	return t.journal.Compact(count, func(yield func(string, *transfer) bool) {
		for _, all := range t.readers {
			for _, x := range all {
				if !yield(x.key(), x) {
					return
				}
			}
		}
	})
}
