package runs

import (
	"slices"

	"gitsnap/bridge"
)

// A job of salt-call or the scheduler is placed by the minion's clock alone. Requests tell that only to
// the second, so within the second in which the job began, the order of the requests has to decide.

// candidateOfLocal finds the first candidate since the job began. It is -1 if there is none yet.
// Where starts are seen, it is one of those: a bare compile is then Unsure only because it may be a published job's.
func (m *minion) candidateOfLocal(reported bridge.Job, hidesStarts bool) (index int, isPlaced bool) {
	began := timeOf(reported.JID).Unix()
	if !reported.Local || began <= 0 || slices.ContainsFunc(m.Candidates, func(c *candidate) bool { return c.Clock == 0 }) {
		return -1, false
	}
	index = -1
	for i, c := range m.Candidates {
		switch {
		case !c.Started && (!c.Unsure || !hidesStarts), m.isPredecessors(i, reported):
		case reported.IsSaltCall && c.Unsure && c.Clock <= began && began-c.Clock < int64(adoptWithin.Seconds()):
			// It has its pillar before its id. A compile that was served would have overruled the one before.
			if index < 0 || c.Clock < began || m.Candidates[index].Overruled {
				index = i
			}
		case c.Clock >= began && index < 0:
			return i, true
		}
	}
	return index, true
}

// isPredecessors reports whether a candidate from the second in which a local job began is surely of an earlier run.
func (m *minion) isPredecessors(index int, reported bridge.Job) bool {
	c := m.Candidates[index]
	if !reported.Local || c.Clock != timeOf(reported.JID).Unix() {
		return false
	}
	if c.Job != nil && !c.Job.isPublished() && c.Job.JID != "" && !c.isOf(reported.JID) {
		return true
	}
	// A scheduled run compiles pillar before it starts anything else.
	compilesFirst := !reported.IsSaltCall && newJob(reported, c.Taken).StartsFirst
	return compilesFirst && c.Started && !c.looksLikeRun() && slices.ContainsFunc(m.Candidates[index+1:], func(next *candidate) bool {
		return next.Started && next.StartedBy == nil && !next.Taken.After(m.Answered) &&
			(c.NextCompile.IsZero() || c.NextCompile.After(next.Taken))
	})
}
