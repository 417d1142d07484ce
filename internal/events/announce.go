package events

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

type announced struct {
	// Commits is keyed by ref, and is nil before the first fetch.
	Commits map[string]store.ID `json:"commits"`
	Failing bool                `json:"failing,omitempty"`
}

// Announce queues an event, which the relay fires as salt/gitsnap/<tag>.
func (r *Relay) Announce(tag string, data map[string]any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) < maxEvents {
		r.events = append(r.events, bridge.Event{Tag: tag, Data: data})
	}
}

func (r *Relay) announceRuns(revisions *revision.Builder) {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	r.runs.ReportEnded(time.Now(), func(run runs.Ended) {
		r.onEnded(revisions, run)
		if run.How == runs.Lost {
			r.log.Warn(fmt.Sprintf("lost track of the state run that began on %q at %s: the minion has given no sign of life for gitsnap_hold_timeout",
				run.Minion, run.Started))
		}
		r.Announce("run/"+run.Minion, map[string]any{
			"id": run.Minion, "jid": orNil(run.JID), "fun": orNil(run.Fun), "ended": run.How, "commits": run.Commits,
		})
	})
}

// announceRemotes queues an event for each ref that moved, and each remote that began or ceased to fail.
func (r *Relay) announceRemotes(revisions *revision.Builder) {
	_ = r.remotes.track(revisions, func(told *map[string]announced, earlier, rev *revision.Revision) (hasChanged bool, _ error) {
		if rev != earlier {
			r.summaries = map[*remotes.Remote]view.Summary{}
		}
		next := map[string]announced{}
		for _, s := range rev.Remotes {
			key := fmt.Sprintf("%s %s %s", s.Kind, s.Mirror.Key, s.Label)
			state := (*told)[key]
			announce := func(tag string, data map[string]any) {
				data["remote"], data["url"], data["kind"] = s.Label, s.Source.URL, s.Kind
				r.Announce(tag, data)
				hasChanged = true
			}
			if rev != earlier {
				r.summaries[s.Remote] = s.Summary()
			}
			summary := r.summaries[s.Remote]
			if rev != earlier && s.Manifest != nil && (state.Commits != nil || len(summary.Pending) == 0) {
				hasChanged = hasChanged || state.Commits == nil
				state.Commits = announceRefs(state.Commits, summary, rev.Pins, s.File != nil, announce)
			}
			if fault := revision.FaultText(s.Fault(), summary); fault != "" && !state.Failing {
				announce("failing", map[string]any{"error": fault})
				state.Failing = true
			} else if fault == "" && state.Failing && s.Mirror.IsHealthKnown() && len(summary.Pending) == 0 {
				announce("recovered", map[string]any{})
				state.Failing = false
			}
			next[key] = state
		}
		*told = next
		return hasChanged, nil
	})
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// announceRefs returns the served commits by ref. A first fetch changes nothing that was served, so it is no event.
func announceRefs(
	before map[string]store.ID, summary view.Summary, pins *pin.Set, hasEnvs bool, announce func(string, map[string]any),
) map[string]store.ID {
	after, envs := map[string]store.ID{}, map[string][]string{}
	// Where environments share a ref and not all are pinned, it is the others that tell of it.
	for _, ofPinned := range []bool{false, true} {
		for _, key := range slices.Sorted(maps.Keys(summary.Refs)) {
			ref, commit := summary.Refs[key], summary.Commits[key]
			if _, isPinned := pins.All()[key]; isPinned == ofPinned && (after[ref].IsZero() || after[ref] == commit) {
				after[ref], envs[ref] = commit, append(envs[ref], key)
			}
		}
	}
	if before == nil {
		return after
	}
	changed := revision.Changes(before, after)
	for _, ref := range slices.Sorted(maps.Keys(changed)) {
		data := map[string]any{"ref": ref, "old": orNil(changed[ref].Old), "new": orNil(changed[ref].New)}
		if hasEnvs {
			data["saltenvs"] = append([]string{}, slices.Sorted(slices.Values(envs[ref]))...)
		}
		announce("changed", data)
	}
	return after
}
