package daemon

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/history"
	"gitsnap/internal/mirror"
)

// purgePatience outlasts the minute for which a generation stays on the shelf.
const purgePatience = 75 * time.Second

// recorders returns the sessions whose commits go into the history: the master's if it has any, so
// that a salt-run with an edited config leaves no trace of what minions never got.
func (d *daemon) recorders() []*session {
	sessions := d.sessions.ofMaster()
	if len(sessions) == 0 {
		sessions = d.sessions.list()
	}
	return slices.DeleteFunc(sessions, func(s *session) bool { return s.config.OneRun || !s.acquired.Load() })
}

func (d *daemon) recordAfterChanges() {
	for {
		select {
		case <-d.unrecorded:
			d.recordHistory()
		case <-d.ctx.Done():
			return
		}
	}
}

func (d *daemon) recordHistory() {
	d.recording.Lock()
	defer d.recording.Unlock()
	d.record(d.recorders())
}

// asOneUpdate makes one step of the history of all that changes until end is called, which does not wait for the disk.
func (d *daemon) asOneUpdate() (end func()) {
	d.recordHistory()
	endGroup := d.book.Group()
	return func() {
		d.recording.Lock()
		go func(sessions []*session) {
			defer d.recording.Unlock()
			defer endGroup()
			d.record(sessions)
		}(d.recorders())
	}
}

// record is called with d.recording.
func (d *daemon) record(sessions []*session) {
	for _, s := range sessions {
		g, earlier := s.latest(), s.recorded
		if g == earlier || s.config.History.Length == 0 || d.ctx.Err() != nil {
			continue
		}
		serving := map[string]map[string]history.Served{}
		hasSameEnvs := earlier != nil && slices.Equal(g.envs(), earlier.envs())
		for i, remote := range s.remotes {
			if g.manifests[i] != nil && (!hasSameEnvs || g.repos[i] != earlier.repos[i]) {
				serving[remote.ID] = s.serving(g, i, g.envs())
			}
		}
		s.recorded = g
		d.warnNoHistory(d.book.Note(serving, s.config.History, time.Now()))
	}
}

func (d *daemon) trimHistory() {
	for _, s := range d.recorders() {
		if len(s.remotes) > 0 {
			d.warnNoHistory(d.book.Trim(s.entryIDs(), s.config.History, time.Now()))
		}
	}
}

func (d *daemon) warnNoHistory(err error) {
	if err != nil {
		d.warnOnce(fmt.Sprintf("cannot write the history (%v), so a restart would lose its newest part. "+
			"Check the free space and the owner of cachedir", rootCause(err)))
	}
}

func (s *session) history(args bridge.History) (bridge.Report[bridge.Timeline], error) {
	s.awaitFirstFetch()
	s.daemon.recordHistory()
	g, report := s.current(), newReport[bridge.Timeline](s.config, bothHalves)
	if args.Env != "" && !s.isKnownEnv(g, args.Env) {
		return report, fmt.Errorf("there is no environment %q. salt-run gitsnap.status lists them", args.Env)
	}
	if s.config.History.Length == 0 {
		report.Errors = append(report.Errors, "gitsnap_history is 0, so no history is kept")
	}
	for i, remote := range s.remotes {
		timeline := bridge.Timeline{}
		for env, records := range s.daemon.book.Records(remote.ID) {
			for _, record := range slices.Backward(records) {
				if args.Env == "" || env == args.Env {
					timeline[env] = append(timeline[env], bridge.Period{
						Update: record.Update, Since: record.Since.Format(time.RFC3339),
						Ref: record.Ref, Commit: idText(record.Tip.Commit), Refused: record.Refused,
					})
				}
			}
		}
		if len(timeline) > 0 {
			addTo(&report, s, i, timeline)
		}
	}
	report.Pins = s.pinsOf(g)
	return report, nil
}

// purgeHistory forgets first, so that a later compaction finishes the job if the remote is down now.
func (s *session) purgeHistory() (purged bridge.Purged) {
	d := s.daemon
	if purged.Errors = newReport[bridge.Change](s.config, bothHalves).Errors; len(purged.Errors) > 0 {
		return purged
	}
	fail := func(err error) {
		if err != nil {
			purged.Errors = append(purged.Errors, errorText(err))
		}
	}
	// The force-push that removed a secret may not have been fetched yet.
	all, _ := s.selectRemotes(bothHalves)
	s.fetch(all, bridge.Update{})
	d.recordHistory()
	var inUse []string
	for _, other := range append(d.recorders(), s) {
		inUse = append(inUse, other.entryIDs()...)
	}
	dropped, err := d.book.Purge(inUse)
	d.warnNoHistory(err)
	fail(err)
	d.holds.runs.ReleaseLost("its commits were purged while its minion was silent")
	if !d.awaitOlderRuns() {
		purged.Errors = append(purged.Errors, "state runs in flight still hold older commits. Purge again when salt-run gitsnap.status lists no such run")
	}
	stores := map[string]*mirror.Mirror{}
	for _, m := range s.mirrorAt {
		stores[m.Key] = m
	}
	for _, key := range slices.Sorted(maps.Keys(stores)) {
		fail(stores[key].Purge())
	}
	fail(d.registry.Collect(d.Retention))
	purged.Dropped, purged.Held = dropped, s.holdsOnOlder(s.current())
	return purged
}

// awaitOlderRuns reports whether the generations that are outdated now have left the shelf.
func (d *daemon) awaitOlderRuns() bool {
	older := d.holds.shelf.Names()
	for _, s := range d.sessions.list() {
		if s.acquired.Load() && len(older) > 0 {
			newest := s.nameOf(s.current())
			older = slices.DeleteFunc(older, func(name string) bool { return name == newest })
		}
	}
	for deadline := time.Now().Add(purgePatience); ; time.Sleep(watchInterval) {
		kept := d.holds.shelf.Names()
		if isHeld := slices.ContainsFunc(older, func(name string) bool { return slices.Contains(kept, name) }); !isHeld {
			return true
		} else if time.Now().After(deadline) || d.ctx.Err() != nil {
			return false
		}
	}
}

func (s *session) holdsOnOlder(g *generation) (held []string) {
	for i, remote := range s.remotes {
		for _, env := range s.heldBack(g, i) {
			held = append(held, fmt.Sprintf("remote %s: environment %q is pinned. Run salt-run gitsnap.unpin", remote.Source.URL, env))
		}
		if withheld := s.withheld(i); withheld != "" {
			held = append(held, withheld)
		}
		held = append(held, g.summary(i).Problems...)
	}
	return allPrintable(slices.Compact(held))
}
