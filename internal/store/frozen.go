package store

import (
	"errors"
	"fmt"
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
	if err := s.frozenFile.Write(frozen); err != nil {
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
	if err := s.frozenFile.Write(nil); err != nil {
		return false, err
	}
	s.frozen.Store(nil)
	return true, nil
}

// readFrozen fails if both copies are damaged, since going on would deploy what somebody held back.
func (s *Store) readFrozen() error {
	frozen, err := s.frozenFile.Read(func(frozen *Frozen) bool { return frozen.Manifest != nil })
	if errors.Is(err, errDamagedRecord) {
		return fmt.Errorf("cannot read the commits that fileserver.lock holds. Delete %s to serve the newest", s.Dir.frozen())
	}
	s.frozen.Store(frozen)
	return err
}
