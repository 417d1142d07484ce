package runs

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
)

const (
	maxOrchestrations = 1000
	// maxSteps is how many of an orchestration's latest steps are known by their ids, and maxMoments bounds a timeline.
	maxSteps, maxMoments = 256, 16
	// publishTimeout outlasts a client's tries at publishing a job.
	publishTimeout = 3 * time.Minute
	// batchTimeout ends a batch whose command was killed, and so has fired no event.
	batchTimeout = time.Hour
	// unseenTimeout does so for an orchestration whose process is hidden, as by hidepid or in another container.
	unseenTimeout = 24 * time.Hour
)

// timeline is the revisions that a step gets, by when it begins. It has several after a rollback, and is never changed in place.
type timeline []moment

type moment struct {
	Since    time.Time `json:"since,omitzero"`
	Revision string    `json:"revision"`
}

func (t timeline) last() string { return t[len(t)-1].Revision }

func (t timeline) at(began time.Time) string {
	for _, m := range slices.Backward(t) {
		if !m.Since.After(began) {
			return m.Revision
		}
	}
	return t[0].Revision
}

func (t timeline) hold(held map[string]bool) {
	for _, m := range t {
		held[m.Revision] = true
	}
}

// orchestration is one, or a batch. Its steps get its revision.
type orchestration struct {
	Fun      string    `json:"fun"`
	JID      string    `json:"jid,omitempty"`
	Started  time.Time `json:"started"`
	Timeline timeline  `json:"timeline"`
	// Process and Steps are an orchestration's.
	Process Process `json:"process,omitzero"`
	Steps   []*step `json:"steps,omitempty"`

	// IsBatch says that its steps are the jobs with its id. It ends after a Pause and the batchTimeout since it was Active.
	IsBatch  bool          `json:"batch,omitempty"`
	HasBegun bool          `json:"begun,omitempty"`
	Pause    time.Duration `json:"pause,omitempty"`
	Active   time.Time     `json:"active,omitzero"`
}

// Process is the one that an orchestration runs in, or zero if that cannot be seen. Life tells it from a later one with its id.
type Process struct {
	PID  int    `json:"pid"`
	Life string `json:"life"`
}

// step is a job that an orchestration has announced. Only the job's event says which minions it has.
type step struct {
	JID       string    `json:"jid"`
	Announced time.Time `json:"announced"`
	Timeline  timeline  `json:"timeline"`
	IsHeard   bool      `json:"heard,omitempty"`
	// MayBeMissed says that a relay was replaced before it was heard.
	MayBeMissed bool `json:"missed,omitempty"`
}

// Orchestrate begins an orchestration on the newest revision if it is not known yet, unless there are too many.
// With moves it goes there in any case, and its steps so far stay where they are.
func (r *Runs) Orchestrate(of bridge.Orchestration, in Process, newest string, moves bool, now time.Time) (isKnown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.orchestrations[of.ID]
	if o == nil && len(r.orchestrations) >= maxOrchestrations {
		return false
	}
	if o == nil {
		o, moves = &orchestration{Fun: of.Fun, JID: of.JID, Started: now, Process: in}, true
		r.orchestrations[of.ID] = o
	}
	if moves {
		o.Timeline = timeline{{Revision: newest}}
		r.begun.Add(1)
		r.orchestrationJournal.Put(of.ID, o)
	}
	return true
}

// Orchestrated returns an orchestration's revision, which is empty once it has ended.
func (r *Runs) Orchestrated(id string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.orchestrations[id]; o != nil {
		return o.Timeline.last()
	}
	return ""
}

// Begun changes whenever an orchestration or a batch takes a revision.
func (r *Runs) Begun() int64 { return r.begun.Load() }

// Announce takes a job that an orchestration is about to publish, and reports whether it reads anything.
func (r *Runs) Announce(id string, announced bridge.Job, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.orchestrations[id]
	if o == nil || !mayRead(announced) {
		return false
	}
	r.end(announced.JID) // a batch that is a step is none of its own
	o.Steps = slices.DeleteFunc(o.Steps, func(s *step) bool { return s.JID == announced.JID })
	o.Steps = appendBounded(o.Steps, &step{JID: announced.JID, Announced: now, Timeline: timeline{{Revision: o.Timeline.last()}}}, maxSteps)
	r.orchestrationJournal.Put(id, o)
	return true
}

