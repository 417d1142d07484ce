package store

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"gitsnap/internal/config"
)

func newBirth() string { return "." + strings.ToLower(rand.Text()[:8]) }

// Lineage names the store for as long as it keeps each commit that is held in it. It starts with the key, and is empty before the first fetch.
func (s *Store) Lineage() string {
	if current := s.Current(); current != nil {
		return filepath.Base(string(s.Dir)) + current.Born
	}
	return ""
}

// Inherit adds the packs of a store of the same repository, and takes its refs too if they are newer. Links make that cost no space.
func (s *Store) Inherit(from *Store) error {
	from.mu.Lock()
	defer from.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	own, theirs := s.Current(), from.Current()
	if own == nil {
		own = &Manifest{Retained: s.pending, Born: newBirth()}
	}
	if own.Inherited == from.Lineage() {
		return nil
	}
	next, check := *own, from.LastCheck()
	isNewer := own.Refs == nil || check.LastSuccess.After(s.LastCheck().LastSuccess)
	if isNewer {
		next = *theirs
		for _, retained := range own.Retained {
			next = *next.retaining(retained.Policy, retained.Named)
		}
	}
	next.Born, next.Inherited, next.Shallow, next.Packs = own.Born, from.Lineage(), own.Shallow || theirs.Shallow, nil
	for _, pack := range theirs.Packs {
		name, err := s.install(from.Dir.Pack(pack), link)
		if err != nil {
			return err
		}
		next.Packs = append(next.Packs, name)
	}
	next.Packs = append(next.Packs, own.Packs...)
	if err := s.swap(&next); err != nil || !isNewer {
		return err
	}
	s.checkMu.Lock()
	defer s.checkMu.Unlock()
	s.check = check
	return s.Dir.WriteJSON(s.Dir.lastCheck(), Disposable, check)
}

func link(from, to string) error {
	return inDir(filepath.Dir(to), func() error { return os.Link(from, to) })
}

// TakeOver makes last good commits of the tips, by ref, that an entry served under another policy or from another store.
func (s *Store) TakeOver(policy config.Policy, tips map[string]Tip) error {
	return s.changeRetained(policy, func(kept *Retained) {
		lastGood := map[string]Tip{}
		maps.Copy(lastGood, kept.LastGood)
		for name, tip := range tips {
			if s.Current().needsLastGood(policy, kept.Named, name) {
				lastGood[name] = tip
			}
		}
		kept.LastGood = lastGood
	})
}
