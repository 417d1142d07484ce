package mirror

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/worker"
)

const never = time.Duration(math.MaxInt64)

// Mirror keeps a Repo up to date with one set of credentials.
type Mirror struct {
	*Repo
	source config.Source
	key    mirrorKey
	users  int // guarded by the registry's mutex
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}

	// warm is closed when readers need not wait any longer.
	warm     chan struct{}
	markWarm func()
	begin    sync.Once

	// wantsHistory sets the depth aside, for a pin that lies below it.
	wantsHistory atomic.Bool
	// setbacks is guarded by the Repo's turn.
	setbacks map[worker.Part]setback

	mu        sync.Mutex
	intervals map[*config.Remote]time.Duration
	// watchers have called Poll. For them a failed fetch is tried again, even with polling off.
	watchers map[*config.Remote]bool
	// next is the fetch that has been asked for and has not started.
	next    *Attempt
	cold    bool
	health  health
	retryAt time.Time
}

// Attempt is one fetch, or one pass of a Warden. Any number of callers can wait for it.
type Attempt struct {
	done chan struct{}
	ctx  context.Context
	err  error
	// isAsked tells an update from a poll.
	isAsked bool
}

// Wait returns nil once all that the attempt fetched is published, and at once for a nil Attempt.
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

func (a *Attempt) waitUntil(deadline time.Time) {
	if a == nil {
		return
	}
	select {
	case <-a.done:
	case <-a.ctx.Done():
	case <-time.After(time.Until(deadline)):
	}
}

func newMirror(registry *Registry, key mirrorKey, repo *Repo, source config.Source) *Mirror {
	m := &Mirror{
		Repo: repo, source: source, key: key,
		wake:      make(chan struct{}, 1),
		warm:      make(chan struct{}),
		intervals: map[*config.Remote]time.Duration{},
		watchers:  map[*config.Remote]bool{},
	}
	m.ctx, m.cancel = context.WithCancel(registry.ctx)
	m.markWarm = sync.OnceFunc(func() { close(m.warm) })
	return m
}

// Poll has the mirror fetched at least as often as the remote's interval says. If the
// remote needs LFS files that no fetch has looked for, it returns the attempt that will.
func (m *Mirror) Poll(remote *config.Remote) *Attempt {
	lacksLFS := m.lastFailure() == nil && m.hasUnsearchedCommits(remote)
	m.mu.Lock()
	defer m.mu.Unlock()
	if remote.Poll {
		m.intervals[remote] = remote.Interval
	}
	m.watchers[remote] = true
	m.begin.Do(func() {
		check := m.store.LastCheck()
		age := time.Since(check.LastSuccess)
		m.cold = m.health.attempts == 0 &&
			(check.Failed || age < 0 || age >= remote.Interval || m.needsAllAfresh())
		if m.cold {
			time.AfterFunc(m.registry.ColdWait, m.markWarm)
		} else {
			m.markWarm()
		}
		if !m.cold && !remote.Poll && m.health.attempts == 0 && m.next == nil {
			m.next = newAttempt(m.ctx) // a webhook may have come while no daemon ran
		}
	})
	nudge(m.wake)
	if !lacksLFS {
		return nil
	}
	m.next = cmp.Or(m.next, newAttempt(m.ctx))
	return m.next
}

func (m *Mirror) stopPolling(remote *config.Remote) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.intervals, remote)
	delete(m.watchers, remote)
}

// AwaitWarm is the only wait of a reader, and follows Poll or Update. It lasts while a
// remote that was never fetched, or is overdue, gets its first try. All
// readers share one deadline.
func (m *Mirror) AwaitWarm() {
	select {
	case <-m.warm:
	case <-m.ctx.Done():
	}
}

// IsCold reports whether AwaitWarm may still wait.
func (m *Mirror) IsCold() bool {
	select {
	case <-m.warm:
		return false
	default:
		return true
	}
}

// Update asks for a fetch that starts after this call, so that it sees every
// push made before it. A fetch in flight may have listed the refs too early.
func (m *Mirror) Update() *Attempt {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next == nil {
		m.next = newAttempt(m.ctx)
	}
	nudge(m.wake)
	return m.next
}

func newAttempt(ctx context.Context) *Attempt { return &Attempt{done: make(chan struct{}), ctx: ctx} }

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (m *Mirror) run() {
	for m.ctx.Err() == nil {
		attempt, wait := m.takeDue()
		if attempt == nil {
			select {
			case <-time.After(wait):
			case <-m.wake:
			case <-m.ctx.Done():
			}
			continue
		}
		began := time.Now()
		err := m.fetch(m.ctx, attempt.isAsked)
		if m.ctx.Err() != nil {
			return
		}
		if worker.IsCacheFull(err) {
			m.walkPause.Store(0)
		}
		m.registry.Observe(m, time.Since(began), err)
		m.store.RecordCheck(err == nil)
		attempt.err = m.record(worker.AsFailure(err))
		m.markWarm()
		close(attempt.done)
		m.registry.OnChange()
		m.wakeWardens()
		if err == nil {
			m.compact()
		}
	}
}

// takeDue returns the attempt to make now, or else how long to wait.
func (m *Mirror) takeDue() (*Attempt, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if attempt := m.next; attempt != nil {
		m.next, attempt.isAsked = nil, true
		return attempt, 0
	}
	var wait time.Duration
	switch {
	case m.health.failure == nil && (m.cold || m.store.IsDamaged()):
	case m.health.failure != nil && len(m.watchers) > 0:
		wait = time.Until(m.retryAt)
	case len(m.intervals) == 0:
		wait = never
	default:
		wait = m.interval() - time.Since(m.store.LastCheck().LastSuccess)
	}
	if wait > 0 {
		return nil, wait
	}
	return newAttempt(m.ctx), 0
}

// interval is the shortest that any config asks for.
func (m *Mirror) interval() time.Duration {
	if len(m.intervals) == 0 {
		return time.Minute
	}
	shortest := never
	for _, interval := range m.intervals {
		shortest = min(shortest, interval)
	}
	return shortest
}

// backoff is the pause after some failures in a row, with up to a fifth added as jitter.
func backoff(reason worker.Reason, failures int, interval time.Duration) time.Duration {
	pause, longest := min(interval, 2*time.Second), max(interval, time.Minute)
	if reason == worker.Rejected || reason == worker.TooLarge {
		pause, longest = 2*interval, max(interval, 15*time.Minute)
	}
	for ; failures > 1 && pause < longest; failures-- {
		pause *= 2
	}
	pause = min(pause, longest)
	return pause + rand.N(pause/5)
}
