package runs

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// CaughtUp says that every event before at is known, so a candidate that is no run by now never becomes one.
func (r *Runs) CaughtUp(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.minions {
		if m.prune(at, at) {
			r.journal.Put(id, m)
		}
	}
}

// prune drops the candidates that are no runs and were last used before since, unless more of their beginning may follow.
func (m *minion) prune(since, now time.Time) (changed bool) {
	runs, count := m.runs(), len(m.Candidates)
	m.Candidates = slices.DeleteFunc(m.Candidates, func(c *candidate) bool {
		isBeginning := c.Started && c.Read.IsZero() && now.Sub(c.Fresh) < adoptWithin
		return c.Fresh.Before(since) && !isBeginning && !c.isUnsure() && !c.mayBeLocal(m) && !slices.Contains(runs, c)
	})
	return len(m.Candidates) < count
}

// mayBeLocal is true of a start within a run, which the minion's next answer may show to be a run of its own.
func (c *candidate) mayBeLocal(m *minion) bool {
	return c.Started && c.StartedBy == nil && c.Taken.After(m.Answered)
}

// AwaitsEvents reports whether CaughtUp would let go of something that bars tickets.
func (r *Runs) AwaitsEvents(newest string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.minions {
		if len(m.runs()) == 0 && slices.ContainsFunc(m.Candidates, func(c *candidate) bool {
			return c.Revision != newest && (!c.Started || c.StartedBy != nil && !c.Read.IsZero()) && !c.isUnsure()
		}) {
			return true
		}
	}
	return false
}

// HoldsOnly reports whether every minion would be served this revision, except the silent ones that it returns.
func (r *Runs) HoldsOnly(revision string) (exempt []string, holds bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.unheardSteps(), func(step Choice) bool { return step.Revision != revision }) {
		return nil, false
	}
	for id, m := range r.minions {
		differs := !m.holdsOnly(revision)
		if differs && (!m.isSilent || len(exempt) == maxExempt) {
			return nil, false
		} else if differs {
			exempt = append(exempt, id)
		}
	}
	return exempt, true
}

func (m *minion) holdsOnly(revision string) bool {
	runs := m.runs()
	hasFailed := slices.ContainsFunc(runs, func(c *candidate) bool { return c.Refusal != "" }) ||
		slices.ContainsFunc(m.Jobs, func(j *job) bool { return j.Kind == run && j.Refusal != "" })
	hasOther := m.Pillar != nil && m.Pillar.Revision != revision ||
		slices.ContainsFunc(m.Candidates, func(c *candidate) bool { return c.revision() != revision })
	hasStep := slices.ContainsFunc(slices.Concat(m.Jobs, m.Steps), func(j *job) bool { return j.isStep() && j.Timeline.last() != revision })
	return !hasFailed && !hasOther && !hasStep
}

// Sweep notes the minions that have had no sign of life for the timeout, and forgets
// what no request can need. It returns the revisions that are still held.
func (r *Runs) Sweep(now time.Time) (held map[string]bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held = map[string]bool{}
	timeout := r.master.Timeout
	r.sweepOrchestrations(held, now)
	isOver := func(j *job) bool { return now.Sub(j.Published) >= timeout && r.orchestrations[j.Of] == nil }
	for id, m := range r.minions {
		if now.Sub(m.alive) >= timeout {
			r.noteSilence(id, now)
		}
		m.prune(now.Add(-timeout), now)
		if len(m.runs()) == 0 {
			// A job that was published to a minion that is down never returns.
			m.Jobs = slices.DeleteFunc(m.Jobs, isOver)
		}
		m.Steps = slices.DeleteFunc(m.Steps, func(j *job) bool { return isOver(j) || !j.Returned.IsZero() && now.Sub(j.Returned) >= adoptWithin })
		for _, j := range slices.Concat(m.Jobs, m.Steps) {
			j.Timeline.hold(held)
		}
		if m.Pillar != nil && now.Sub(m.Pillar.Taken) >= adoptWithin {
			m.Pillar = nil
		} else if m.Pillar != nil {
			held[m.Pillar.Revision] = true
		}
		for _, c := range m.Candidates {
			if c.Refusal == "" || !m.isLost() {
				held[c.Revision], held[c.revision()] = true, true
			}
		}
		if len(m.Candidates)+len(m.Jobs)+len(m.Steps) == 0 && now.Sub(latest(m.Compiled, m.Sent)) >= adoptWithin {
			delete(r.minions, id)
			r.journal.Put(id, nil)
		}
	}
	err = cmp.Or(r.journal.Compact(len(r.minions), maps.All(r.minions)), r.endings.compact(),
		r.orchestrationJournal.Compact(len(r.orchestrations), maps.All(r.orchestrations)))
	if len(held) > 0 {
		r.journal.Touch(now)
	}
	return held, err
}

// noteSilence spares a published run whose minion cannot be asked, since that run returns when it ends.
func (r *Runs) noteSilence(id string, now time.Time) {
	m := r.minions[id]
	m.isSilent = true
	m.Candidates = slices.DeleteFunc(m.Candidates, (*candidate).isUnsure)
	runs, isOver := m.runs(), now.Sub(m.alive) >= maxSilence
	if len(runs) == 0 {
		return
	}
	if !m.isLost() && (isOver || r.canAsk || !runs[0].Job.isPublished()) {
		m.Lost = now
		r.endings.add(id, runs[0], runs[0].Job, Lost, now)
		r.journal.Put(id, m)
	}
	if isOver {
		r.dropIfLost(id)
	}
}

// ReleaseLost lets go of the revisions of lost runs. One that comes back is refused.
func (r *Runs) ReleaseLost(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.minions {
		if m.isLost() {
			m.fail(reason, m.Lost)
			r.save(id)
		}
	}
}

// dropIfLost is for the first sign of a job that the minion cannot be asked about. Until then, a lost run that comes back still has its commits.
func (r *Runs) dropIfLost(id string) {
	m := r.minion(id)
	if !m.isLost() {
		return
	}
	count := len(m.Candidates)
	if i := slices.IndexFunc(m.Candidates, func(c *candidate) bool { return c.Taken.After(m.Lost) }); i >= 0 {
		count = i
	}
	r.endBefore(id, m.Candidates[:count])
	m.Candidates, m.Lost = m.Candidates[count:], time.Time{}
	r.save(id)
}
