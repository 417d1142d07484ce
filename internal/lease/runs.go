// Package lease decides which older commits a minion is still served: those of
// its state run, and those of a file that it is downloading. What it holds
// survives a restart of the daemon. It reads no clock and never waits.
package lease

import (
	"maps"
	"slices"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/store"
)

const (
	// maxSilence is how long a silent run can come back to its commits.
	maxSilence = 24 * time.Hour
	// maxLeases and maxOpenJobs are for each minion.
	maxLeases, maxOpenJobs = 64, 32
	// maxExempt bounds the minions that each ticket names.
	maxExempt = 64
)

// Runs follows each minion's state runs. No request says which job it
// belongs to, so a run's generation applies to all of its minion's requests.
type Runs struct {
	mu      sync.Mutex
	minions map[string]*minion
	journal *store.Journal[minion]
	master  Master
	// canAsk says that a question to a minion would be published.
	canAsk bool
	// doubted holds the minions that are to be asked soon what they run.
	doubted     map[string]bool
	nextRoutine time.Time
	endings     endings
}

// Master is what follows from the master's config.
type Master struct {
	// HidesStarts is for one without gitsnap's fileserver, and HidesCompiles for one that tells of no pillar compile.
	HidesStarts, HidesCompiles bool
	// Timeout is how long a minion may give no sign of life.
	Timeout time.Duration
}

// OpenRuns picks up the leases that an earlier daemon left in dir.
func OpenRuns(dir store.Dir, master Master) *Runs {
	r := &Runs{master: master, doubted: map[string]bool{}, endings: endings{gone: map[string]goneRun{}}}
	r.journal, r.minions = store.OpenJournal[minion](dir, "runs.jsonl")
	// The time without a daemon counts as silence.
	stopped := r.journal.Touched()
	for _, m := range r.minions {
		m.alive, m.isInherited = stopped, true
		for _, l := range m.Leases {
			m.read = latest(m.read, l.Read)
		}
	}
	return r
}

// Close stops the recording.
func (r *Runs) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal.Close()
}

// Configure replaces the Master.
func (r *Runs) Configure(master Master) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.master = master
}

func (r *Runs) minion(id string) *minion {
	if r.minions[id] == nil {
		r.minions[id] = &minion{}
	}
	return r.minions[id]
}

// save follows each change of a minion.
func (r *Runs) save(id string) {
	r.minions[id].match()
	r.journal.Put(id, r.minions[id])
}

// Note records a request. newest was the newest generation at now or later.
func (r *Runs) Note(caller bridge.Caller, newest string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, changed := r.minion(caller.Minion), true
	next := &lease{Generation: newest, Taken: now, Fresh: now, Clock: caller.Clock}
	m.alive, m.isSilent = latest(m.alive, now), false
	if m.putOff > 0 && len(m.runs()) < 2 {
		m.putOff = 0
	}
	switch caller.Step {
	case bridge.StepStart:
		r.noteStart(caller.Minion, next)
	case bridge.StepPillar:
		r.notePillar(caller.Minion, next)
	case bridge.StepFiles:
		changed = m.noteRead(next)
	default:
		changed = false
	}
	if m.match() || changed {
		r.journal.Put(caller.Minion, m)
	}
}

func (r *Runs) noteStart(id string, next *lease) {
	m, now := r.minions[id], next.Taken
	isRepeated := m.isPutOff && now.Sub(m.Started) < adoptWithin
	m.isPutOff = false
	if isRepeated {
		return
	}
	next.Started, next.ReadBefore, m.Started = true, m.read, now
	next.AfterCompile = next.follows(m.Compiled)
	if p := m.Pillar; p != nil && now.Sub(p.Taken) < adoptWithin {
		next.Adopted, next.Overruled, next.Used = p.Generation, p.Overruled, cloneCommits(p.Used)
	}
	if r.master.HidesCompiles {
		r.dropIfLost(id)
		next.Compiled = now
	}
	m.add(next)
}

// follows reports whether a compile came so closely before the start that the two may be one command's.
func (l *lease) follows(compile time.Time) bool {
	return compile.After(l.ReadBefore) && !compile.After(l.Taken) && l.Taken.Sub(compile) < adoptWithin
}

func (r *Runs) notePillar(id string, next *lease) {
	r.dropIfLost(id)
	m, now := r.minions[id], next.Taken
	m.Compiled, m.Pillar = now, nil
	if last := m.last(); last != nil && last.Started && last.Compiled.IsZero() && last.Read.IsZero() {
		// Nothing has been served on it yet.
		last.Generation, last.Fresh, last.Compiled, last.Overruled, last.Used = next.Generation, now, now, false, nil
		return
	}
	next.Compiled, next.Unsure, m.Pillar = now, r.master.HidesStarts, next
	m.add(next)
}

func (m *minion) noteRead(next *lease) (changed bool) {
	now := next.Taken
	changed, m.Lost, m.read = m.isLost(), time.Time{}, latest(m.read, now)
	if last := m.last(); last != nil && last.Generation == next.Generation && last.Refusal == "" {
		last.Fresh = latest(last.Fresh, now)
	} else {
		m.add(next)
		changed = true
	}
	for _, l := range m.Leases {
		if l.Read.IsZero() {
			l.Read, changed = now, true
		}
	}
	return changed
}

func (m *minion) last() *lease {
	if len(m.Leases) == 0 {
		return nil
	}
	return m.Leases[len(m.Leases)-1]
}

// add makes room by dropping the oldest lease that is no run, or else the second run.
func (m *minion) add(l *lease) {
	if len(m.Leases) >= maxLeases {
		runs := m.runs()
		i := slices.IndexFunc(m.Leases, func(l *lease) bool { return !slices.Contains(runs, l) })
		if i < 0 {
			i = 1
		}
		m.Leases = slices.Delete(m.Leases, i, i+1)
	}
	m.Leases = append(m.Leases, l)
}

