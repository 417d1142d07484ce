package lease

import (
	"slices"

	"gitsnap/bridge"
)

// A job of salt-call or the scheduler is placed by the minion's clock alone. Requests tell that only to
// the second, so within the second in which the job began, the order of the requests has to decide.

// leaseOfLocal finds the first lease since the job began. It is -1 if there is none yet.
func (m *minion) leaseOfLocal(reported bridge.Job) (index int, isPlaced bool) {
	began := timeOf(reported.JID).Unix()
	if !reported.Local || began <= 0 || slices.ContainsFunc(m.Leases, func(l *lease) bool { return l.Clock == 0 }) {
		return -1, false
	}
	index = -1
	for i, l := range m.Leases {
		switch {
		case !l.Started && !l.Unsure, m.isPredecessors(i, reported):
		case reported.IsSaltCall && l.Unsure && l.Clock <= began && began-l.Clock < int64(adoptWithin.Seconds()):
			// It has its pillar before its id. A compile that was served would have overruled the one before.
			if index < 0 || l.Clock < began || m.Leases[index].Overruled {
				index = i
			}
		case l.Clock >= began && index < 0:
			return i, true
		}
	}
	return index, true
}

// isPredecessors reports whether a lease from the second in which a local job began is surely of an earlier run.
func (m *minion) isPredecessors(index int, reported bridge.Job) bool {
	l := m.Leases[index]
	if !reported.Local || l.Clock != timeOf(reported.JID).Unix() {
		return false
	}
	if l.Job != nil && !l.Job.isPublished() && l.Job.JID != "" && !l.isOf(reported.JID) {
		return true
	}
	// A scheduled run compiles pillar before it starts anything else.
	compilesFirst := !reported.IsSaltCall && newJob(reported, l.Taken).StartsFirst
	return compilesFirst && l.Started && !l.looksLikeRun() && slices.ContainsFunc(m.Leases[index+1:], func(next *lease) bool {
		return next.Started && next.StartedBy == nil && !next.Taken.After(m.answered) &&
			(l.NextCompile.IsZero() || l.NextCompile.After(next.Taken))
	})
}
