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
	// adoptWithin is how long salt-call may take from its pillar to the start of its run.
	adoptWithin = 30 * time.Second
	// saltCallStartup is the least that salt-call takes to come to its pillar.
	saltCallStartup = time.Second
	maxOpenJobs     = 32
)

// Runs holds a lease for each minion that is in a state run. No request says
// which job it belongs to, so a lease applies to all of its minion's requests.
type Runs struct {
	mu      sync.Mutex
	minions map[string]*minion
	journal *store.Journal[minion]
	// doubted holds the minions that are to be asked soon whether their run goes on.
	doubted     map[string]bool
	nextRoutine time.Time
	endings     endings
}

type minion struct {
	Lease *lease `json:"lease,omitempty"`
	// Jobs holds the runs and syncs that were published to it and have not returned.
	Jobs []job `json:"jobs,omitempty"`
	// Pillar is its last compile, which for salt-call is the beginning of a run.
	Pillar *compile `json:"pillar,omitempty"`
	// Postponed is the time of a start that is not yet known to be a nested call or a new job.
	Postponed time.Time `json:"postponed,omitzero"`
}

type compile struct {
	Generation string         `json:"generation"`
	At         time.Time      `json:"at"`
	Used       bridge.Commits `json:"used"`
}

type lease struct {
	Generation string    `json:"generation"`
	Taken      time.Time `json:"taken"`
	// Joined is when a job may last have begun on the lease, and MinionJoined the same by the minion's clock.
	Joined       time.Time `json:"joined"`
	MinionJoined time.Time `json:"minion_joined"`
	// Fresh is the last such time at which Generation was the newest.
	// A job that was published before it misses no commit by using the lease.
	Fresh time.Time `json:"fresh"`
	// Starts counts the requests of bridge.StepStart, of which a run makes more when it nests calls.
	Starts int `json:"starts,omitempty"`
	// Adopted marks a Generation taken over from the last pillar, until it shows whether the run compiles its own.
	Adopted bool `json:"adopted,omitempty"`
	// Reading is set from the first request for a file or a list.
	Reading bool           `json:"reading,omitempty"`
	Used    bridge.Commits `json:"used"`
	// Job is the one that the minion named when it was last asked.
	Job *job `json:"job,omitempty"`

	alive, asked, confirmed time.Time
	// waited is when the request in hand began to wait for the minion's answer.
	waited time.Time
	// mute is set from a wait in vain for the minion's answer until it gives one.
	mute bool
}

