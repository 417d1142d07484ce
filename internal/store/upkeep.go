package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Mend rewrites the manifest from memory where the disk differs, and says what it mended.
func (s *Store) Mend() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.manifestFile.Mend()
}

// Tidy is Mend, and also removes the packs of failed updates and the files of
// workers that were killed more than abandoned ago.
func (s *Store) Tidy(abandoned time.Duration) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A directory there is removed by the call that made it.
	entries, _ := os.ReadDir(s.Dir.Temp())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !entry.IsDir() && time.Since(info.ModTime()) > abandoned {
			_ = os.Remove(filepath.Join(s.Dir.Temp(), entry.Name()))
		}
	}
	mended, err := s.manifestFile.Mend()
	if err == nil { // or the manifest on disk might name other packs
		s.sweepPacks()
	}
	return mended, err
}

// sweepPacks is best effort: what it leaves is never read.
func (s *Store) sweepPacks() {
	files, _ := List(s.Dir.Pack(""))
	if !s.ownsCache() {
		return
	}
	for _, file := range files {
		if name, _, _ := strings.Cut(file, "."); !slices.Contains(s.Current().PackNames(), name) {
			_ = os.Remove(s.Dir.Pack(file))
		}
	}
}

// IsDamaged reports whether the packs are to be fetched afresh.
func (s *Store) IsDamaged() bool { return s.damaged.Load() }

// MarkDamaged holds across restarts, until a fetch replaces all packs. It reports whether that is new.
func (s *Store) MarkDamaged() bool {
	_ = os.WriteFile(s.Dir.damaged(), nil, 0o600) // without it, the damage is found again
	return !s.damaged.Swap(true)
}

// MarkUsed undoes MarkUnused.
func (d Dir) MarkUsed() { _ = os.Remove(d.unused()) }

// Expire makes the next MarkUnused find the time up.
func (d Dir) Expire() { _ = d.WriteJSON(d.unused(), Disposable, time.Time{}) } // on a full disk, its own time stands

// MarkUnused reports whether a store has now been unused for keep, counted from the first such call.
// So a master that was down for longer loses nothing before it has had the chance to use it.
// A store of a newer format is kept for good, and so is one with a lock of format 1.
func (d Dir) MarkUnused(keep time.Duration) (hasExpired bool) {
	if !isMissing(d.frozen()) {
		return false
	}
	var until time.Time
	if ReadJSON(d.unused(), &until) == nil {
		return time.Now().After(until) && checkFormat(string(d), d.manifest()) == nil
	}
	if checkFormat(string(d), d.manifest()) == nil {
		_ = d.WriteJSON(d.unused(), Disposable, time.Now().Add(keep)) // the next call tries again
	}
	return false
}
