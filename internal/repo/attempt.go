package repo

import (
	"context"
	"time"
)

// Attempt is one fetch, or one round of checks. Any number of callers can wait for it.
type Attempt struct {
	done chan struct{}
	ctx  context.Context
	err  error
}

// NewAttempt returns one that nobody waits for once ctx has ended.
func NewAttempt(ctx context.Context) *Attempt { return &Attempt{done: make(chan struct{}), ctx: ctx} }

// Finish is called once.
func (a *Attempt) Finish(err error) {
	a.err = err
	close(a.done)
}

// Wait returns nil once all that the attempt has brought is published, and at once for a nil Attempt.
func (a *Attempt) Wait() error {
	if a == nil {
		return nil
	}
	select {
	case <-a.done:
		return a.err
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
}

// WaitUntil is Wait for a caller who goes on whatever the result.
func (a *Attempt) WaitUntil(deadline time.Time) {
	if a == nil {
		return
	}
	select {
	case <-a.done:
	case <-a.ctx.Done():
	case <-time.After(time.Until(deadline)):
	}
}
