package daemon

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/lease"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

const (
	sweepInterval = time.Second
	// A minion's answer comes through the master's workers, and may be queued behind the very
	// request that waits for it. So the requests before the deciding one wait briefly, each
	// letting the queue through when it returns, and few wait at once.
	briefPatience, finalPatience = time.Second, 5 * time.Second
	maxWaiting                   = 2
)

// holds is all that keeps a minion on older commits.
type holds struct {
	runs      *lease.Runs
	transfers *lease.Transfers
	tickets   *lease.Tickets
	shelf     *lease.Shelf
	// waiting counts the requests that wait for a minion's answer.
	waiting atomic.Int32
}

func openHolds(dir store.Dir) *holds {
	runs, transfers := lease.OpenRuns(dir), lease.OpenTransfers(dir)
	return &holds{runs: runs, transfers: transfers, tickets: lease.OpenTickets(dir, runs, transfers), shelf: lease.OpenShelf(dir, time.Now())}
}

func (h *holds) close() {
	h.tickets.Revoke()
	h.runs.Close()
	h.transfers.Close()
}

func (d *daemon) sweepHolds() {
	now, timeout, ticketed := time.Now(), d.engine.holdTimeout(), d.holds.tickets.Generations()
	d.holds.tickets.Replay()
	d.holds.tickets.Settle()
	held, err := d.holds.runs.Sweep(now, timeout)
	for _, name := range ticketed {
		held[name] = true
	}
	d.warnUnrecorded(err)
	d.warnUnrecorded(d.holds.transfers.Sweep(now))
	d.holds.shelf.Sweep(held, now)
	d.announceRuns()
}

func (d *daemon) warnUnrecorded(err error) {
	if err != nil {
		d.warnOnce(fmt.Sprintf("cannot write to %s (%v), so runs in flight would lose their commits if the daemon restarted. "+
			"Check the free space and the owner of cachedir", d.stateDir, rootCause(err)))
	}
}

// rootCause drops the name of a temporary file, which would make each warning a new one.
func rootCause(err error) error {
	if errno, found := errors.AsType[syscall.Errno](err); found {
		return errno
	}
	return err
}

// generationFor returns the generation that a request is served from. differs
// reports whether two generations answer it differently. pending is set while
// the caller's run may yet move to the newest.
func (s *session) generationFor(caller bridge.Caller, differs func(held, newest *generation) bool) (g *generation, pending bool, err error) {
	if !s.leasesFor(caller) {
		return s.current(), false, nil
	}
	// A lease takes every remote, whichever this request needs.
	s.awaitWarm(everyRemote)
	d := s.daemon
	if prospect := d.holds.runs.Peek(caller, time.Now()); prospect.Generation != "" {
		newest := s.current()
		held := s.named(prospect.Generation)
		// Whoever saw the run return may already be waiting for the next job's answer.
		if prospect.MayBeNewJob || held == nil || held != newest && differs(held, newest) {
			d.catchUp()
		}
		if held != newest && d.holds.runs.Peek(caller, time.Now()).OnlyMinionKnows {
			// A list of environments can be given for both outcomes.
			canWait := held != nil && (caller.Step == bridge.StepStart || caller.Step == bridge.StepEnvs)
			if isSettled := d.askMinion(caller, canWait); !isSettled && canWait {
				return held, true, nil
			}
		}
	}
	name, isFinal := d.holds.runs.Serve(caller, s.nameOf(s.current()), time.Now())
	if g = s.named(name); g == nil {
		d.holds.runs.Drop(caller.Minion)
		return nil, false, fmt.Errorf("the commits that the run on %q began with are lost from the cache. Run the job again", caller.Minion)
	}
	return g, !isFinal, nil
}

// leasesFor is false without an engine, since nothing would end a lease.
func (s *session) leasesFor(caller bridge.Caller) bool {
	if caller.Minion == "" || !s.config.Engine {
		return false
	}
	if !s.daemon.engine.isRunning() {
		s.daemon.warnOnce("engines names gitsnap, but the engine is not running, so a push can land in the middle of a state run. " +
			"Look for its error in the master's log")
		return false
	}
	return true
}

// askMinion reports whether it learnt if the caller's last run is over. If not, and the decision can wait, it is postponed.
func (d *daemon) askMinion(caller bridge.Caller, canWait bool) bool {
	runs, asked, patience := d.holds.runs, time.Now(), finalPatience
	settled := runs.Doubt(caller.Minion, asked)
	d.changed.raise()
	if canWait {
		patience = briefPatience
	}
	defer d.holds.waiting.Add(-1)
	if d.holds.waiting.Add(1) > maxWaiting {
		patience = 0
	}
	switch {
	case d.changed.await(d.ctx, patience, settled):
		return true
	case canWait:
		runs.Postpone(caller, asked)
	default:
		runs.Mute(caller.Minion)
		d.log.Warn(fmt.Sprintf("minion %q has not said in time whether its last state run is over. "+
			"If it is, this job is served that run's commits and not the newest", caller.Minion))
	}
	return false
}

func (s *session) noteUse(caller bridge.Caller, half, key string, layer view.Layer) {
	if caller.Minion != "" && s.config.Engine {
		s.daemon.holds.runs.Use(caller.Minion, half, layer.Remote().Label, key, layer.Commit().String())
	}
}
