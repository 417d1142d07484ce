package gc

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gitsnap/internal/store"
)

// removedSuffix marks the directory of a store that is being deleted.
const removedSuffix = ".removed"

// Retention says how long what nothing uses is kept.
type Retention struct {
	// Export covers the way of a pillar directory from the daemon to the shim's lock on it.
	Export time.Duration
	// Store is for a remote that no config names, and GuestStore for one that a minion chose.
	Store, GuestStore time.Duration
}

// Stores returns the keys of the stores in a directory.
func Stores(dir string) ([]string, error) {
	names, err := store.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, removedSuffix) }), err
}

// Retire moves a store that is not in use aside, once that has been so for long enough. It is quick.
func Retire(dir string, keep time.Duration) bool {
	return store.Dir(dir).MarkUnused(keep) && os.Rename(dir, dir+removedSuffix) == nil
}

// RemoveRetired deletes the stores in a directory that Retire has moved aside.
func RemoveRetired(dir string) error {
	names, err := store.List(dir)
	for _, name := range names {
		if strings.HasSuffix(name, removedSuffix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}
