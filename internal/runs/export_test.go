package runs

import (
	"fmt"
	"strings"
)

// Dump shows what is known of a minion, for a test that has failed.
func (r *Runs) Dump(id string) string {
	var text strings.Builder
	name := func(j *job) string {
		if j == nil {
			return "-"
		}
		return j.JID
	}
	for _, c := range r.minion(id).Candidates {
		fmt.Fprintf(&text, "[%s of %s, started %v by %s] ", c.revision(), name(c.Job), c.Started, name(c.StartedBy))
	}
	for _, j := range r.minion(id).Jobs {
		fmt.Fprintf(&text, "open %s ", j.JID)
	}
	return text.String()
}
