package store

import "time"

// LastFetch is the result of the last attempt to fetch.
type LastFetch struct {
	LastSuccess time.Time `json:"last_success,omitzero"`
	Failed      bool      `json:"failed,omitempty"`
}

// LastFetch returns how the last attempt went, also under an earlier daemon.
func (s *Store) LastFetch() LastFetch {
	s.lastMu.Lock()
	defer s.lastMu.Unlock()
	return s.last
}

// RecordFetch notes how an attempt went.
func (s *Store) RecordFetch(succeeded bool) {
	s.lastMu.Lock()
	s.last.Failed = !succeeded
	if succeeded {
		s.last.LastSuccess = time.Now()
	}
	last := s.last
	s.lastMu.Unlock()
	if s.Current() != nil {
		_ = s.Dir.WriteJSON(s.Dir.lastFetch(), Disposable, last) // losing it costs one early fetch
	}
}
