package daemon

import (
	"fmt"
	"sync"
	"time"

	"gitsnap/bridge"
)

const (
	// watchPatience is how long a call of the engine waits for work.
	watchPatience = 500 * time.Millisecond
	// engineTimeout is above the 10 s that Salt may take to start a dead engine again.
	engineTimeout = 15 * time.Second
	markPatience  = 5 * time.Second
)

// engineLink is the daemon's side of the Salt engine, which is its eyes and voice on the event bus.
type engineLink struct {
	mu sync.Mutex
	// heard starts as the daemon's own start, so that leases last until the engine is back.
	heard    time.Time
	attached bool
	// wasAttached says that an earlier daemon left leases, so its engine worked.
	wasAttached bool
	timeout     time.Duration
	// Marks are times in nanoseconds, so that one from before a restart counts for nothing.
	wanted, sent, seen int64
	// lagging is set from a mark that took too long until one is back.
	lagging bool
	events  []bridge.Event
}

func (e *engineLink) isRunning() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.attached || e.wasAttached {
		// One that has worked may only be stalled or restarting, and every run in flight depends on it.
		return time.Since(e.heard) < max(engineTimeout, e.timeout)
	}
	return time.Since(e.heard) < engineTimeout
}

// isAttached is isRunning without the benefit of the doubt.
func (e *engineLink) isAttached() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.attached && time.Since(e.heard) < engineTimeout
}

// holdTimeout is zero without an engine, which ends every lease.
func (e *engineLink) holdTimeout() time.Duration {
	if !e.isRunning() {
		return 0
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.timeout
}

// catchUp returns once the engine has reported every event that was on the bus before this call.
func (d *daemon) catchUp() {
	e := &d.engine
	e.mu.Lock()
	e.wanted = max(e.wanted+1, time.Now().UnixNano())
	mark, lagging := e.wanted, e.lagging
	e.mu.Unlock()
	d.changed.raise()
	if lagging {
		return
	}
	if !d.changed.await(d.ctx, markPatience, func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.seen >= mark
	}) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.lagging {
			d.log.Warn(fmt.Sprintf("the engine is over %v behind Salt's event bus. Until it catches up, "+
				"a job that follows a state run may be served that run's commits", markPatience))
		}
		e.lagging = true
	}
}

func (s *session) news(news bridge.News) (bool, error) {
	d, at := s.daemon, time.UnixMicro(int64(news.At*1e6))
	runs := d.holds.runs
	switch news.Kind {
	case bridge.NewsPublished:
		runs.Published(news.Job, news.Minions, at)
	case bridge.NewsReturned:
		for _, id := range news.Minions {
			runs.Returned(id, news.Job, news.TurnedAway, at)
		}
	case bridge.NewsRunning:
		for _, id := range news.Minions {
			runs.Answered(id, news.Job.JID, news.Running, time.Now())
		}
	case bridge.NewsRestarted:
		runs.Restarted(news.Minions)
	case bridge.NewsMark:
		d.engine.mu.Lock()
		d.engine.seen, d.engine.lagging = max(d.engine.seen, news.Mark), false
		d.engine.mu.Unlock()
	default:
		return false, fmt.Errorf("unknown kind of news %q", news.Kind)
	}
	d.changed.raise()
	return true, nil
}

// watch hands out each piece of work once.
func (s *session) watch() bridge.Work {
	d, e := s.daemon, &s.daemon.engine
	var work bridge.Work
	d.changed.await(d.ctx, watchPatience, func() bool {
		s.announceRemotes()
		d.announceRuns()
		work.Ask = d.holds.runs.Due(time.Now(), s.config.HoldTimeout)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.heard, e.attached, e.timeout = time.Now(), true, s.config.HoldTimeout
		if e.sent < e.wanted {
			work.Mark, e.sent = e.wanted, e.wanted
		}
		work.Events, e.events = e.events, nil
		return work.Mark != 0 || len(work.Events)+len(work.Ask) > 0
	})
	return work
}
