package lease

import (
	"slices"
	"time"

	"gitsnap/bridge"
)

// Published notes a job that the master has sent to minions. Like all news, it may come twice.
func (r *Runs) Published(published bridge.Job, ids []string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind := kindOf(published)
	compiles := r.master.HidesStarts && slices.ContainsFunc(published.Funs, func(fun string) bool { return slices.Contains(compileFuns, fun) })
	for _, id := range ids {
		if compiles {
			r.expectCompile(id, at)
		}
		m := r.minions[id]
		switch {
		case kind == idle && m != nil && slices.Equal(published.Funs, []string{bridge.Question}):
			m.noteQuestion(published.JID, at)
			r.save(id)
		case kind >= syncer:
			r.open(id, newJob(published, at))
		case kind != idle && m != nil:
			r.noteSent(id, kind, at)
		}
	}
}

// expectCompile spares the minion a question, and its compile the wait for the answer.
func (r *Runs) expectCompile(id string, at time.Time) {
	m := r.minion(id)
	m.expected = appendBounded(m.expected, at, maxOpenJobs)
	r.save(id)
}

func (r *Runs) noteSent(id string, kind kind, at time.Time) {
	m := r.minions[id]
	if !r.canAsk {
		r.dropIfLost(id)
	}
	// The job will need to know whether a run is left over, and asking now saves it the wait.
	m.sent = latest(m.sent, at)
	if m.isLost() || kind == run && len(m.runs()) > 0 {
		r.doubted[id] = true
	}
}

func (r *Runs) open(id string, j *job) {
	m := r.minion(id)
	if m.indexOf(j.JID) >= 0 {
		return
	}
	r.noteSent(id, j.Kind, j.Published)
	j.StartsFirst = j.StartsFirst && !r.master.HidesStarts
	if j.Kind == run && r.master.HidesCompiles && !j.StartsFirst {
		m.Compiled = j.Published // state.single would give no other sign
	}
	m.Jobs = appendBounded(m.Jobs, j, maxOpenJobs)
	r.save(id)
}

func (m *minion) indexOf(jid string) int {
	return slices.IndexFunc(m.Jobs, func(j *job) bool { return j.JID == jid })
}

// Compiled notes a pillar compile that may not have come to the daemon.
func (r *Runs) Compiled(id string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropIfLost(id)
	m := r.minion(id)
	m.noteCompile(at)
	for _, l := range m.Leases {
		isWithin := !l.Taken.After(at) && (l.Read.IsZero() || l.Read.After(at))
		if l.Started && l.Compiled.IsZero() && isWithin {
			l.Compiled = at
		}
		l.AfterCompile = l.AfterCompile || l.Started && l.follows(at)
	}
	r.save(id)
}

// Returned ends the run of a job. Where another job's return may mean that a run is over, the minion is asked.
func (r *Runs) Returned(id string, returned bridge.Job, turnedAway bool, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, j := r.minions[id], newJob(returned, time.Time{})
	if j.Kind == idle || !turnedAway && r.endings.takeLateReturn(id, j, at, m) || m == nil {
		return
	}
	if i := m.indexOf(j.JID); i >= 0 {
		j = m.Jobs[i]
		m.Jobs = slices.Delete(m.Jobs, i, i+1)
	}
	m.disown(j, at)
	switch {
	case turnedAway:
		m.disown(j, time.Time{})
	case j.Kind == run:
		r.endRun(id, j, at)
	default:
		r.endOther(id, j, returned.Local, at)
	}
	r.save(id)
}

// disown is for a job that has made no request since some time after all.
func (m *minion) disown(j *job, since time.Time) {
	for _, l := range m.Leases {
		if !l.Taken.After(since) {
			continue
		}
		if l.isOf(j.JID) {
			l.Job = nil
		}
		if l.StartedBy != nil && l.StartedBy.JID == j.JID {
			l.StartedBy = nil
		}
	}
}

