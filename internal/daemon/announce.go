package daemon

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// announcer remembers what the event bus was last told of each remote. That
// is kept on disk, so that a restart neither repeats an event nor loses one.
type announcer struct {
	mu   sync.Mutex
	told map[string]announced
	// summaries belong to generation.
	generation *generation
	summaries  []view.Summary
}

type announced struct {
	// Commits is keyed by ref, and is nil before the first fetch.
	Commits map[string]store.ID `json:"commits"`
	Failing bool                `json:"failing,omitempty"`
}

func (d *daemon) announce(tag string, data map[string]any) {
	d.relay.mu.Lock()
	defer d.relay.mu.Unlock()
	if len(d.relay.events) < maxEvents {
		d.relay.events = append(d.relay.events, bridge.Event{Tag: tag, Data: data})
	}
}

func (d *daemon) announceRuns() {
	for _, run := range d.holds.runs.TakeEnded(time.Now()) {
		if run.How == runs.Lost {
			d.log.Warn(fmt.Sprintf("lost track of the state run that began on %q at %s: the minion has given no sign of life for gitsnap_hold_timeout",
				run.Minion, run.Started))
		}
		d.announce("run/"+run.Minion, map[string]any{
			"id": run.Minion, "jid": orNil(run.JID), "fun": orNil(run.Fun), "ended": run.How, "commits": run.Commits,
		})
	}
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// announceRemotes queues an event for each ref that moved, and each remote that began or ceased to fail.
func (s *session) announceRemotes() {
	a, path := &s.daemon.announcer, filepath.Join(string(s.daemon.stateDir), "announced.json")
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.told == nil {
		_ = store.ReadJSON(path, &a.told) // without it, the present is no news
	}
	g := s.current()
	hasMoved := g != a.generation
	if hasMoved {
		a.generation, a.summaries = g, make([]view.Summary, len(s.remotes))
		for i := range s.remotes {
			a.summaries[i] = g.summary(i)
		}
	}
	told, isNews := map[string]announced{}, false
	for i, remote := range s.remotes {
		m, summary := s.mirrors[remote], a.summaries[i]
		key := fmt.Sprintf("%s %s %s", s.half(i), m.Key, remote.Label)
		state := a.told[key]
		announce := func(tag string, data map[string]any) {
			data["remote"], data["url"], data["kind"] = remote.Label, remote.Source.URL, s.half(i)
			s.daemon.announce(tag, data)
		}
		if hasMoved && g.Manifests[i] != nil && (state.Commits != nil || len(summary.Pending) == 0) {
			commits := announceRefs(state.Commits, summary, g.Pins, s.isFileRemote(i), announce)
			isNews = isNews || !reflect.DeepEqual(commits, state.Commits)
			state.Commits = commits
		}
		if fault := faultText(s.failure(i), summary.Problems); fault != "" && !state.Failing {
			announce("failing", map[string]any{"error": fault})
			state.Failing, isNews = true, true
		} else if fault == "" && state.Failing && m.IsHealthKnown() && len(summary.Pending) == 0 {
			announce("recovered", map[string]any{})
			state.Failing, isNews = false, true
		}
		told[key] = state
	}
	if a.told = told; isNews {
		_ = s.daemon.stateDir.WriteJSON(path, store.Disposable, told) // at worst, an event is repeated
	}
}

// announceRefs returns the served commits by ref. A first fetch changes nothing that was served, so it is no news.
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
	changed := changes(before, after)
	for _, ref := range slices.Sorted(maps.Keys(changed)) {
		data := map[string]any{"ref": ref, "old": orNil(changed[ref].Old), "new": orNil(changed[ref].New)}
		if hasEnvs {
			data["saltenvs"] = append([]string{}, slices.Sorted(slices.Values(envs[ref]))...)
		}
		announce("changed", data)
	}
	return after
}
