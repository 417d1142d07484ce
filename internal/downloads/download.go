package downloads

import (
	"fmt"
	"slices"
	"time"

	"gitsnap/bridge"
)

// Key names a file and who asks for it.
type Key struct {
	Reader string `json:"reader"`
	Env    string `json:"env"`
	Path   string `json:"path"`
	// IsShared says that several jobs may be behind the Reader, as they are behind a minion's id.
	IsShared bool `json:"shared,omitempty"`
}

func (key Key) inJournal() string { return fmt.Sprintf("%q%q%q", key.Reader, key.Env, key.Path) }

// download is what one reader is doing with one path.
type download struct {
	Key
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

func (d *download) isOpen() bool {
	return slices.ContainsFunc(d.Versions, func(v *version) bool { return v.File != nil && !v.IsDone })
}

func (d *download) indexOf(file *bridge.File) int {
	return slices.IndexFunc(d.Versions, func(v *version) bool { return v.is(file) })
}

// hasRoomFor is false only for ErrClash.
func (d *download) hasRoomFor(file *bridge.File, chunkSize int64) bool {
	i := d.indexOf(file)
	return i >= 0 && !d.Versions[i].IsDone || newVersion(file, chunkSize, d.Versions) != nil
}

// without also makes room for another version.
func (d *download) without(file *bridge.File) (kept []*version) {
	finished := 0
	for _, v := range slices.Backward(d.Versions) {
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

// summary changes with all that a successor must not miss.
func (d *download) summary() (s struct {
	hashed, last *bridge.File
	taken        bool
	flags        [3]int
}) {
	s.hashed, s.taken = d.Hashed, d.Taken
	for _, v := range d.Versions {
		s.last = v.File
		for i, flag := range []bool{v.IsSent, v.IsDone, v.IsShared} {
			if flag {
				s.flags[i]++
			}
		}
	}
	return s
}
