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
	// transferTimeout outlasts a minion's three tries at one request, and stallTimeout the first of them.
	transferTimeout = 5 * time.Minute
	stallTimeout    = 70 * time.Second
	timePrecision   = time.Second
	// One reader has few downloads at once, but asks for many hashes that no download follows.
	maxOpen, maxResting = 64, 8
)

// ErrBusy is for a download whose chunks could not be told from those of another version.
var ErrBusy = errors.New("the minion has an unfinished download of another version of it. Run the job again in a minute or two")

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
}

func (d Download) key() string { return fmt.Sprintf("%q%q%q", d.Reader, d.Env, d.Path) }

// transfer is what one reader is doing with one path.
type transfer struct {
	Download
	// Hashed is the file whose hash it was given. It is Taken by a first chunk, but
	// kept until a later one shows that the answer arrived and will not be asked for again.
	Hashed *bridge.File `json:"hashed,omitempty"`
	Taken  bool         `json:"taken,omitempty"`
	// File is what its downloads get, and Open how many have not found the end.
	File *bridge.File `json:"file,omitempty"`
	Open int          `json:"open,omitempty"`
	// Served is the time of the last chunk, and At that of the last request.
	Served time.Time `json:"served,omitzero"`
	At     time.Time `json:"at"`

	// recorded is what the journal has of it.
	recorded *transfer
}

// isRecorded lets the journal's times lag a little, which spares most requests a write.
func (x *transfer) isRecorded() bool {
	r := x.recorded
	return r != nil && isSame(r.Hashed, x.Hashed) && isSame(r.File, x.File) &&
		r.Taken == x.Taken && r.Open == x.Open && x.At.Sub(r.At) < timePrecision
}

func isSame(a, b *bridge.File) bool { return a == b || a != nil && b != nil && *a == *b }

// OpenTransfers picks up the downloads that an earlier daemon left in dir.
func OpenTransfers(dir store.Dir) *Transfers {
	journal, recorded := store.OpenJournal[transfer](dir, "transfers.jsonl")
	t := &Transfers{journal: journal, readers: map[string][]*transfer{}}
	for _, x := range slices.SortedFunc(maps.Values(recorded), func(a, b *transfer) int { return a.At.Compare(b.At) }) {
		x.recorded = new(*x)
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

// Hashed notes the file whose hash a reader was given, or nil for a miss.
func (t *Transfers) Hashed(d Download, file *bridge.File, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hashed(d, file, now)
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

// Begin notes a download's first chunk, with nil if it is no file of git's.
// A reader that is shared by several jobs downloads one version at a time.
func (t *Transfers) Begin(d Download, file *bridge.File, isShared bool, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begin(d, file, isShared, now)
}

// BeginAgain is Begin for a request that may have been counted already. It takes the place of an open
// download only if that had a single chunk: its last request is then answered as the end, or refused.
func (t *Transfers) BeginAgain(d Download, file *bridge.File, chunkSize int64, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	x := t.find(d)
	return t.begin(d, file, x != nil && x.File != nil && x.File.Size >= chunkSize, now)
}

func (t *Transfers) begin(d Download, file *bridge.File, isShared bool, now time.Time) (err error) {
	t.change(d, now, func(x *transfer) {
		isLive := isShared && x.Open > 0 && now.Sub(x.Served) < stallTimeout
		if isLive && (file == nil || file.Blob != x.File.Blob) {
			x.Hashed, err = nil, ErrBusy
			return
		}
		x.Taken = x.Hashed != nil
		if !isLive {
			x.Open = 0
		}
		if x.File, x.Served = file, now; file != nil && file.Size > 0 {
			x.Open++
		}
	})
	return err
}

// Continue returns the file that a later chunk is of, or nil if no download can be at this offset.
func (t *Transfers) Continue(d Download, offset, chunkSize int64, now time.Time) *bridge.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.proceed(d, offset, chunkSize, now)
}

func (t *Transfers) proceed(d Download, offset, chunkSize int64, now time.Time) (file *bridge.File) {
	t.change(d, now, func(x *transfer) {
		if x.Taken {
			x.Hashed, x.Taken = nil, false
		}
		switch {
		case x.File == nil:
		case offset == x.File.Size:
			// This may repeat a request that timed out.
			file, x.Open = x.File, max(0, x.Open-1)
		case x.Open > 0 && offset < x.File.Size && offset%chunkSize == 0:
			file, x.Served = x.File, now
		}
	})
	return file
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
	edit(x)
	isX := func(other *transfer) bool { return other == x }
	if x.At = now; x.Hashed == nil && x.File == nil {
		t.forget(d.Reader, isX)
		return
	}
	t.readers[d.Reader] = append(slices.DeleteFunc(t.readers[d.Reader], isX), x)
	if t.unrecorded != nil {
		t.unrecorded[d.Reader] = true
	} else {
		t.record(x)
	}

	open, resting := -maxOpen, -maxResting
	excessOf := func(x *transfer) *int {
		if x.Open > 0 {
			return &open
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

func (t *Transfers) record(x *transfer) {
	if !x.isRecorded() {
		x.recorded = nil
		x.recorded = new(*x)
		t.journal.Put(x.key(), x)
	}
}

// forget asks about a reader's transfers from the least recently used on.
func (t *Transfers) forget(reader string, isOver func(*transfer) bool) {
	kept := t.readers[reader][:0]
	for _, x := range t.readers[reader] {
		if !isOver(x) {
			kept = append(kept, x)
		} else if r := x.recorded; r != nil && (r.Hashed != nil || r.Open > 0) {
			t.journal.Put(x.key(), nil) // a finished download does no harm there
		}
	}
	if t.readers[reader] = kept; len(kept) == 0 {
		delete(t.readers, reader)
	}
}

// HoldsOnly reports whether no reader may yet be sent another version of a path.
func (t *Transfers) HoldsOnly(env, path string, file *bridge.File) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, all := range t.readers {
		for _, x := range all {
			if x.Path == path && x.Env == env && (x.Hashed != nil && *x.Hashed != *file || x.Open > 0 && *x.File != *file) {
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
			if x.Open > 0 {
				add(x.File)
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
