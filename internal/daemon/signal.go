package daemon

import (
	"context"
	"sync"
	"time"
)

// signal wakes all who wait for some condition, so that they check it again.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func (s *signal) raised() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// await reports whether the condition came true in time.
func (s *signal) await(ctx context.Context, patience time.Duration, condition func() bool) bool {
	deadline := time.After(patience)
	for {
		raised := s.raised()
		if condition() {
			return true
		}
		select {
		case <-raised:
		case <-deadline:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// nudge wakes the one reader of a channel with a buffer of one.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