// Touch notes a sign of life that needs no generation.
func (r *Runs) Touch(id string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.minions[id]; m != nil {
		m.alive = latest(m.alive, now)
	}
}

// Refused fails whatever run a minion had at that time, since Salt may swallow the error and go on.
// It reports whether there may be one.
func (r *Runs) Refused(id, reason string, at time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minion(id)
	for _, l := range m.Leases {
		if l.Refusal == "" && !l.Taken.After(at) {
			l.Refusal = reason
		}
	}
	for _, j := range m.Jobs {
		if len(m.runs()) == 0 && !j.Published.After(at) {
			j.Refusal = reason
		}
	}
	r.save(id)
	return len(m.runs())+len(m.Jobs) > 0
}

// CaughtUp says that every event before at is known, so a lease that is no run by now never becomes one.
func (r *Runs) CaughtUp(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.minions {
		m.isInherited = false
		if m.prune(at, at) {
			r.journal.Put(id, m)
		}
	}
}

// prune drops the leases that are no runs and were last used before since, unless more of their beginning may follow.
func (m *minion) prune(since, now time.Time) (changed bool) {
	runs, count := m.runs(), len(m.Leases)
	m.Leases = slices.DeleteFunc(m.Leases, func(l *lease) bool {
		isBeginning := l.Started && l.Read.IsZero() && now.Sub(l.Fresh) < adoptWithin
		return l.Fresh.Before(since) && !isBeginning && !l.isUnsure() && !l.mayBeLocal(m) && !slices.Contains(runs, l)
	})
	return len(m.Leases) < count
}

// mayBeLocal is true of a start within a run, which the minion's next answer may show to be a run of its own.
func (l *lease) mayBeLocal(m *minion) bool {
	return l.Started && l.StartedBy == nil && l.Taken.After(m.answered)
}

// AwaitsEvents reports whether CaughtUp would let go of something that bars tickets.
func (r *Runs) AwaitsEvents(newest string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.minions {
		if m.isInherited || len(m.runs()) == 0 && slices.ContainsFunc(m.Leases, func(l *lease) bool {
			return l.Generation != newest && (!l.Started || l.StartedBy != nil && !l.Read.IsZero()) && !l.isUnsure()
		}) {
			return true
		}
	}
	return false
}

// HoldsOnly reports whether every minion would be served this generation, except the silent ones that it returns.
func (r *Runs) HoldsOnly(generation string) (exempt []string, holds bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.minions {
		differs := !m.holdsOnly(generation)
		if differs && (!m.isSilent || len(exempt) == maxExempt) {
			return nil, false
		} else if differs {
			exempt = append(exempt, id)
		}
	}
	return exempt, true
}

func (m *minion) holdsOnly(generation string) bool {
	runs := m.runs()
	hasFailed := slices.ContainsFunc(runs, func(l *lease) bool { return l.Refusal != "" }) ||
		slices.ContainsFunc(m.Jobs, func(j *job) bool { return j.Kind == run && j.Refusal != "" })
	hasOther := m.Pillar != nil && m.Pillar.Generation != generation ||
		slices.ContainsFunc(m.Leases, func(l *lease) bool { return l.generation() != generation })
	return !hasFailed && !hasOther && (!m.isInherited || len(runs) == 0)
}

// Sweep notes the minions that have had no sign of life for the timeout, and forgets
// what no request can need. It returns the generations that are still held.
func (r *Runs) Sweep(now time.Time) (held map[string]bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held = map[string]bool{}
	timeout := r.master.Timeout
	for id, m := range r.minions {
		if now.Sub(m.alive) >= timeout {
			r.noteSilence(id, now)
		}
		m.prune(now.Add(-timeout), now)
		if len(m.runs()) == 0 {
			// A job that was published to a minion that is down never returns.
			m.Jobs = slices.DeleteFunc(m.Jobs, func(j *job) bool { return now.Sub(j.Published) >= timeout })
		}
		if m.Pillar != nil && now.Sub(m.Pillar.Taken) >= adoptWithin {
			m.Pillar = nil
		} else if m.Pillar != nil {
			held[m.Pillar.Generation] = true
		}
		for _, l := range m.Leases {
			held[l.Generation], held[l.generation()] = true, true
		}
		if len(m.Leases)+len(m.Jobs) == 0 && now.Sub(latest(m.Compiled, m.sent)) >= adoptWithin {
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

// noteSilence spares a published run whose minion cannot be asked, since that run returns when it ends.
func (r *Runs) noteSilence(id string, now time.Time) {
	m := r.minions[id]
	m.isSilent = true
	m.Leases = slices.DeleteFunc(m.Leases, (*lease).isUnsure)
	runs, isOver := m.runs(), now.Sub(m.alive) >= maxSilence
	if len(runs) == 0 {
		return
	}
	if !m.isLost() && (isOver || r.canAsk || !runs[0].Job.isPublished()) {
		m.Lost = now
		r.endings.add(id, runs[0], runs[0].Job, Lost)
		r.journal.Put(id, m)
	}
	if isOver {
		r.dropIfLost(id)
	}
}

// dropIfLost is for the first sign of a job that the minion cannot be asked about. Until then, a lost run that comes back still has its commits.
func (r *Runs) dropIfLost(id string) {
	m := r.minion(id)
	if !m.isLost() {
		return
	}
	count := len(m.Leases)
	if i := slices.IndexFunc(m.Leases, func(l *lease) bool { return l.Taken.After(m.Lost) }); i >= 0 {
		count = i
	}
	r.endBefore(id, m.Leases[:count])
	m.Leases, m.Lost = m.Leases[count:], time.Time{}
	r.save(id)
}
