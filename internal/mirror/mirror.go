package mirror

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/composer"
	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/repo"
)

const never = time.Duration(math.MaxInt64)

// Mirror keeps a store up to date with one set of credentials.
type Mirror struct {
	*openStore
	Composer *composer.Composer
	registry *Registry
	source   config.Source
	key      mirrorKey
	users    int // guarded by the registry's mutex
	ctx      context.Context
	cancel   context.CancelFunc
	wake     chan struct{}

	// warm is closed when readers need not wait any longer.
	warm     chan struct{}
	markWarm func()
	begin    sync.Once

	// wantsHistory sets the depth aside, for a pin that lies below it.
	wantsHistory atomic.Bool

	mu        sync.Mutex
	intervals map[*config.Remote]time.Duration
	// watchers have called Poll. For them a failed fetch is tried again, even with polling off.
	watchers map[*config.Remote]bool
	// next is the fetch that has been asked for and has not started.
	next *repo.Attempt
	cold bool
	// isDue calls for a poll ahead of the interval.
	isDue   bool
	health  health
	retryAt time.Time
}

func newMirror(registry *Registry, key mirrorKey, s *openStore, source config.Source) *Mirror {
	m := &Mirror{
		openStore: s, registry: registry, source: source, key: key,
		wake:      make(chan struct{}, 1),
		warm:      make(chan struct{}),
		intervals: map[*config.Remote]time.Duration{},
		watchers:  map[*config.Remote]bool{},
	}
	m.ctx, m.cancel = context.WithCancel(s.Ctx)
	m.markWarm = sync.OnceFunc(func() { close(m.warm) })
	m.Composer = composer.New(m.ctx, composer.Options{
		Repo: s.Repo, Collector: s.collector, Source: source,
		Interval: func() time.Duration {
			m.mu.Lock()
			defer m.mu.Unlock()
			return m.interval()
		},
		OnChange: func() { registry.running.Go(m.changed) },
		OnPauseEnd: func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.isDue = len(m.watchers) > 0
			m.nudge()
		},
	})
	return m
}

// Poll has the mirror fetched at least as often as the remote's interval says. If the
// remote needs LFS files that no fetch has looked for, it returns the attempt that will.
func (m *Mirror) Poll(remote *config.Remote) *repo.Attempt {
	lacksLFS := m.LastFault() == nil && m.Composer.HasUnsearchedCommits(remote)
	m.mu.Lock()
	defer m.mu.Unlock()
	if remote.Poll {
		m.intervals[remote] = remote.Interval
	}
	m.watchers[remote] = true
	m.begin.Do(func() {
		last := m.Store.LastFetch()
		age := time.Since(last.LastSuccess)
		m.cold = m.health.attempts == 0 &&
			(last.Failed || age < 0 || age >= remote.Interval || m.needsAllAfresh())
		if m.cold {
			time.AfterFunc(m.ColdWait, m.markWarm)
		} else {
			m.markWarm()
		}
		if !m.cold && !remote.Poll && m.health.attempts == 0 && m.next == nil {
			m.next = repo.NewAttempt(m.ctx) // a webhook may have come while no daemon ran
		}
	})
	m.nudge()
	if !lacksLFS {
		return nil
	}
	m.next = cmp.Or(m.next, repo.NewAttempt(m.ctx))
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

// Update asks for a fetch that starts after this call, so that it sees every push made
// before it. A fetch in flight may have listed the refs too early. It ends any pause.
func (m *Mirror) Update() *repo.Attempt {
	m.Composer.EndPauses()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ask()
}

// Notify is Update for a webhook, for which nobody waits. It leaves alone a server that has asked for a pause.
func (m *Mirror) Notify() {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A watcher has the remote fetched when the pause ends.
	if !m.isPaused() || len(m.watchers) == 0 {
		m.ask()
	}
}

func (m *Mirror) isPaused() bool {
	return m.health.fault != nil && m.health.fault.Pause > 0 && time.Now().Before(m.retryAt)
}

func (m *Mirror) ask() *repo.Attempt {
	if m.next == nil {
		m.next = repo.NewAttempt(m.ctx)
	}
	m.nudge()
	return m.next
}

func (m *Mirror) nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *Mirror) run() {
	for m.ctx.Err() == nil {
		attempt, isAsked, wait := m.takeDue()
		if attempt == nil {
			select {
			case <-time.After(wait):
			case <-m.wake:
			case <-m.ctx.Done():
			}
			continue
		}
		began := time.Now()
		err := m.fetch(isAsked)
		if m.ctx.Err() != nil {
			return
		}
		if fault.Is(err, fault.CannotWrite) {
			m.collector.CollectSoon()
		}
		m.registry.OnFetch(m, time.Since(began), err)
		m.Store.RecordFetch(err == nil)
		reported := m.record(fault.Of(err))
		m.markWarm()
		attempt.Finish(reported)
		m.changed()
		if err == nil {
			m.compact()
		}
	}
}

// takeDue returns the attempt to make now, or else how long to wait. isAsked tells an update from a poll.
func (m *Mirror) takeDue() (attempt *repo.Attempt, isAsked bool, wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isDue := m.isDue
	m.isDue = false // a fetch starts now, or the retry of a failed one will
	if m.next != nil {
		attempt, m.next = m.next, nil
		return attempt, true, 0
	}
	switch {
	case m.health.fault == nil && (m.cold || isDue || m.Store.IsDamaged()):
	case m.health.fault != nil && len(m.watchers) > 0:
		wait = time.Until(m.retryAt)
	case len(m.intervals) == 0:
		wait = never
	default:
		wait = m.interval() - time.Since(m.Store.LastFetch().LastSuccess)
	}
	if wait > 0 {
		return nil, false, wait
	}
	return repo.NewAttempt(m.ctx), false, 0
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