// OpenRuns picks up the leases that an earlier daemon left in dir.
func OpenRuns(dir store.Dir) *Runs {
	r := &Runs{doubted: map[string]bool{}, endings: endings{gone: map[string]goneRun{}}}
	r.journal, r.minions = store.OpenJournal[minion](dir, "runs.jsonl")
	// The time without a daemon counts as silence, so that no lease outlasts a long stop.
	stopped := r.journal.Touched()
	for id, m := range r.minions {
		if m.Lease != nil {
			// Its return may have come while there was no daemon to tell.
			m.Lease.alive, r.doubted[id] = stopped, true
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

// Prospect is what a request would be served if nothing more were learnt first.
type Prospect struct {
	// Generation is empty if the request would get the newest.
	Generation string
	// MayBeNewJob says that the request could begin a job, on a lease that may be another's.
	MayBeNewJob bool
	// OnlyMinionKnows says that no event is bound to settle that.
	OnlyMinionKnows bool
}

// Peek changes nothing.
func (r *Runs) Peek(caller bridge.Caller, now time.Time) Prospect {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m := r.minions[caller.Minion]; {
	case m == nil:
	case m.Lease != nil:
		isStart := caller.Step == bridge.StepStart || !m.Postponed.IsZero()
		mayBeNew := isStart || caller.Step == bridge.StepPillar && m.Lease.Reading
		hasRival := slices.ContainsFunc(m.Jobs, func(j job) bool { return j.Began.After(m.Lease.Joined) })
		// Pillar that follows closely on the run's other requests is the run's own.
		mayBeLocal := m.owner() == nil && (isStart || now.Sub(m.Lease.alive) >= saltCallStartup)
		return Prospect{m.Lease.Generation, mayBeNew, mayBeNew && (hasRival || mayBeLocal) && !m.Lease.mute}
	case caller.Step == bridge.StepStart && m.canAdopt(now):
		return Prospect{Generation: m.Pillar.Generation}
	}
	return Prospect{}
}

// canAdopt is false for a published job, whose pillar follows its start.
func (m *minion) canAdopt(now time.Time) bool {
	return m.Pillar != nil && len(m.Jobs) == 0 && now.Sub(m.Pillar.At) < adoptWithin
}

// owner returns the published run that the lease is known to serve, or nil.
func (m *minion) owner() *job { return m.firstJob(run, m.Lease.Fresh) }

func (m *minion) firstJob(wanted kind, before time.Time) *job {
	if i := slices.IndexFunc(m.Jobs, func(j job) bool { return j.Kind == wanted && !j.Began.After(before) }); i >= 0 {
		return new(m.Jobs[i])
	}
	return nil
}

// Serve returns the generation for a request, and takes a lease if the request
// begins a run. isFinal is false while the run may still move to the newest.
func (r *Runs) Serve(caller bridge.Caller, newest string, now time.Time) (generation string, isFinal bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	mayBegin := caller.Step == bridge.StepStart || caller.Step == bridge.StepPillar
	m := r.minions[caller.Minion]
	if m == nil && !mayBegin {
		return newest, true
	}
	m = r.minion(caller.Minion)
	changed := mayBegin
	if !m.Postponed.IsZero() {
		start := bridge.Caller{Step: bridge.StepStart, Clock: caller.Clock}
		if m.Lease == nil {
			m.take(start, newest, now)
		}
		m.Lease.note(start, newest, now)
		m.Postponed, changed = time.Time{}, true
	}
	if m.Lease == nil && (caller.Step == bridge.StepStart || m.firstJob(run, now) != nil) {
		m.take(caller, newest, now)
		changed = true
	}
	generation, isFinal = newest, true
	if l := m.Lease; l != nil {
		changed = l.note(caller, newest, now) || changed
		generation, isFinal, l.waited = l.Generation, !l.Adopted, time.Time{}
	} else if caller.Step == bridge.StepPillar {
		m.Pillar = &compile{Generation: newest, At: now, Used: bridge.Commits{}}
	}
	if changed {
		r.journal.Put(caller.Minion, m)
	}
	return generation, isFinal
}

// Postpone stands in for Serve where only environments are asked for. A start then takes effect with the next Serve.
func (r *Runs) Postpone(caller bridge.Caller, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.minion(caller.Minion); m.Postponed.IsZero() {
		m.Postponed = now
		r.journal.Put(caller.Minion, m)
	}
}

func (r *Runs) minion(id string) *minion {
	if r.minions[id] == nil {
		r.minions[id] = &minion{}
	}
	return r.minions[id]
}

// leaseOf returns nil for a minion without a lease.
func (r *Runs) leaseOf(id string) *lease {
	if m := r.minions[id]; m != nil {
		return m.Lease
	}
	return nil
}

func (m *minion) take(caller bridge.Caller, newest string, now time.Time) {
	m.Lease = &lease{Generation: newest, Taken: now, Used: bridge.Commits{}}
	m.Lease.join(caller, newest, now)
	if m.canAdopt(now) {
		m.Lease.Generation, m.Lease.Used, m.Lease.Adopted = m.Pillar.Generation, m.Pillar.Used, true
	}
	m.Pillar = nil
}

// note reports whether it changed what is recorded.
func (l *lease) note(caller bridge.Caller, newest string, now time.Time) (changed bool) {
	l.alive = now
	switch caller.Step {
	case bridge.StepStart:
		l.Starts++
		l.join(caller, newest, now)
	case bridge.StepPillar:
		if l.Adopted {
			// This is no salt-call, so the last pillar was some earlier job's.
			l.Generation, l.Used, l.Adopted = newest, bridge.Commits{}, false
		}
		l.join(caller, newest, now)
	case bridge.StepFiles:
		changed = !l.Reading
		l.Reading, l.Adopted = true, false
	}
	return changed
}

func (l *lease) join(caller bridge.Caller, newest string, now time.Time) {
	l.Joined = now
	switch {
	case !l.waited.IsZero() && !l.confirmed.Before(l.waited):
		// The minion has said that this is the same job. Its clock, in whole seconds, would cover a quick successor too.
	case caller.Clock != 0:
		l.MinionJoined = time.Unix(caller.Clock+1, 0) // the minion cut off the fraction
	default:
		l.MinionJoined = now
	}
	if l.Generation == newest {
		l.Fresh = now
	}
}

// HoldsOnly reports whether no run has, or could take over, another generation.
func (r *Runs) HoldsOnly(generation string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.minions {
		if m.Lease != nil && m.Lease.Generation != generation ||
			m.Pillar != nil && m.Pillar.Generation != generation && now.Sub(m.Pillar.At) < adoptWithin {
			return false
		}
	}
	return true
}

// Touch notes a sign of life that needs no generation.
func (r *Runs) Touch(id string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leaseOf(id); l != nil {
		l.alive = now
	}
}

// Use records that a minion was served from a commit, under the keys of bridge.Commits.
func (r *Runs) Use(id, half, remote, key, commit string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var used bridge.Commits
	switch m := r.minions[id]; {
	case m != nil && m.Lease != nil:
		used = m.Lease.Used
	case m != nil && m.Pillar != nil && half == Pillar:
		used = m.Pillar.Used
	}
	if used != nil && used[half][remote][key] == "" {
		addCommit(used, half, remote, key, commit)
		r.journal.Put(id, r.minions[id])
	}
}

// The halves of the config, as bridge.Commits names them.
const (
	Fileserver = "fileserver"
	Pillar     = "pillar"
)

func addCommit(commits bridge.Commits, half, remote, key, commit string) {
	if commits[half] == nil {
		commits[half] = map[string]map[string]string{}
	}
	if commits[half][remote] == nil {
		commits[half][remote] = map[string]string{}
	}
	commits[half][remote][key] = commit
}

// InFlight describes each lease, by minion.
func (r *Runs) InFlight() map[string]bridge.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := map[string]bridge.Run{}
	for id, m := range r.minions {
		if m.Lease != nil {
			runs[id] = m.Lease.describe(m.likeliestJob())
		}
	}
	return runs
}

func (m *minion) likeliestJob() *job {
	if m.Lease.Job != nil {
		return m.Lease.Job
	}
	if owner := m.owner(); owner != nil {
		return owner
	}
	return m.firstJob(syncer, m.Lease.Fresh)
}

func (l *lease) describe(j *job) bridge.Run {
	described := bridge.Run{Started: l.Taken.UTC().Format(time.RFC3339), Commits: bridge.Commits{}}
	if j != nil {
		described.JID, described.Fun = j.JID, j.Fun
	}
	for half, remotes := range l.Used {
		described.Commits[half] = map[string]map[string]string{}
		for remote, commits := range remotes {
			described.Commits[half][remote] = maps.Clone(commits)
		}
	}
	return described
}
