// Package wake lets goroutines wait for a condition without polling it.
package wake

import (
	"context"
	"sync"
	"time"
)

// Signal wakes all who wait for some condition, so that they check it again.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Raise never waits.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func (s *Signal) raised() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Await reports whether the condition came true in time.
func (s *Signal) Await(ctx context.Context, timeout time.Duration, condition func() bool) bool {
	deadline := time.After(timeout)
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

// Each calls work now and after each Raise, until ctx ends. Those that come during a call share the next.
func (s *Signal) Each(ctx context.Context, work func()) {
	for ctx.Err() == nil {
		raised := s.raised()
		work()
		select {
		case <-raised:
		case <-ctx.Done():
		}
	}
}
