package lease

import (
	"slices"
	"time"

	"gitsnap/bridge"
)

// returnPatience covers the way of a return, which a minion sends after it has stopped listing the job.
const returnPatience = 5 * time.Second

// Ended is a run whose lease is over.
type Ended struct {
	bridge.Run
	Minion string
	How    string
}

// The values of Ended.How.
const (
	Returned = "returned"
	// Gone means that no return was seen, and the minion says that the run is over.
	Gone = "gone"
	// Lost means that nobody can tell. If the run does go on, it now reads the newest commits.
	Lost = "lost"
)

// endings holds the runs that are over and not yet reported. Those of one minion stay in order.
type endings struct {
	ready []Ended
	gone  map[string]goneRun
}

// goneRun is a run whose return may still come.
type goneRun struct {
	lease *lease
	job   *job
	// published is the id of the job, unless it is salt-call's or the scheduler's, whose return has another.
	published string
	since     time.Time
}

func (e *endings) add(id string, l *lease, j *job, how string) {
	e.giveUp(id)
	if j == nil || j.Kind == run {
		e.ready = append(e.ready, Ended{l.describe(j), id, how})
	}
}

func (e *endings) awaitReturn(id string, m *minion, now time.Time) {
	e.giveUp(id)
	gone := goneRun{lease: m.Lease, job: m.likeliestJob(), since: now}
	if gone.job != nil && m.isOpen(gone.job.JID) {
		gone.published = gone.job.JID
	}
	e.gone[id] = gone
}

func (e *endings) giveUp(id string) {
	if gone, isAwaited := e.gone[id]; isAwaited {
		delete(e.gone, id)
		e.add(id, gone.lease, gone.job, Gone)
	}
}

// takeLateReturn reports whether a return is that of the minion's gone run. m may be nil.
func (e *endings) takeLateReturn(id string, j job, at time.Time, m *minion) bool {
	gone, isAwaited := e.gone[id]
	if !isAwaited {
		return false
	}
	isIts := j.JID == gone.published
	if gone.published == "" {
		isIts = j.Kind == run && !at.Before(gone.lease.Taken) && (m == nil || m.Lease == nil && !m.isOpen(j.JID))
	}
	if isIts {
		delete(e.gone, id)
		e.add(id, gone.lease, &j, Returned)
	}
	return isIts
}

func (m *minion) isOpen(jid string) bool {
	return slices.ContainsFunc(m.Jobs, func(open job) bool { return open.JID == jid })
}

// TakeEnded returns the runs that have ended since the last call. One that is Gone comes a few seconds late.
func (r *Runs) TakeEnded(now time.Time) []Ended {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, gone := range r.endings.gone {
		if now.Sub(gone.since) >= returnPatience {
			r.endings.giveUp(id)
		}
	}
	ended := r.endings.ready
	r.endings.ready = nil
	return ended
}
