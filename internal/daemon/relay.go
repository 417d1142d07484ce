package daemon

import (
	"fmt"
	"sync"
	"time"

	"gitsnap/bridge"
)

const (
	// watchPatience is how long a call of the relay waits for work.
	watchPatience = 500 * time.Millisecond
	// relayPatience covers the start of a relay, on a busy machine too.
	relayPatience = 20 * time.Second
	// maxEvents bounds those that wait for a relay.
	maxEvents = 100_000
)

// relayLink is the daemon's side of the relay, which is its eyes and voice on Salt's event bus.
type relayLink struct {
	mu    sync.Mutex
	heard time.Time
	// Marks are times in nanoseconds, so that one from before a restart counts for nothing.
	wanted, sent, seen int64
	// isLagging is set from a mark that took too long until one is back.
	isLagging bool
	events    []bridge.Event
}

func (r *relayLink) isAttached() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.heard) < relayPatience
}

// wantMark returns the mark that is to be sent.
func (r *relayLink) wantMark() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = max(r.wanted+1, time.Now().UnixNano())
	return r.wanted
}

// catchUp reports whether the relay has told of every event that was on the bus before this call.
func (d *daemon) catchUp() (isCaughtUp bool) {
	r, mark := &d.relay, d.relay.wantMark()
	d.changed.raise()
	d.changed.await(d.ctx, d.RelayWait, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		isCaughtUp = r.seen >= mark
		return isCaughtUp || r.isLagging
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isLagging = r.seen < mark
	return isCaughtUp
}

func (s *session) news(batch bridge.Batch) (bool, error) {
	d, runs := s.daemon, s.daemon.holds.runs
	runs.Configure(s.master())
	defer d.changed.raise()
	for _, news := range batch.News {
		at := time.UnixMicro(int64(news.At * 1e6))
		switch news.Kind {
		case bridge.NewsPublished:
			runs.Published(news.Job, news.Minions, at)
		case bridge.NewsReturned:
			runs.Returned(news.Minion, news.Job, news.TurnedAway, at)
		case bridge.NewsRunning:
			runs.Answered(news.Minion, news.Job.JID, news.Running, time.Now())
		case bridge.NewsCompiled:
			runs.Compiled(news.Minion, at)
		case bridge.NewsRestarted:
			runs.Restarted(news.Minion, at)
		case bridge.NewsMark:
			runs.CaughtUp(time.Unix(0, news.Mark))
			d.relay.mu.Lock()
			d.relay.seen, d.relay.isLagging = max(d.relay.seen, news.Mark), false
			d.relay.mu.Unlock()
		default:
			return false, fmt.Errorf("unknown kind of news %q", news.Kind)
		}
	}
	return true, nil
}

// watch hands out each piece of work once.
func (s *session) watch(args bridge.Watch) (work bridge.Work, err error) {
	d, r, runs := s.daemon, &s.daemon.relay, s.daemon.holds.runs
	runs.Configure(s.master())
	runs.CanAsk(!args.CannotAsk)
	r.mu.Lock()
	if args.IsNew {
		r.sent = r.seen // its predecessor may have died with one
	}
	r.mu.Unlock()
	// A generation that has a name is kept for a while, which an idle master is spared.
	newest := func() string {
		if runs.IsEmpty() {
			return ""
		}
		return s.nameOf(s.current())
	}
	d.changed.await(d.ctx, watchPatience, func() bool {
		s.announceRemotes()
		d.announceRuns()
		work.Ask = runs.Due(newest(), time.Now())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.heard = time.Now()
		if r.sent < r.wanted {
			work.Mark, r.sent = r.wanted, r.wanted
		}
		work.Events, r.events = r.events, nil
		return work.Mark != 0 || len(work.Events)+len(work.Ask) > 0
	})
	if work.Mark == 0 && runs.AwaitsEvents(newest()) {
		r.wantMark()
	}
	return work, nil
}
