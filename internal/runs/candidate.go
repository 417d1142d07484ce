package runs

import (
	"cmp"
	"slices"
	"time"

	"gitsnap/bridge"
)

// adoptWithin is how long salt-call may take from its pillar to the start of its run.
const adoptWithin = 30 * time.Second

// candidate is a series of a minion's requests that may be a run, with the revision that was the newest when they came.
// Events may trail the requests that they explain, so it only records what was seen. isRun draws the conclusion.
type candidate struct {
	Revision string `json:"generation"`
	// Taken is its first request, and Fresh the last at which Revision was still the newest.
	Taken time.Time `json:"taken"`
	Fresh time.Time `json:"fresh"`
	// Clock is the minion's own time at the first request, in Unix seconds, or 0.
	Clock int64 `json:"clock,omitempty"`

	// Started says that the first request was one of bridge.StepStart, and StartedBy which published job accounts for it.
	Started   bool `json:"started,omitempty"`
	StartedBy *job `json:"started_by,omitempty"`
	// Compiled is the pillar compile that came with it, and NextCompile the first after its start, whatever came between.
	Compiled    time.Time `json:"compiled,omitzero"`
	NextCompile time.Time `json:"next_compile,omitzero"`
	// ReadBefore is the last request for a file before it, and Read the first after it.
	ReadBefore time.Time `json:"read_before,omitzero"`
	Read       time.Time `json:"read,omitzero"`
	// AfterCompile says that a compile came just before the start, as salt-call's does.
	// Adopted is the revision of the compile that salt-call would have begun with.
	AfterCompile bool   `json:"after_compile,omitempty"`
	Adopted      string `json:"adopted,omitempty"`

	// Job is the state job that it serves. It has no id if the minion has named one that the master does not know.
	Job *job `json:"job,omitempty"`
	// Unsure says that only the minion can tell whether it is a run.
	Unsure bool `json:"unsure,omitempty"`
	// isExpected says that it was Unsure until a published job accounted for its compile.
	isExpected bool
	// Overruled says that a request got another answer than Revision gives, for the sake of an earlier run.
	Overruled bool `json:"overruled,omitempty"`
	// Refusal is the first that it has met.
	Refusal string `json:"refusal,omitempty"`
	// Settled is the revision that it has been served while a step was open. That stays, whatever its Job turns out to be.
	Settled string `json:"settled,omitempty"`
	// Used is for the event that tells what the run has read, and Reads for the record of the fleet.
	Used  bridge.Commits `json:"used,omitempty"`
	Reads bridge.Commits `json:"reads,omitempty"`
	// Seems is what it Applies by the order of its reads, in case its job is never known.
	Seems      string `json:"seems,omitempty"`
	HasReadTop bool   `json:"read_top,omitempty"`
}

// minion is what is known of one. All times but a candidate's Clock are this master's.
type minion struct {
	// Candidates is in the order of their first requests.
	Candidates []*candidate `json:"leases,omitempty"`
	// Jobs holds the runs and syncs that were published to it and have not returned.
	Jobs []*job `json:"published,omitempty"`
	// Steps holds those of orchestrations that are no runs, and may read.
	Steps []*job `json:"steps,omitempty"`
	// Started and Compiled are its last requests of those kinds.
	Started  time.Time `json:"started,omitzero"`
	Compiled time.Time `json:"compiled,omitzero"`
	// Pillar is the candidate of its last compile, unless that came with a start. salt-call goes on with it.
	Pillar *candidate `json:"last_pillar,omitempty"`
	// Lost is when its run was given up for want of a sign of life, or zero.
	Lost time.Time `json:"lost,omitzero"`
	// Sent is when it last got a job that may read. It is recorded, or the next daemon would take that job's requests for the run's.
	Sent time.Time `json:"sent,omitzero"`

	// read is its last request for a file, and alive its last sign of life.
	read, alive time.Time
	// expected holds when each job of compileFuns was published whose compile is still to come.
	expected []time.Time
	// isSilent is set after the timeout, whether or not it is Lost.
	isSilent bool
	asking
}

// isRun takes whether an earlier candidate is one. Within a run, a start is a nested sync
// unless it comes with a compile, since every state function compiles pillar before it reads.
func (c *candidate) isRun(isWithinRun bool) bool {
	return c.Job != nil || c.Started && c.StartedBy == nil && (!isWithinRun || c.looksLikeRun())
}

func (c *candidate) looksLikeRun() bool { return c.Started && (c.AfterCompile || !c.Compiled.IsZero()) }

// isUnsure takes in a sync that compiles pillar, as one does on a minion that has none yet.
func (c *candidate) isUnsure() bool {
	return c.Job == nil && (c.Unsure || c.StartedBy != nil && c.StartedBy.Kind == syncer && !c.Compiled.IsZero())
}

