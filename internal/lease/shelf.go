package lease

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
)

// shelfLife is how long a generation that no lease holds is kept. It covers one pillar compile.
const shelfLife = time.Minute

// pinsKey stands among the keys of stores in a generation's file.
const pinsKey = "pins"

// Generation is all that decides what is served at one instant.
type Generation struct {
	// Manifests is keyed by store. One that was never fetched has nil.
	Manifests map[string]*store.Manifest
	Decided
}

// Decided is the part of a generation that operators have decided.
type Decided struct {
	Pins    *pin.Set    `json:"pins"`
	Instead pin.Instead `json:"instead,omitempty"`
}

// Shelf keeps generations under names that follow from their content, also on
// disk. A manifest that several of them share is written once.
type Shelf struct {
	dir store.Dir

	mu   sync.Mutex
	kept map[string]*shelved
	// latest saves hashing a manifest that has not changed, by the store's key.
	latest map[string]namedManifest
}

type shelved struct {
	generation Generation
	// names holds the name of each manifest.
	names map[string]string
	used  time.Time
}

type namedManifest struct {
	manifest *store.Manifest
	name     string
}

// OpenShelf picks up the generations that an earlier daemon left in dir.
func OpenShelf(dir store.Dir, now time.Time) *Shelf {
	s := &Shelf{dir: dir, kept: map[string]*shelved{}, latest: map[string]namedManifest{}}
	manifests := map[string]*store.Manifest{"": nil}
	for _, name := range s.list("manifests") {
		if manifest := new(store.Manifest); store.ReadJSON(s.path("manifests", name), manifest) == nil && NameOf(manifest) == name {
			manifests[name] = manifest
		}
	}
	for _, name := range s.list("generations") {
		item := &shelved{generation: Generation{Manifests: map[string]*store.Manifest{}}, used: now}
		isWhole := store.ReadJSON(s.path("generations", name), &item.names) == nil && NameOf(item.names) == name
		for key, part := range item.names {
			if pins := &item.generation.Decided; key == pinsKey {
				isWhole = isWhole && store.ReadJSON(s.path(pinsKey, part), pins) == nil && NameOf(*pins) == part
				continue
			}
			manifest, isThere := manifests[part]
			item.generation.Manifests[key], isWhole = manifest, isWhole && isThere
		}
		if isWhole {
			s.kept[name] = item
		}
	}
	s.removeUnused()
	return s
}

// NameOf returns a name that follows from a value's content.
func NameOf(value any) string {
	encoded, _ := json.Marshal(value) // maps, strings and numbers cannot fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

func (s *Shelf) path(kind, name string) string { return filepath.Join(string(s.dir), kind, name) }

func (s *Shelf) list(kind string) []string {
	names, _ := store.List(s.path(kind, "")) // a lease whose generation is not found is refused
	return names
}

// Keep returns a generation's name. After an error, it is kept in memory only.
func (s *Shelf) Keep(generation Generation, now time.Time) (name string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := make(map[string]string, len(generation.Manifests))
	for key, manifest := range generation.Manifests {
		if manifest != nil && s.latest[key].manifest != manifest {
			s.latest[key] = namedManifest{manifest, NameOf(manifest)}
		}
		if names[key] = ""; manifest != nil {
			names[key] = s.latest[key].name
		}
	}
	if generation.Pins != nil {
		names[pinsKey] = NameOf(generation.Decided)
	}
	name = NameOf(names)
	if s.kept[name] == nil {
		if generation.Pins != nil {
			err = s.dir.WriteJSON(s.path(pinsKey, names[pinsKey]), store.Disposable, generation.Decided)
		}
		for key, manifest := range generation.Manifests {
			if _, missing := os.Stat(s.path("manifests", names[key])); manifest != nil && missing != nil {
				err = errors.Join(err, s.dir.WriteJSON(s.path("manifests", names[key]), store.Disposable, manifest))
			}
		}
		err = errors.Join(err, s.dir.WriteJSON(s.path("generations", name), store.Disposable, names))
	}
	s.kept[name] = &shelved{generation, names, now}
	return name, err
}

// Get returns nil for a name that is not kept.
func (s *Shelf) Get(name string, now time.Time) *Generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := s.kept[name]
	if item == nil {
		return nil
	}
	item.used = now
	return &item.generation
}

// Names lists the generations that are kept.
func (s *Shelf) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.kept))
}

// Manifests returns what the generations have of a store, their pins included.
func (s *Shelf) Manifests(key, lineage string) []*store.Manifest {
	s.mu.Lock()
	defer s.mu.Unlock()
	manifests := map[*store.Manifest]bool{}
	for _, item := range s.kept {
		if manifest := item.generation.Manifests[key]; manifest != nil {
			manifests[manifest] = true
		}
		if tips := item.generation.Pins.Tips(lineage); tips != nil {
			manifests[store.Holding(tips)] = true
		}
	}
	return slices.Collect(maps.Keys(manifests))
}

// Sweep removes the generations that are neither held nor lately used.
func (s *Shelf) Sweep(held map[string]bool, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.kept)
	for name, item := range s.kept {
		if !held[name] && now.Sub(item.used) >= shelfLife {
			delete(s.kept, name)
		}
	}
	if len(s.kept) < count {
		s.removeUnused()
	}
}

func (s *Shelf) removeUnused() {
	used := map[string]bool{}
	for name, item := range s.kept {
		used[name] = true
		for _, manifestName := range item.names {
			used[manifestName] = true
		}
	}
	maps.DeleteFunc(s.latest, func(_ string, latest namedManifest) bool { return !used[latest.name] })
	for _, kind := range []string{"generations", "manifests", pinsKey} {
		for _, name := range s.list(kind) {
			if !used[name] {
				_ = os.Remove(s.path(kind, name))
			}
		}
	}
}
