// Package events is the daemon's link to Salt's event bus, by way of the relay, a Python process
// that sits on the bus. It passes on what happens in both directions, and decides no commit.
package events

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/logs"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
	"gitsnap/internal/wake"
)

const (
	// watchTimeout is how long a call of the relay waits for work.
	watchTimeout = 500 * time.Millisecond
	// absenceTimeout covers the start of a relay, on a busy machine too.
	absenceTimeout = 20 * time.Second
	// maxEvents bounds those that wait for a relay.
	maxEvents = 100_000
)

// Relay is the daemon's side of it.
type Relay struct {
	// Changed is raised by what the relay has heard, and by anything that may be work for it.
	Changed wake.Signal

	ctx     context.Context
	timeout time.Duration
	runs    *runs.Runs
	log     *logs.Log

	remotes tracker[map[string]announced]
	updates tracker[map[string]string]
	modules tracker[[]string]
	// summaries, firedAt and fingerprints are guarded by those three in turn.
	summaries    map[*remotes.Remote]view.Summary
	firedAt      time.Time
	fingerprints map[string]string
	// synced is raised when the relay reports on the master's modules.
	synced wake.Signal

	mu    sync.Mutex
	heard time.Time
	// A barrier is sent through the bus, and once it is back, all earlier events are known.
	// Each is a time in nanoseconds, so that one from before a restart counts for nothing.
	wanted, sent, seen int64
	// isLagging is set from a barrier that took too long until one is back.
	isLagging bool
	events    []bridge.Event
	// syncedAt is when the relay last had no module left to sync, or else the syncFailure.
	syncedAt    time.Time
	syncFailure string
	// syncedReload is that of the config which they tell of.
	syncedReload string
}

// NewRelay takes the timeout of CatchUp, and the directory in which it remembers what it has told.
func NewRelay(ctx context.Context, timeout time.Duration, dir store.Dir, inFlight *runs.Runs, log *logs.Log) *Relay {
	return &Relay{
		ctx: ctx, timeout: timeout, runs: inFlight, log: log,
		remotes: tracker[map[string]announced]{dir: dir, file: "announced.json"},
		updates: tracker[map[string]string]{dir: dir, file: "updates.json"},
		modules: tracker[[]string]{dir: dir, file: "synced.json"},
	}
}

// Tend is to be called regularly, so that runs end even without a relay.
func (r *Relay) Tend() {
	r.mu.Lock()
	isAbsent := time.Since(r.heard) >= absenceTimeout
	r.mu.Unlock()
	if isAbsent {
		r.runs.CanAsk(false)
	}
	r.announceRuns()
}

// wantBarrier returns the one that is to be sent.
func (r *Relay) wantBarrier() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = max(r.wanted+1, time.Now().UnixNano())
	return r.wanted
}

// CatchUp reports whether the relay has told of every event that was on the bus before this call.
func (r *Relay) CatchUp() (isCaughtUp bool) {
	barrier := r.wantBarrier()
	r.Changed.Raise()
	r.Changed.Await(r.ctx, r.timeout, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		isCaughtUp = r.seen >= barrier
		return isCaughtUp || r.isLagging
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isLagging = r.seen < barrier
	return isCaughtUp
}

// Hear takes what the relay has seen on the bus.
func (r *Relay) Hear(revisions *revision.Builder, batch bridge.Batch) (bool, error) {
	r.runs.Configure(runs.MasterOf(revisions.Remotes.Config))
	defer r.Changed.Raise()
	for _, event := range batch.Heard {
		at := time.UnixMicro(int64(event.At * 1e6))
		switch event.Kind {
		case bridge.HeardPublished:
			r.runs.Published(event.Job, event.Minions, at)
		case bridge.HeardReturned:
			r.runs.Returned(event.Minion, event.Job, event.TurnedAway, at)
		case bridge.HeardRunning:
			r.runs.Answered(event.Minion, event.Job.JID, event.Running, time.Now())
		case bridge.HeardCompiled:
			r.runs.Compiled(event.Minion, at)
		case bridge.HeardRestarted:
			r.runs.Restarted(event.Minion, at)
		case bridge.HeardBarrier:
			r.runs.CaughtUp(time.Unix(0, event.Barrier))
			r.mu.Lock()
			r.seen, r.isLagging = max(r.seen, event.Barrier), false
			r.mu.Unlock()
		default:
			return false, fmt.Errorf("unknown kind of event %q", event.Kind)
		}
	}
	return true, nil
}

// Watch waits a moment for work, and hands out each piece once.
func (r *Relay) Watch(revisions *revision.Builder, args bridge.Watch) (work bridge.Work, err error) {
	r.runs.Configure(runs.MasterOf(revisions.Remotes.Config))
	r.runs.CanAsk(!args.CannotAsk)
	r.mu.Lock()
	if args.IsNew {
		r.sent = r.seen // its predecessor may have died with one
	}
	r.mu.Unlock()
	// A revision that has a name is kept for a while, which an idle master is spared.
	newest := func() string {
		if r.runs.IsEmpty() {
			return ""
		}
		return revisions.Newest().Name()
	}
	r.Changed.Await(r.ctx, watchTimeout, func() bool {
		r.announceRemotes(revisions)
		r.announceRuns()
		work.Ask = r.runs.Due(newest(), time.Now())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.heard = time.Now()
		if r.sent < r.wanted {
			work.Barrier, r.sent = r.wanted, r.wanted
		}
		work.Events, r.events = r.events, nil
		return work.Barrier != 0 || len(work.Events)+len(work.Ask) > 0
	})
	work.AutoSync = len(revisions.Remotes.Config.Fileserver.AutoSync) > 0
	if work.Barrier == 0 && r.runs.AwaitsEvents(newest()) {
		r.wantBarrier()
	}
	return work, nil
}
