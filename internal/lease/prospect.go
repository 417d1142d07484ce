package lease

import (
	"slices"
	"time"

	"gitsnap/bridge"
)

const overruled = "it began while an earlier run on this minion was taken to be in flight, and got some of that run's commits"

// Claim is a generation that a request may have to be served from.
type Claim struct {
	Generation string
	// Refusal is one that the run has met. It is served nothing more.
	Refusal string
}

// Prospect is what is known of the run that a request belongs to.
type Prospect struct {
	// Runs has the oldest first. If there are several, the request is of one of them.
	Runs []Claim
	// Unsure holds what the minion may show to be a run, and Others what an event may.
	Unsure, Others []Claim
	// Doubted is when something last showed that the first run may be over or that there may be one, or zero.
	Doubted time.Time
}

// Prospect follows Note, and changes nothing.
func (r *Runs) Prospect(caller bridge.Caller) (p Prospect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minions[caller.Minion]
	if m == nil {
		return p
	}
	runs := m.runs()
	for i, l := range m.Leases {
		claim := Claim{l.generation(), m.refusalOf(l)}
		if l.Overruled && claim.Refusal == "" {
			claim.Refusal = overruled
		}
		switch isRun := slices.Contains(runs, l); {
		case isRun && claim.Refusal != "" && (caller.Step != bridge.StepFiles || m.hasBegunAfter(i)):
			// It has failed already, and must not fail the next.
		case isRun && l != runs[0] && caller.Step == bridge.StepFiles && l.Job != nil && l.Job.StartsFirst && m.Compiled.Before(l.Taken):
			// Its job reads nothing before it has pillar, so this request is not that job's.
		case isRun:
			p.Runs = append(p.Runs, claim)
		case l.isUnsure() && !m.isExpected(caller):
			p.Unsure = append(p.Unsure, Claim{Generation: l.Generation})
		default:
			p.Others = append(p.Others, Claim{Generation: l.Generation})
		}
	}
	p.Doubted = m.doubted(runs)
	return p
}

// hasBegunAfter reports whether a run has surely begun since the lease at an index.
func (m *minion) hasBegunAfter(index int) bool {
	return slices.ContainsFunc(m.Leases[index+1:], func(l *lease) bool { return l.isRun(true) && l.looksLikeRun() })
}

// doubted takes the time of a published job from its event, so that a whole fleet shares one wait for its answers.
func (m *minion) doubted(runs []*lease) (at time.Time) {
	isWithinRun := false
	for _, l := range m.Leases {
		switch {
		case l.adopts() && l.Adopted != l.Generation && l.Job == nil:
			at = latest(at, l.Taken) // only salt-call has that pillar
		case !isWithinRun && !l.isUnsure():
		case l.Job.isPublished():
			at = latest(at, l.Job.Published)
		case l.StartedBy == nil && (l.Started || !l.Compiled.IsZero()):
			at = latest(at, l.Taken)
		}
		if isWithinRun && slices.Contains(runs, l) && !at.After(m.answered) {
			at = l.Taken // it has begun since the last answer
		}
		isWithinRun = isWithinRun || slices.Contains(runs, l)
		if (isWithinRun || l.isUnsure()) && m.sent.After(l.Taken) {
			at = latest(at, m.sent)
		}
	}
	if !at.After(m.answered) {
		return time.Time{}
	}
	return at
}

// Overrule records that a request was answered from the first run, or if there is none from
// the newest generation. A lease on another generation cannot become a sound run after that.
func (r *Runs) Overrule(caller bridge.Caller, generation string) {
	id := caller.Minion
	r.mu.Lock()
	defer r.mu.Unlock()
	m, changed := r.minions[id], false
	if m == nil || m.isExpected(caller) {
		return
	}
	runs := m.runs()
	for _, l := range m.Leases {
		mayBegin := l.Started && l.StartedBy == nil || l == m.Pillar && caller.Step == bridge.StepPillar || l.isUnsure()
		if mayBegin && !l.Overruled && l.Generation != generation && !slices.Contains(runs, l) {
			l.Overruled, changed = true, true
		}
	}
	if changed {
		r.journal.Put(id, m)
	}
}
