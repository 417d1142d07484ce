package events

import (
	"path/filepath"
	"sync"

	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// tracker remembers what was last told of a revision. That is kept on disk, so that a restart neither repeats an event nor loses one.
type tracker[T any] struct {
	dir  store.Dir
	file string

	mu   sync.Mutex
	told T
	// of is the revision that told is up to date with.
	of *revision.Revision
}

// track has step bring told up to the newest revision, and say whether that is to be saved.
// earlier is that of the last step that succeeded, or nil.
func (t *tracker[T]) track(revisions *revision.Builder, step func(told *T, earlier, newest *revision.Revision) (hasChanged bool, err error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	path, newest := filepath.Join(string(t.dir), t.file), revisions.Newest()
	if t.of == nil {
		_ = store.ReadJSON(path, &t.told) // there is none at first
	}
	hasChanged, err := step(&t.told, t.of, newest)
	if err != nil {
		return err
	}
	t.of = newest
	if hasChanged {
		revisions.WarnUnrecorded(t.dir.WriteJSON(path, store.Disposable, t.told))
	}
	return nil
}
