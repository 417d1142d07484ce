// Package store owns what must survive a crash: each remote's packs and its
// manifest, whose rename is the one moment at which a fetch becomes visible.
// It never looks inside a pack.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"gitsnap/internal/config"
)

// Store is one source's part of the cache. Only the daemon that holds the cache's lock may open it.
type Store struct {
	Dir Dir
	// Discarded says why an unreadable manifest was ignored, if one was.
	Discarded error

	ownsCache    func() bool
	current      atomic.Pointer[Manifest]
	damaged      atomic.Bool
	dependencies atomic.Pointer[Dependencies]

	mu           sync.Mutex // serialises manifest writes
	manifestFile Record[Manifest]
	// pending waits for the first manifest.
	pending []Kept

	lastMu sync.Mutex
	last   LastFetch
}

// Fetched is a verified fetch that is ready to publish.
type Fetched struct {
	URL, Head string
	Refs      map[string]Tip
	// Keep lists the published packs that Refs still needs.
	Keep []string
	// Staged is the synced new pack without its extension, or empty.
	Staged string
	// Shallow says that the packs lack older commits.
	Shallow bool
}

// Open reads a store without the network and clears away what a crash left.
// ownsCache turns false when the cache is deleted, after which dir may be another daemon's.
func Open(dir Dir, ownsCache func() bool) (*Store, error) {
	if err := checkFormat(string(dir), dir.manifest()); err != nil {
		return nil, err
	}
	store := &Store{
		Dir: dir, ownsCache: ownsCache,
		manifestFile: Record[Manifest]{dir: dir, path: dir.manifest(), durability: Durable, ownsCache: ownsCache},
	}
	manifest, err := store.manifestFile.readEither(func(m *Manifest) bool { return m.Format <= Format && len(m.Refs) > 0 })
	switch {
	case errors.Is(err, errDamagedRecord):
		store.Discarded = err
	case err != nil:
		return nil, fmt.Errorf("%w. Check that the cache belongs to the master's user", err)
	case manifest != nil:
		store.current.Store(manifest)
		_ = ReadJSON(dir.lastFetch(), &store.last) // without it the remote is just overdue
		_, err := os.Stat(dir.damaged())
		store.damaged.Store(err == nil)
	}
	_ = os.RemoveAll(dir.Temp())
	store.sweepPacks()
	store.loadDependencies()
	return store, nil
}

// Current returns the published manifest, or nil before the first fetch.
func (s *Store) Current() *Manifest { return s.current.Load() }

// Intact reports whether the packs of the current manifest are there.
func (s *Store) Intact() bool {
	manifest := s.Current()
	if manifest == nil {
		return true
	}
	var paths []string
	for _, name := range manifest.Packs {
		paths = append(paths, s.Dir.Pack(name)+PackExt, s.Dir.Pack(name)+IndexExt)
	}
	return !slices.ContainsFunc(paths, isMissing)
}

// Keep has the store keep last-good pointers for a config. It is recorded on
// disk, because another config may run the fetch that finds a ref gone.
func (s *Store) Keep(policy config.Policy, named []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.Current()
	if current == nil {
		s.pending = (&Manifest{Kept: s.pending}).keeping(policy, named).Kept
		return nil
	}
	next := current.keeping(policy, named)
	if next == current {
		return nil
	}
	err := s.manifestFile.Write(next)
	s.current.Store(next) // holds in memory even on a full disk
	return err
}

// Named returns the refs and commit ids that any config names, also before the first fetch.
func (s *Store) Named() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	policies := s.pending
	if current := s.Current(); current != nil {
		policies = current.Kept
	}
	for _, kept := range policies {
		names = append(names, kept.Named...)
	}
	return names
}

// KeepOnly undoes Keep for all but these policies and their named refs.
func (s *Store) KeepOnly(named map[config.Policy][]string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.Current()
	if current == nil {
		return nil
	}
	var policies []Kept
	for _, kept := range current.Kept {
		if names, isUsed := named[kept.Policy]; isUsed {
			kept.Named = slices.Compact(slices.Sorted(slices.Values(names)))
			policies = append(policies, kept)
		}
	}
	next := *current
	next.inherit(current, policies)
	return s.swap(&next)
}

// Publish makes a fetch visible. The pack is durable in its place before the
// manifest names it, so a kill at any instant leaves the old state or the new.
func (s *Store) Publish(fetched Fetched) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := &Manifest{
		Format: Format, URL: fetched.URL, Head: fetched.Head, Refs: fetched.Refs, Packs: slices.Clone(fetched.Keep), Shallow: fetched.Shallow,
	}
	if len(fetched.Keep) == 0 {
		defer func() {
			if err == nil && s.damaged.Swap(false) {
				_ = os.Remove(s.Dir.damaged()) // at worst, a later daemon fetches afresh once more
			}
		}()
	}
	if fetched.Staged != "" {
		name, err := s.install(fetched.Staged, Move)
		if err != nil {
			return err
		}
		next.Packs = append(next.Packs, name)
	}
	if current := s.Current(); current == nil {
		next.Kept, next.Born = s.pending, newBirth()
	} else if current.Head == next.Head && slices.Equal(current.Packs, next.Packs) && maps.Equal(current.Refs, next.Refs) {
		return nil
	} else {
		next.inherit(current, current.Kept)
		next.Born = current.Born
		if len(fetched.Keep) > 0 {
			next.Inherited = current.Inherited
		}
	}
	return s.swap(next)
}

// ReplacePacks puts a staged pack in the place of the published ones from an index on, and changes no ref.
func (s *Store) ReplacePacks(from int, staged string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, err := s.install(staged, Move)
	if err != nil {
		return err
	}
	next := *s.Current()
	next.Packs = append(slices.Clone(next.Packs[:from]), name)
	return s.swap(&next)
}

// swap removes the packs that next drops. A reader that misses one tries again with the new manifest.
func (s *Store) swap(next *Manifest) error {
	next.Format = Format
	if err := s.manifestFile.Write(next); err != nil {
		return err
	}
	s.current.Store(next)
	s.sweepPacks()
	return nil
}

func (s *Store) install(from string, place func(from, to string) error) (string, error) {
	// A name is never reused, so no worker can hold a stale file under it.
	name := strings.ToLower(rand.Text())
	for _, ext := range []string{IndexExt, PackExt} {
		if err := place(from+ext, s.Dir.Pack(name)+ext); err != nil {
			return "", err
		}
	}
	return name, syncDirs(s.Dir.Pack(""), string(s.Dir), filepath.Dir(string(s.Dir)))
}
