package daemon

import (
	"fmt"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/downloads"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
	"gitsnap/internal/tickets"
)

const sweepInterval = time.Second

// holds is all that keeps a minion on older commits.
type holds struct {
	runs      *runs.Runs
	transfers *downloads.Downloads
	tickets   *tickets.Log
	shelf     *revision.Kept
	// needless follows a wait that changed nothing, and unanswered one that ran out.
	needless, unanswered rest
}

func openHolds(dir store.Dir) *holds {
	h := &holds{runs: runs.Open(dir, runs.Master{Timeout: config.DefaultHoldTimeout}), transfers: downloads.Open(dir), shelf: revision.OpenKept(dir, time.Now())}
	h.tickets = tickets.Open(dir, h.runs, h.transfers)
	return h
}

func (h *holds) close() {
	h.tickets.Revoke()
	h.runs.Close()
	h.transfers.Close()
}

func (d *daemon) sweepHolds() {
	if !d.relay.isAttached() {
		d.holds.runs.CanAsk(false)
	}
	now, ticketed := time.Now(), d.holds.tickets.Revisions()
	d.holds.tickets.Replay()
	d.holds.tickets.Settle()
	held, err := d.holds.runs.Sweep(now)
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
			"Check the free space and the owner of cachedir", d.stateDir, store.RootCause(err)))
	}
}