func (r *Runs) endRun(id string, j *job, at time.Time) {
	m := r.minions[id]
	runs, own := m.runs(), m.leaseOf(j.JID)
	if !j.isPublished() {
		// salt-call's return has another id than its job.
		own = slices.IndexFunc(m.Leases, func(l *lease) bool {
			return !l.Job.isPublished() && l.Taken.Before(at) && (slices.Contains(runs, l) || l.isUnsure())
		})
	}
	if own >= 0 {
		// Salt has let it run, so the earlier ones are over, unless it was told to run them side by side.
		first := own
		if !r.canAsk || m.isLost() {
			first = 0
		}
		ended := m.Leases[own]
		if ended.adopts() {
			m.Pillar = nil
		}
		r.endBefore(id, m.Leases[first:own])
		r.endings.add(id, ended, j, Returned)
		m.Leases = slices.Concat(m.Leases[:first], m.outlasting(m.Leases[own:], ended, at))
		m.Lost = time.Time{}
	}
	if len(m.runs()) > 0 {
		r.doubted[id] = true
	}
}

// outlasting returns what is left of some leases, when the run of the first has ended at a time.
func (m *minion) outlasting(leases []*lease, ended *lease, at time.Time) (left []*lease) {
	for _, l := range leases {
		switch {
		case l != ended && (l.Taken.After(at) || l.Job.isPublished()):
			left = append(left, l)
		case l.Fresh.After(at):
			left = append(left, l.bare())
		}
	}
	return left
}

// endBefore reports the run among some leases that has not returned, and forgets the jobs that they serve.
func (r *Runs) endBefore(id string, leases []*lease) {
	m, isReported := r.minions[id], r.minions[id].isLost()
	for _, l := range leases {
		if l.Job.isPublished() && !m.isLost() || !isReported && l.isRun(false) {
			r.endings.awaitReturn(id, l, m.answered)
			isReported = true
		}
		if l.Job.isPublished() {
			m.forget(l.Job)
		}
	}
}

// forget leaves no start since the last answer to a job, or to a sync, which may have been mistaken for it before it began.
func (m *minion) forget(gone *job) {
	m.Jobs = slices.DeleteFunc(m.Jobs, func(j *job) bool { return j.JID == gone.JID })
	for _, l := range m.Leases {
		if j := l.StartedBy; j != nil && l.Taken.After(m.answered) && (j.JID == gone.JID || j.Kind == syncer) {
			l.StartedBy = nil
		}
	}
}

// endOther drops the lease that was taken for a run if it is surely this job's.
func (r *Runs) endOther(id string, j *job, isLocal bool, at time.Time) {
	m := r.minions[id]
	runs := m.runs()
	for i, l := range slices.Backward(m.Leases) {
		isOnlyStart := l.Started && !m.Started.After(l.Taken) && l.Job == nil
		isPublishedSync := isOnlyStart && l.StartedBy != nil && l.StartedBy.JID == j.JID
		isLocalSync := isOnlyStart && j.Kind == syncer && !j.isPublished() && slices.Contains(runs, l)
		if l.Taken.Before(at) && (isPublishedSync || isLocalSync || isLocal && l.Unsure && l.Job == nil) {
			m.Leases[i] = l.bare()
			break
		}
	}
	if runs = m.runs(); len(runs) > 0 && (j.Kind == killer || !runs[0].Job.isPublished()) {
		r.doubted[id] = true
	}
}

// Restarted takes a minion that has started anew, or "" for the relay. Either may have lost jobs or returns.
func (r *Runs) Restarted(id string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.minions[id] != nil {
		r.restart(id)
	}
	if id == "" {
		for id, m := range r.minions {
			m.missEvents(at)
			r.restart(id)
		}
	}
}

func (r *Runs) restart(id string) {
	if m := r.minions[id]; m.mayRun() {
		r.doubted[id] = true
	} else {
		m.Jobs = nil
	}
	r.save(id)
}

// missEvents assumes the most of what was requested while no relay listened.
func (m *minion) missEvents(until time.Time) {
	m.sent = until
	for _, l := range m.Leases {
		l.AfterCompile = l.AfterCompile || l.Started
		l.Unsure = l.Unsure || !l.Started && len(m.runs()) == 0
	}
}
