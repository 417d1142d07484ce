package runs

import (
	"maps"
	"time"

	"gitsnap/bridge"
)

// returnTimeout covers the way of a return, which a minion sends after it has stopped listing the job.
const returnTimeout = 5 * time.Second

// Ended is a run that is over.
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
	// Lost means that nobody can tell.
	Lost = "lost"
)

// endings holds the runs that are over and not yet reported. Those of one minion stay in order.
type endings struct {
	ready []Ended
	gone  map[string]goneRun
}

// goneRun is a run whose return may still come.
type goneRun struct {
	candidate *candidate
	since     time.Time
}

func (e *endings) add(id string, c *candidate, j *job, how string) {
	e.giveUp(id)
	e.ready = append(e.ready, Ended{c.describe(j), id, how})
}

func (e *endings) awaitReturn(id string, c *candidate, now time.Time) {
	e.giveUp(id)
	e.gone[id] = goneRun{c, now}
}

func (e *endings) giveUp(id string) {
	if gone, isAwaited := e.gone[id]; isAwaited {
		delete(e.gone, id)
		e.add(id, gone.candidate, gone.candidate.Job, Gone)
	}
}

// takeLateReturn reports whether a return is that of the minion's gone run. m may be nil.
func (e *endings) takeLateReturn(id string, j *job, at time.Time, m *minion) bool {
	gone, isAwaited := e.gone[id]
	if !isAwaited {
		return false
	}
	isIts := gone.candidate.isOf(j.JID)
	if !isIts && !gone.candidate.Job.isPublished() { // salt-call's return has another id than its job
		isIts = j.Kind == run && !at.Before(gone.candidate.Taken) && (m == nil || len(m.runs()) == 0 && m.indexOf(j.JID) < 0)
	}
	if isIts {
		delete(e.gone, id)
		e.add(id, gone.candidate, j, Returned)
	}
	return isIts
}

// TakeEnded returns the runs that have ended since the last call. One that is Gone comes a few seconds late.
func (r *Runs) TakeEnded(now time.Time) []Ended {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, gone := range r.endings.gone {
		if now.Sub(gone.since) >= returnTimeout {
			r.endings.giveUp(id)
		}
	}
	ended := r.endings.ready
	r.endings.ready = nil
	return ended
}

// InFlight describes each minion's run.
func (r *Runs) InFlight() map[string]bridge.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	described := map[string]bridge.Run{}
	for id, m := range r.minions {
		if runs := m.runs(); len(runs) > 0 && !m.isLost() {
			described[id] = runs[0].describe(runs[0].Job)
		}
	}
	return described
}

func (c *candidate) describe(j *job) bridge.Run {
	described := bridge.Run{Started: c.Taken.UTC().Format(time.RFC3339), Commits: cloneCommits(c.Used)}
	if j != nil {
		described.JID, described.Fun = j.JID, j.Fun
	}
	return described
}

// Use records that a minion was served from a commit of a revision, under the keys of bridge.Commits.
func (r *Runs) Use(id, revision, half, remote, key, commit string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, changed := r.minions[id], false
	if m == nil {
		return
	}
	for _, c := range m.Candidates {
		if c.revision() == revision && c.Used[half][remote][key] == "" {
			if c.Used == nil {
				c.Used = bridge.Commits{}
			}
			changed = true
			addCommit(c.Used, half, remote, key, commit)
		}
	}
	if changed {
		r.journal.Put(id, m)
	}
}

func addCommit(commits bridge.Commits, half, remote, key, commit string) {
	if commits[half] == nil {
		commits[half] = map[string]map[string]string{}
	}
	if commits[half][remote] == nil {
		commits[half][remote] = map[string]string{}
	}
	commits[half][remote][key] = commit
}

func cloneCommits(commits bridge.Commits) bridge.Commits {
	clone := bridge.Commits{}
	for half, remotes := range commits {
		clone[half] = map[string]map[string]string{}
		for remote, keys := range remotes {
			clone[half][remote] = maps.Clone(keys)
		}
	}
	return clone
}
