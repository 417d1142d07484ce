package runs

import (
	"maps"
	"time"

	"gitsnap/internal/store"
)

// returnTimeout covers the way of a return, which a minion sends after it has stopped listing the job.
const returnTimeout = 5 * time.Second

// endings holds the runs that are over and not yet reported, by minion. They are recorded, or a kill would leave them out of the fleet's record.
type endings struct {
	minions map[string]*unreported
	journal *store.Journal[unreported]
}

type unreported struct {
	// Ready is in order.
	Ready []Ended `json:"ready,omitempty"`
	// Gone is a run whose return may still come, and Since when that is awaited.
	Gone  *candidate `json:"gone,omitempty"`
	Since time.Time  `json:"since,omitzero"`
}

func (u *unreported) add(id string, c *candidate, j *job, how string, at time.Time) {
	ended := c.asEnded(id, j)
	ended.How, ended.At = how, at
	u.Ready = append(u.Ready, ended)
}

func (u *unreported) giveUp(id string) {
	if u.Gone != nil {
		u.add(id, u.Gone, u.Gone.Job, Gone, u.Since)
		u.Gone = nil
	}
}

func (e *endings) change(id string, edit func(*unreported)) {
	if e.minions[id] == nil {
		e.minions[id] = &unreported{}
	}
	edit(e.minions[id])
	if u := e.minions[id]; u.Gone == nil && len(u.Ready) == 0 {
		delete(e.minions, id)
	}
	e.journal.Put(id, e.minions[id])
}

func (e *endings) add(id string, c *candidate, j *job, how string, at time.Time) {
	e.change(id, func(u *unreported) {
		u.giveUp(id)
		u.add(id, c, j, how, at)
	})
}

func (e *endings) awaitReturn(id string, c *candidate, now time.Time) {
	e.change(id, func(u *unreported) {
		u.giveUp(id)
		u.Gone, u.Since = c, now
	})
}

// takeLateReturn reports whether a return is that of the minion's gone run. m may be nil.
func (e *endings) takeLateReturn(id string, j *job, at time.Time, m *minion) bool {
	if e.minions[id] == nil || e.minions[id].Gone == nil {
		return false
	}
	gone := e.minions[id].Gone
	isIts := gone.isOf(j.JID)
	if !isIts && !gone.Job.isPublished() { // salt-call's return has another id than its job
		isIts = j.Kind == run && !at.Before(gone.Taken) && (m == nil || len(m.runs()) == 0 && m.indexOf(j.JID) < 0)
	}
	if isIts {
		e.change(id, func(u *unreported) {
			u.Gone = nil
			u.add(id, gone, j, Returned, at)
		})
	}
	return isIts
}

func (e *endings) compact() error { return e.journal.Compact(len(e.minions), maps.All(e.minions)) }

// ReportEnded gives report each run that has ended, and then forgets it. One that is Gone comes a few seconds late.
// Only one call may be in progress.
func (r *Runs) ReportEnded(now time.Time, report func(Ended)) {
	r.mu.Lock()
	ready := map[string][]Ended{}
	for id, u := range r.endings.minions {
		if now.Sub(u.Since) >= returnTimeout {
			u.giveUp(id)
		}
		if len(u.Ready) > 0 {
			ready[id] = u.Ready
		}
	}
	r.mu.Unlock()
	for id, runs := range ready {
		for _, ended := range runs {
			report(ended)
		}
		r.mu.Lock()
		r.endings.change(id, func(u *unreported) { u.Ready = u.Ready[len(runs):] })
		r.mu.Unlock()
	}
}