// adopts is true for salt-call, which goes on with the pillar that it has.
func (c *candidate) adopts() bool {
	return c.Adopted != "" && c.Compiled.IsZero() && c.StartedBy == nil && (c.Job == nil || !c.Job.isPublished())
}

func (c *candidate) revision() string {
	if c.adopts() {
		return c.Adopted
	}
	return c.revisionAs(c.Job)
}

// revisionAs returns what the candidate gets if it is a job's, which may be nil.
func (c *candidate) revisionAs(j *job) string {
	if j.isStep() {
		return cmp.Or(c.Settled, j.Timeline.at(c.Taken))
	}
	return cmp.Or(c.Settled, c.Revision)
}

func (c *candidate) isOf(jid string) bool { return c.Job != nil && c.Job.JID == jid }

// bare returns the candidate as one that no job is known to have. It keeps the place of a job whose event is still to come.
func (c *candidate) bare() *candidate {
	return &candidate{Revision: c.Revision, Taken: c.Taken, Fresh: c.Fresh, Clock: c.Clock, Read: c.Fresh}
}

func (m *minion) isLost() bool { return !m.Lost.IsZero() }

// runs returns the candidates that are runs, of which normally only one is still in flight.
func (m *minion) runs() (runs []*candidate) {
	for _, c := range m.Candidates {
		if c.isRun(len(runs) > 0) {
			runs = append(runs, c)
		}
	}
	return runs
}

// mayRun reports whether there is anything to ask the minion about.
func (m *minion) mayRun() bool {
	return len(m.runs())+len(m.Steps) > 0 || slices.ContainsFunc(m.Candidates, (*candidate).isUnsure)
}

func (m *minion) candidateOf(jid string) int {
	return slices.IndexFunc(m.Candidates, func(c *candidate) bool { return c.isOf(jid) })
}

// refusalOf takes in one that the candidate's job met before it had a candidate.
func (m *minion) refusalOf(c *candidate) string {
	if i := slices.IndexFunc(m.Jobs, func(j *job) bool { return c.isOf(j.JID) }); i >= 0 {
		return cmp.Or(c.Refusal, m.Jobs[i].Refusal)
	}
	return c.Refusal
}

// match gives each published job its start and its candidate, and reports whether that changed anything.
func (m *minion) match() (changed bool) {
	for _, j := range m.Jobs {
		if !j.HasStarted {
			if i := slices.IndexFunc(m.Candidates, func(c *candidate) bool {
				return c.Started && c.StartedBy == nil && !c.Taken.Before(j.Published)
			}); i >= 0 {
				j.HasStarted, m.Candidates[i].StartedBy, changed = true, j, true
			}
		}
		if j.Kind == run && m.candidateOf(j.JID) < 0 {
			if c := m.firstCandidateFor(j); c != nil {
				c.Job, c.Overruled, changed = j, false, true
			} else if !j.MayHaveRun && slices.ContainsFunc(m.Candidates, func(c *candidate) bool { return c.Job != nil && !c.Taken.Before(j.Published) }) {
				j.MayHaveRun, changed = true, true
			}
		}
	}
	m.expected = slices.DeleteFunc(m.expected, func(published time.Time) bool {
		i := slices.IndexFunc(m.Candidates, func(c *candidate) bool {
			return c.Unsure && c.Job == nil && !c.Taken.Before(published) && c.Taken.Sub(published) < adoptWithin
		})
		if i >= 0 {
			m.Candidates[i].Unsure, m.Candidates[i].isExpected, changed = false, true, true
		}
		return i >= 0
	})
	return changed
}

// isExpected reports whether a request is the compile of a published job that is no run.
func (m *minion) isExpected(caller bridge.Caller) bool {
	return caller.Step == bridge.StepPillar && m.Pillar != nil && m.Pillar.isExpected
}

// firstCandidateFor never returns one that was outdated when the job was published. Salt keeps a job
// waiting or turns it away while a run is in flight, so then it takes a sign that the job has begun.
func (m *minion) firstCandidateFor(j *job) *candidate {
	sign := latest(m.Started, m.Compiled)
	hasSign := !sign.Before(j.Published) && sign.After(m.Answered)
	isWithinRun := false
	for _, c := range m.Candidates {
		isRun := c.isRun(isWithinRun)
		isItsOwn := c.Started && !c.Taken.Before(j.Published) || !c.Compiled.Before(j.Published)
		isFree := !isRun && (!isWithinRun || hasSign && !c.Fresh.Before(sign))
		if c.Job == nil && !c.Fresh.Before(j.Published) && (isItsOwn || isFree) && (!j.StartsFirst || c.Started && isItsOwn) {
			return c
		}
		isWithinRun = isWithinRun || isRun
	}
	return nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
