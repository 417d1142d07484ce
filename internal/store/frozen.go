package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// Frozen is a manifest that is kept while later ones are published.
type Frozen struct {
	Since    time.Time `json:"since"`
	Manifest *Manifest `json:"manifest"`
}

// Frozen returns what Freeze kept, or nil.
func (s *Store) Frozen() *Frozen { return s.frozen.Load() }

// Freeze keeps the current manifest until Thaw, across restarts. It reports whether that is news.
func (s *Store) Freeze() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frozen := &Frozen{Since: time.Now().UTC().Truncate(time.Second), Manifest: s.Current()}
	if s.Frozen() != nil || frozen.Manifest == nil {
		return false, nil
	}
	if err := s.Dir.WriteJSON(s.Dir.frozen(), Durable, frozen); err != nil {
		return false, err
	}
	s.frozen.Store(frozen)
	return true, nil
}

// Thaw reports whether anything was frozen.
func (s *Store) Thaw() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Frozen() == nil {
		return false, nil
	}
	if err := os.Remove(s.Dir.frozen()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	s.frozen.Store(nil)
	return true, syncDirs(string(s.Dir))
}

// readFrozen fails on a damaged file, since going on would deploy what somebody held back.
func (s *Store) readFrozen() error {
	var frozen Frozen
	switch err := ReadJSON(s.Dir.frozen(), &frozen); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || frozen.Manifest == nil:
		return fmt.Errorf("cannot read the commits that fileserver.lock holds. Delete %s to serve the newest", s.Dir.frozen())
	}
	s.frozen.Store(&frozen)
	return nil
}
