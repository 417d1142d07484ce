package store

import (
	"cmp"
	"errors"
	"maps"
	"reflect"

	"gitsnap/internal/config"
)

// Dependencies is what a store remembers of its submodules and LFS files. Losing it costs only fetches.
type Dependencies struct {
	Format int `json:"format"`
	// Files gives the blob that holds the content of each LFS pointer. The packs may have dropped it.
	Files map[string]ID `json:"files,omitempty"`
	// Submodules gives the commits that were last fetched from each URL, the newest first.
	Submodules map[string][]ID `json:"submodules,omitempty"`
	// Named holds the tips of the commit ids that a config names, whose dependencies are to be kept.
	Named map[string]Tip `json:"named,omitempty"`
	// Pointers gives the content of each pointer's blob, for commits that keep their pointers. What keeps one keeps the other.
	Pointers map[ID]ID `json:"pointers,omitempty"`
	// Searched has those commits that are held. It is true for as long as FirstPack is the store's.
	Searched  map[ID]Searched `json:"searched,omitempty"`
	FirstPack string          `json:"first_pack,omitempty"`
}

// Searched is how a commit stands with its LFS files.
type Searched struct {
	// Lacking says that one of them may yet arrive.
	Lacking bool `json:"lacking,omitempty"`
	// Fault is the cause and the fix for the first that cannot be had.
	Fault string `json:"problem,omitempty"`
}

// Clone returns a copy that may be changed.
func (d *Dependencies) Clone() *Dependencies {
	return &Dependencies{Format, cloneMap(d.Files), cloneMap(d.Submodules), cloneMap(d.Named), cloneMap(d.Pointers), cloneMap(d.Searched), d.FirstPack}
}

// cloneMap never returns nil.
func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	cloned := make(map[K]V, len(m))
	maps.Copy(cloned, m)
	return cloned
}

// DropFiles takes the keys of LFS files that the packs no longer have.
func (d *Dependencies) DropFiles(keys []string) {
	isDropped := map[ID]bool{}
	for _, key := range keys {
		isDropped[d.Files[key]] = true
		delete(d.Files, key)
	}
	maps.DeleteFunc(d.Pointers, func(_, content ID) bool { return isDropped[content] })
}

// SearchedIn returns Searched, unless the packs have been replaced since and may have lost files.
func (d *Dependencies) SearchedIn(packs []string) map[ID]Searched {
	if len(packs) > 0 && packs[0] == d.FirstPack {
		return d.Searched
	}
	return nil
}

// Dependencies returns a value that is never changed, only replaced.
func (s *Store) Dependencies() *Dependencies { return s.dependencies.Load() }

// SetDependencies holds in memory even if the write fails.
func (s *Store) SetDependencies(next *Dependencies) error {
	if reflect.DeepEqual(next, s.Dependencies()) {
		return nil
	}
	s.dependencies.Store(next)
	if err := s.dependenciesFile().Write(next); !errors.Is(err, errCacheLost) {
		return err
	}
	return nil
}

func (s *Store) loadDependencies() {
	found, _ := s.dependenciesFile().readEither(func(*Dependencies) bool { return true }) // a damaged one counts as empty
	s.dependencies.Store(cmp.Or(found, &Dependencies{}).Clone())
}

func (s *Store) dependenciesFile() *Record[Dependencies] {
	return &Record[Dependencies]{dir: s.Dir, path: s.Dir.join("parts.json"), durability: Disposable, ownsCache: s.ownsCache}
}

// NamedTips returns Named for the commit ids that a config still names.
func (s *Store) NamedTips() map[string]Tip {
	known, tips := s.Dependencies().Named, map[string]Tip{}
	for _, prefix := range config.CommitPrefixes(s.Named()) {
		if tip, isKnown := known[prefix]; isKnown {
			tips[prefix] = tip
		}
	}
	return tips
}
