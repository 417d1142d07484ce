package lease

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
)

// askPause keeps a stream of doubts about one minion from becoming a stream of jobs.
const askPause = 500 * time.Millisecond

// Published notes a job that the master has sent to minions.
func (r *Runs) Published(published bridge.Job, ids []string, at time.Time) {
	j := newJob(published, at)
	if j.Kind < syncer {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		m := r.minion(id)
		m.Jobs = append(m.Jobs[max(0, len(m.Jobs)+1-maxOpenJobs):], j)
		r.journal.Put(id, m)
		if m.Lease != nil {
			// The job will need to know whether that lease is left over, and asking now saves it the wait.
			r.doubted[id] = true
		}
	}
}

// Returned ends a lease if the job is surely the one that took it. If it only may be, the minion is asked.
func (r *Runs) Returned(id string, returned bridge.Job, turnedAway bool, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, j := r.minions[id], newJob(returned, time.Time{})
	if !turnedAway && r.endings.takeLateReturn(id, j, at, m) || m == nil {
		return
	}
	if i := slices.IndexFunc(m.Jobs, func(open job) bool { return open.JID == j.JID }); i >= 0 {
		j = m.Jobs[i]
		m.Jobs = slices.Delete(m.Jobs, i, i+1)
		defer r.journal.Put(id, m)
	}
	l := m.Lease
	if l == nil || turnedAway || j.Kind == idle || at.Before(l.Taken) {
		return
	}
	owner := m.owner()
	switch usedLease := !j.Began.After(l.Joined); {
	case j.Kind == run && j.Began.IsZero() && owner != nil:
		// Either this job read nothing, or the published one never arrived.
		l.Job, r.doubted[id] = &j, true
	case j.Kind == run && usedLease && owner != nil && l.Starts > 1:
		// A queued run has begun before this return arrived, or it is still waiting.
		r.endings.add(id, l, &j, Returned)
		l.Starts, l.Job, r.doubted[id] = 1, nil, true
	case j.Kind == run && usedLease, j.Kind == syncer && usedLease && owner == nil && l.Starts == 1:
		r.endings.add(id, l, &j, Returned)
		r.release(id)
	case owner == nil || j.Kind == killer || l.Starts == 0:
		r.doubted[id] = true
	}
}

// Answered takes the jobs that a minion was running when the job with this id asked.
func (r *Runs) Answered(id, jid string, running []bridge.Job, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, asked := r.minions[id], timeOf(jid)
	if m == nil || m.Lease == nil {
		return
	}
	if m.Lease.mute = false; asked.Before(m.Lease.Joined) {
		return
	}
	var holder, syncing *job
	hasNewRun := false
	for _, reported := range running {
		j, joined := newJob(reported, timeOf(reported.JID)), m.Lease.Joined
		if reported.Local {
			joined = m.Lease.MinionJoined
		}
		switch isNew := j.Began.After(joined); {
		case j.Kind == run && isNew:
			hasNewRun = true
		case j.Kind == run && (holder == nil || j.Began.Before(holder.Began)):
			holder = &j
		case j.Kind == syncer && !isNew:
			syncing = &j
		}
	}
	// A run does not settle for the older commits of a sync.
	if !hasNewRun {
		holder = cmp.Or(holder, syncing)
	}
	if holder == nil {
		r.endings.awaitReturn(id, m, now)
		r.abandon(id)
		return
	}
	m.Lease.Job, m.Lease.alive, m.Lease.confirmed = holder, now, asked
}

// Doubt has a minion asked whether its run goes on. settled reports whether it has answered or the lease is over.
func (r *Runs) Doubt(id string, now time.Time) (settled func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minions[id]
	if m == nil || m.Lease == nil {
		return func() bool { return true }
	}
	doubted := m.Lease
	if !m.Postponed.IsZero() {
		now = m.Postponed // the question is already on its way
	} else {
		r.doubted[id] = true
	}
	doubted.waited = now
	return func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return m.Lease != doubted || !doubted.confirmed.Before(now)
	}
}

// Mute spares a minion's next requests the wait for an answer that has not come.
func (r *Runs) Mute(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leaseOf(id); l != nil {
		l.mute = true
	}
}

// Restarted takes minions that have started anew, or none for the engine. Either may have lost jobs or returns.
func (r *Runs) Restarted(ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(ids) == 0 {
		ids = slices.Collect(maps.Keys(r.minions))
	}
	for _, id := range ids {
		if m := r.minions[id]; m != nil && m.Lease != nil {
			r.doubted[id] = true
		} else if m != nil {
			m.Jobs = nil
			r.journal.Put(id, m)
		}
	}
}

// Due returns the minions to ask now: those in doubt and, in batches, those that have
// been silent for a sixth of timeout or busy for all of it, since other jobs can be what keeps a lease busy.
func (r *Runs) Due(now time.Time, timeout time.Duration) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !now.Before(r.nextRoutine) {
		r.nextRoutine = now.Add(timeout / 12)
		for id, m := range r.minions {
			if l := m.Lease; l != nil && now.Sub(l.asked) >= timeout/6 &&
				(now.Sub(l.alive) >= timeout/6 || now.Sub(l.Taken) >= timeout && now.Sub(l.confirmed) >= timeout) {
				r.doubted[id] = true
			}
		}
	}
	var due []string
	for id := range r.doubted {
		if l := r.leaseOf(id); l == nil {
			delete(r.doubted, id)
		} else if now.Sub(l.asked) >= askPause {
			l.asked = now
			due = append(due, id)
			delete(r.doubted, id)
		}
	}
	slices.Sort(due)
	return due
}

// Sweep ends the leases that have had no sign of life for timeout, and forgets
// what no request can need. It returns the generations that are still held.
func (r *Runs) Sweep(now time.Time, timeout time.Duration) (held map[string]bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held = map[string]bool{}
	for id, m := range r.minions {
		if m.Lease != nil && now.Sub(m.Lease.alive) >= timeout {
			r.lose(id)
		}
		if m.Lease != nil {
			held[m.Lease.Generation] = true
			continue
		}
		// A job that was published to a minion that is down never returns.
		m.Jobs = slices.DeleteFunc(m.Jobs, func(j job) bool { return now.Sub(j.Began) >= timeout })
		if m.Pillar != nil && now.Sub(m.Pillar.At) < adoptWithin {
			held[m.Pillar.Generation] = true
		} else if len(m.Jobs) == 0 && now.Sub(m.Postponed) >= adoptWithin {
			delete(r.minions, id)
			r.journal.Put(id, nil)
		}
	}
	err = r.journal.Compact(len(r.minions), maps.All(r.minions))
	if len(held) > 0 {
		r.journal.Touch(now)
	}
	return held, err
}

// Drop ends a minion's lease, because its generation cannot be served.
func (r *Runs) Drop(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leaseOf(id) != nil {
		r.lose(id)
	}
}

func (r *Runs) lose(id string) {
	m := r.minions[id]
	r.endings.add(id, m.Lease, m.likeliestJob(), Lost)
	r.abandon(id)
}

// abandon ends a lease whose job has not returned.
func (r *Runs) abandon(id string) {
	m := r.minions[id]
	m.Jobs = slices.DeleteFunc(m.Jobs, func(open job) bool { return !open.Began.After(m.Lease.Joined) })
	r.release(id)
}

func (r *Runs) release(id string) {
	r.minions[id].Lease = nil
	r.journal.Put(id, r.minions[id])
}
