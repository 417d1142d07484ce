package lease

import (
	"errors"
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
	// One reader has few downloads at once, but asks for many hashes that no download follows.
	maxActive, maxResting = 64, 8
)

// ErrAmbiguous is for a chunk that two downloads of different versions could be asking for.
var ErrAmbiguous = errors.New("two downloads of different versions of it have reached the same offset. Run the job again")

// Transfers keeps each download on the version that it began with. A request
// for a chunk names only a path and an offset, and even the smallest file takes
// two: the second finds its end, or else the tail of a longer version.
type Transfers struct {
	mu      sync.Mutex
	readers map[string]*[]transfer
	journal *store.Journal[[]transfer]
}

// Download names a file and who asks for it.
type Download struct {
	Reader string `json:"-"`
	Env    string `json:"env"`
	Path   string `json:"path"`
}

// transfer is one download's place in its file.
type transfer struct {
	Download
	File bridge.File `json:"file"`
	// Last is the offset that was served last, or -1 if only the hash was. Next is the one expected.
	Last int64     `json:"last"`
	Next int64     `json:"next"`
	At   time.Time `json:"at"`
}

func (t transfer) isActive() bool { return t.Last >= 0 && t.Last < t.File.Size }

func (t transfer) isOf(d Download) bool { return t.Env == d.Env && t.Path == d.Path }

// OpenTransfers picks up the downloads that an earlier daemon left in dir.
func OpenTransfers(dir store.Dir) *Transfers {
	t := &Transfers{}
	t.journal, t.readers = store.OpenJournal[[]transfer](dir, "transfers.jsonl")
	return t
}

// Close stops the recording.
func (t *Transfers) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.journal.Close()
}

// Hashed notes the file whose hash a reader was given, or nil for a miss. Its download gets that file.
func (t *Transfers) Hashed(d Download, file *bridge.File, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.of(d.Reader)
	all := slices.DeleteFunc(before, func(old transfer) bool { return old.isOf(d) && !old.isActive() })
	if file != nil {
		all = append(all, transfer{Download: d, File: *file, Last: -1, At: now})
	} else if len(all) == len(before) {
		return
	}
	t.save(d.Reader, all)
}

// Begin notes a download that Continue did not know.
func (t *Transfers) Begin(d Download, file bridge.File, offset, chunkSize int64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.save(d.Reader, append(t.of(d.Reader), transfer{d, file, offset, min(offset+chunkSize, file.Size), now}))
}

// Continue returns the file of the download that is at this offset, or nil if there is none.
func (t *Transfers) Continue(d Download, offset, chunkSize int64, now time.Time) (*bridge.File, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.of(d.Reader)
	// A request that timed out comes again. At offset 0 that is as good as a new download.
	matches := func(c transfer) bool {
		return c.isOf(d) && (c.Next == offset && c.Last < offset || c.Last == offset && offset > 0)
	}
	best := -1
	for i, candidate := range all {
		if matches(candidate) && (best < 0 || candidate.Last < offset || all[best].Last == offset) {
			best = i
		}
	}
	if best < 0 {
		return nil, nil
	}
	chosen := all[best]
	if slices.ContainsFunc(all, func(rival transfer) bool {
		return matches(rival) && rival.isActive() && rival.File.Blob != chosen.File.Blob && offset < max(rival.File.Size, chosen.File.Size)
	}) {
		t.save(d.Reader, slices.DeleteFunc(all, matches))
		return nil, ErrAmbiguous
	}
	chosen.Last, chosen.Next, chosen.At = offset, min(offset+chunkSize, chosen.File.Size), now
	t.save(d.Reader, append(slices.Delete(all, best, best+1), chosen))
	return &chosen.File, nil
}

func (t *Transfers) of(reader string) []transfer {
	if all := t.readers[reader]; all != nil {
		return *all
	}
	return nil
}

// save takes a reader's transfers from the least to the most recently used.
func (t *Transfers) save(reader string, all []transfer) {
	room := map[bool]int{true: maxActive, false: maxResting}
	for i, each := range slices.Backward(all) {
		if room[each.isActive()]--; room[each.isActive()] < 0 {
			all = slices.Delete(all, i, i+1)
		}
	}
	if t.readers[reader] = &all; len(all) == 0 {
		delete(t.readers, reader)
	}
	t.journal.Put(reader, t.readers[reader])
}

// Sweep forgets the downloads that nobody continues.
func (t *Transfers) Sweep(now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	isOver := func(each transfer) bool { return now.Sub(each.At) >= transferTimeout }
	for reader, all := range t.readers {
		if slices.ContainsFunc(*all, isOver) {
			t.save(reader, slices.DeleteFunc(*all, isOver))
		}
	}
	return t.journal.Compact(len(t.readers), maps.All(t.readers))
}
