package metrics

import (
	"sync"
	"time"
)

const (
	slowMaxAge  = time.Minute
	slowTimeout = time.Second
)

// slowValue is a figure that is too costly to take at each scrape, and may take longer than one.
type slowValue struct {
	measure func() int64

	mu    sync.Mutex
	value int64
	taken time.Time
	// done is set while a measurement runs.
	done chan struct{}
}

// get gives the last figure if a new one is not ready in time.
func (s *slowValue) get() (value int64, isKnown bool) {
	if done := s.refresh(); done != nil {
		select {
		case <-done:
		case <-time.After(slowTimeout):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, !s.taken.IsZero()
}

func (s *slowValue) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done == nil && time.Since(s.taken) > slowMaxAge {
		s.done = make(chan struct{})
		go func() {
			value := s.measure()
			s.mu.Lock()
			defer s.mu.Unlock()
			close(s.done)
			s.value, s.taken, s.done = value, time.Now(), nil
		}()
	}
	return s.done
}
