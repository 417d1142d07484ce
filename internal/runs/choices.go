package runs

import (
	"slices"
	"time"

	"gitsnap/bridge"
)

const overruled = "it began while an earlier run on this minion was taken to be in flight, and got some of that run's commits"

// Choice is a revision that a request may have to be served from.
type Choice struct {
	Revision string
	// Refusal is one that the run has met. It is served nothing more.
	Refusal string
}

// Choices holds what a request may have to be served from, by how sure it is that each is a run.
type Choices struct {
	// Runs has the oldest first. If there are several, the request is of one of them.
	Runs []Choice
	// Unsure holds what the minion may show to be a run, and Others what an event may.
	Unsure, Others []Choice
	// Doubted is when something last showed that the first run may be over or that there may be one, or zero.
	Doubted time.Time
}

// Choices follows Note, and changes nothing.
func (r *Runs) Choices(caller bridge.Caller) (choices Choices) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minions[caller.Minion]
	choices.Others = r.unheardSteps()
	if m == nil {
		return choices
	}
	runs := m.runs()
	for i, c := range m.Candidates {
		choice := Choice{c.revision(), m.refusalOf(c)}
		if c.Overruled && choice.Refusal == "" {
			choice.Refusal = overruled
		}
		switch isRun := slices.Contains(runs, c); {
		case isRun && choice.Refusal != "" && (caller.Step != bridge.StepFiles || m.hasBegunAfter(i)):
			// It has failed already, and must not fail the next.
		case isRun && c != runs[0] && caller.Step == bridge.StepFiles && c.Job != nil && c.Job.StartsFirst && m.Compiled.Before(c.Taken):
			// Its job reads nothing before it has pillar, so this request is not that job's.
		case isRun:
			possible := r.possible(m, c)
			for _, revision := range possible {
				choices.Runs = append(choices.Runs, Choice{revision, choice.Refusal})
			}
			if len(possible) > 1 {
				choices.Doubted = latest(choices.Doubted, c.Taken)
			}
			if c.Job.isStep() && choice.Revision != c.Revision {
				choices.Others = append(choices.Others, Choice{Revision: c.Revision})
			}
		case c.isUnsure() && !m.isExpected(caller):
			choices.Unsure = append(choices.Unsure, Choice{Revision: c.Revision})
		default:
			choices.Others = append(choices.Others, Choice{Revision: c.Revision})
		}
	}
	choices.Doubted = latest(choices.Doubted, m.doubted(runs))
	if len(choices.Runs) == 0 {
		m.chooseSteps(caller, &choices)
	}
	return choices
}

// hasBegunAfter reports whether a run has surely begun since the candidate at an index.
func (m *minion) hasBegunAfter(index int) bool {
	return slices.ContainsFunc(m.Candidates[index+1:], func(c *candidate) bool { return c.isRun(true) && c.looksLikeRun() })
}

// doubted takes the time of a published job from its event, so that a whole fleet shares one wait for its answers.
func (m *minion) doubted(runs []*candidate) (at time.Time) {
	isWithinRun := false
	for _, c := range m.Candidates {
		switch {
		case c.adopts() && c.Adopted != c.Revision && c.Job == nil:
			at = latest(at, c.Taken) // only salt-call has that pillar
		case !isWithinRun && !c.isUnsure():
		case c.Job.isPublished():
			at = latest(at, c.Job.Published)
		case c.StartedBy == nil && (c.Started || !c.Compiled.IsZero()):
			at = latest(at, c.Taken)
		}
		if isWithinRun && slices.Contains(runs, c) && !at.After(m.Answered) {
			at = c.Taken // it has begun since the last answer
		}
		isWithinRun = isWithinRun || slices.Contains(runs, c)
		if (isWithinRun || c.isUnsure()) && m.Sent.After(c.Taken) {
			at = latest(at, m.Sent)
		}
	}
	if !at.After(m.Answered) {
		return time.Time{}
	}
	return at
}

// Overrule records that a request was answered from the first run, or if there is none from
// the newest revision. A candidate on another revision cannot become a sound run after that.
func (r *Runs) Overrule(caller bridge.Caller, revision string) {
	id := caller.Minion
	r.mu.Lock()
	defer r.mu.Unlock()
	m, changed := r.minions[id], false
	if m == nil || m.isExpected(caller) {
		return
	}
	runs := m.runs()
	if len(runs) > 0 && runs[0].Job.isStep() && runs[0].Settled == "" && slices.Equal(r.possible(m, runs[0]), []string{revision}) {
		runs[0].Settled, changed = revision, true
	}
	for _, c := range m.Candidates {
		mayBegin := c.Started && c.StartedBy == nil || c == m.Pillar && caller.Step == bridge.StepPillar || c.isUnsure()
		if mayBegin && !c.Overruled && c.Revision != revision && !slices.Contains(runs, c) {
			c.Overruled, changed = true, true
		}
	}
	if changed {
		r.journal.Put(id, m)
	}
}