// Batched takes a batch of Salt's. Its first part may have been published already.
func (r *Runs) Batched(batch bridge.Job, pause time.Duration, newest string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, isStep := r.stepOf(batch.JID); isStep != nil || !mayRead(batch) || len(r.orchestrations) >= maxOrchestrations {
		return
	}
	o := &orchestration{
		Fun: newJob(batch, now).Fun, JID: batch.JID, Started: now, Timeline: timeline{{Revision: newest}}, IsBatch: true, Pause: pause, Active: now,
	}
	for _, m := range r.minions {
		if i := m.candidateOf(batch.JID); i >= 0 && m.Candidates[i].isServed() {
			o.Timeline, o.HasBegun = timeline{{Revision: m.Candidates[i].Revision}}, true
		}
	}
	r.orchestrations[batch.JID] = o
	r.begun.Add(1)
	for id, m := range r.minions {
		if i := m.indexOf(batch.JID); i >= 0 && m.candidateOf(batch.JID) < 0 {
			m.Jobs[i].Of, m.Jobs[i].Timeline = batch.JID, o.Timeline
			r.save(id)
		}
	}
	r.orchestrationJournal.Put(batch.JID, o)
}

func (c *candidate) isServed() bool { return !c.Compiled.IsZero() || !c.Read.IsZero() }

// EndOrchestration takes the id of one, or of a batch. The steps that it has published keep their revision.
func (r *Runs) EndOrchestration(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(id)
}

func (r *Runs) end(id string) {
	if r.orchestrations[id] != nil {
		delete(r.orchestrations, id)
		r.orchestrationJournal.Put(id, nil)
	}
}

// Orchestration is one that is in flight, or a batch, which has no Process.
type Orchestration struct {
	bridge.Orchestrating
	ID, Revision string
	Process      Process
}

// Orchestrations returns them with the oldest first.
func (r *Runs) Orchestrations() (all []Orchestration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, o := range r.orchestrations {
		described := bridge.Orchestrating{Fun: o.Fun, JID: o.JID, Started: o.Started.UTC().Format(time.RFC3339)}
		all = append(all, Orchestration{described, id, o.Timeline.last(), o.Process})
	}
	slices.SortFunc(all, func(a, b Orchestration) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// eachTimeline saves what edit changes. It passes the minion of a job's, or nil.
func (r *Runs) eachTimeline(edit func(t *timeline, m *minion) (hasChanged bool)) {
	for id, o := range r.orchestrations {
		hasChanged := edit(&o.Timeline, nil)
		for _, s := range o.Steps {
			hasChanged = edit(&s.Timeline, nil) || hasChanged
		}
		if hasChanged {
			r.orchestrationJournal.Put(id, o)
		}
	}
	for id, m := range r.minions {
		hasChanged := false
		for _, j := range slices.Concat(m.Jobs, m.Steps) {
			hasChanged = j.isStep() && edit(&j.Timeline, m) || hasChanged
		}
		if hasChanged {
			r.journal.Put(id, m)
		}
	}
}

// ForSteps returns the revisions that the steps which have not begun would get.
func (r *Runs) ForSteps() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	names := map[string]bool{}
	r.eachTimeline(func(t *timeline, _ *minion) bool {
		names[t.last()] = true
		return false
	})
	return slices.Collect(maps.Keys(names))
}

// MoveSteps replaces revisions for the steps that have not begun. It asks the clock once
// no request can be answered any more from what it replaces.
func (r *Runs) MoveSteps(replacements map[string]string, clock func() time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := clock()
	r.eachTimeline(func(t *timeline, m *minion) bool {
		next, isReplaced := replacements[t.last()]
		if !isReplaced {
			return false
		}
		kept := slices.Clone(*t)
		if m != nil {
			kept = slices.DeleteFunc(kept, func(old moment) bool {
				return old.Revision != t.last() && !slices.ContainsFunc(m.Candidates, func(c *candidate) bool { return t.at(c.Taken) == old.Revision })
			})
		} else {
			kept = kept[max(0, len(kept)-maxMoments):]
		}
		*t = slices.Concat(kept, timeline{{now, next}})
		return true
	})
}

func (r *Runs) isRunning(jid string) bool {
	for _, m := range r.minions {
		if m.candidateOf(jid) >= 0 && !m.isLost() {
			return true
		}
	}
	return false
}

func (o *orchestration) lastStep() time.Time {
	if len(o.Steps) == 0 {
		return o.Started
	}
	return o.Steps[len(o.Steps)-1].Announced
}

func (r *Runs) sweepOrchestrations(held map[string]bool, now time.Time) {
	for id, o := range r.orchestrations {
		if o.IsBatch && r.isRunning(id) {
			o.Active = now
		}
		if o.IsBatch && now.Sub(o.Active) >= o.Pause+batchTimeout || !o.IsBatch && o.Process.PID == 0 && now.Sub(o.lastStep()) >= unseenTimeout {
			r.end(id)
			continue
		}
		o.Timeline.hold(held)
		for _, s := range o.Steps {
			s.IsHeard = s.IsHeard || now.Sub(s.Announced) >= publishTimeout
			s.Timeline.hold(held)
		}
	}
}
