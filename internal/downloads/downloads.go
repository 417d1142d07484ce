// Package downloads keeps each download of a file on the version that it began with. A request
// for a chunk names only a path and an offset, and even the smallest file takes two: the second
// finds its end, or else the tail of a longer version. It reads no file and no clock.
package downloads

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
	// timeout outlasts a minion's three tries at one request.
	timeout       = 5 * time.Minute
	timePrecision = time.Second
	// One reader has few downloads at once, but asks for many hashes that no download follows.
	maxOpen, maxResting = 64, 8
	// maxFinished is how many versions of one path are remembered for a repeated request for their end.
	maxFinished = 2
)

// ErrClash is for a file that ends just where a chunk of an unfinished download of another version does.
var ErrClash = errors.New("its size happens to be an offset at which the minion's unfinished download of another version may go on. " +
	"Run the job again in five minutes, or change the file's size")

// Downloads holds what every reader is downloading, across restarts of the daemon.
type Downloads struct {
	mu sync.Mutex
	// readers holds each one's downloads, from the least to the most recently used.
	readers map[string][]*download
	journal *store.Journal[download]
	// unrecorded holds the readers that have changed during Repeated, and is nil outside that.
	unrecorded map[string]bool
}

// Open picks up the downloads that an earlier daemon left in dir.
func Open(dir store.Dir) *Downloads {
	journal, recorded := store.OpenJournal[download](dir, "transfers.jsonl")
	all := &Downloads{journal: journal, readers: map[string][]*download{}}
	for _, d := range slices.SortedFunc(maps.Values(recorded), func(a, b *download) int { return a.At.Compare(b.At) }) {
		d.recorded, d.wasOpen = d.At, true
		all.readers[d.Reader] = append(all.readers[d.Reader], d)
	}
	return all
}

// Close stops the recording.
func (all *Downloads) Close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.journal.Close()
}

func (all *Downloads) find(key Key) *download {
	for _, d := range slices.Backward(all.readers[key.Reader]) {
		if d.Key == key {
			return d
		}
	}
	return nil
}

func (all *Downloads) change(key Key, now time.Time, edit func(*download)) {
	d := all.find(key)
	if d == nil {
		d = &download{Key: key}
	}
	d.Versions = slices.DeleteFunc(d.Versions, func(v *version) bool { return now.Sub(v.At) >= timeout })
	before := d.summary()
	edit(d)
	if d.summary() != before {
		d.recorded = time.Time{}
	}
	isThis := func(other *download) bool { return other == d }
	d.At = now
	if d.Hashed == nil && len(d.Versions) == 0 {
		all.forget(key.Reader, isThis)
		return
	}
	all.readers[key.Reader] = append(slices.DeleteFunc(all.readers[key.Reader], isThis), d)
	if all.unrecorded != nil {
		all.unrecorded[key.Reader] = true
	} else {
		all.record(d)
	}

	open, foreign, resting := -maxOpen, -maxOpen, -maxResting
	excessOf := func(d *download) *int {
		switch {
		case d.isOpen():
			return &open
		case d.indexOf(nil) >= 0:
			return &foreign
		}
		return &resting
	}
	for _, other := range all.readers[key.Reader] {
		*excessOf(other)++
	}
	all.forget(key.Reader, func(other *download) bool {
		*excessOf(other)--
		return *excessOf(other) >= 0
	})
}

// record lets the journal's times lag a little, which spares most chunks of a large file a write.
func (all *Downloads) record(d *download) {
	if d.At.Sub(d.recorded) >= timePrecision {
		d.recorded, d.wasOpen = d.At, d.Hashed != nil || d.isOpen() || d.indexOf(nil) >= 0
		all.journal.Put(d.inJournal(), d)
	}
}

// forget asks about a reader's downloads from the least recently used on.
func (all *Downloads) forget(reader string, isOver func(*download) bool) {
	kept := all.readers[reader][:0]
	for _, d := range all.readers[reader] {
		if !isOver(d) {
			kept = append(kept, d)
		} else if d.wasOpen {
			all.journal.Put(d.inJournal(), nil) // a finished download does no harm there
		}
	}
	all.readers[reader] = kept
	if len(kept) == 0 {
		delete(all.readers, reader)
	}
}

// HoldsOnly reports whether no reader but the exempt has the hash of another version of a path, or a download that goes on where this one ends.
func (all *Downloads) HoldsOnly(env, path string, file *bridge.File, exempt map[string]bool) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ofReader := range all.readers {
		for _, d := range ofReader {
			if d.Path == path && d.Env == env && !exempt[d.Reader] && (d.Hashed != nil && *d.Hashed != *file || !d.hasRoomFor(file, file.Size+1)) {
				return false
			}
		}
	}
	return true
}

// Blobs returns the files of a store that a download may yet read.
func (all *Downloads) Blobs(storeKey string) []store.ID {
	all.mu.Lock()
	defer all.mu.Unlock()
	var blobs []store.ID
	add := func(file *bridge.File) {
		if blob, err := store.ParseID(file.Blob); err == nil && file.Store == storeKey {
			blobs = append(blobs, blob)
		}
	}
	for _, ofReader := range all.readers {
		for _, d := range ofReader {
			if d.Hashed != nil {
				add(d.Hashed)
			}
			for _, v := range d.Versions {
				if v.File != nil && !v.IsDone {
					add(v.File)
				}
			}
		}
	}
	return blobs
}

// Sweep forgets the downloads that nobody continues.
func (all *Downloads) Sweep(now time.Time) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	count := 0
	for reader := range all.readers {
		all.forget(reader, func(d *download) bool { return now.Sub(d.At) >= timeout })
		count += len(all.readers[reader])
	}
	return all.journal.Compact(count, func(yield func(string, *download) bool) {
		for _, ofReader := range all.readers {
			for _, d := range ofReader {
				if !yield(d.inJournal(), d) {
					return
				}
			}
		}
	})
}
