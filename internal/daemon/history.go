package daemon

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

// purgePatience outlasts the minute for which a generation stays on the shelf.
const purgePatience = 75 * time.Second

// recorders returns the sessions whose commits go into the history: the master's if there is
// one, so that a salt-run with an edited config leaves no trace of what minions never got.
func (d *daemon) recorders() []*session {
	return slices.DeleteFunc(d.sessions.list(), func(s *session) bool { return s.config.OneRun || !s.hasTakenOver.Load() || !s.isInForce() })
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
	endGroup := d.deployments.Book.Group()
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
		if d.ctx.Err() == nil {
			d.warnNoHistory(s.deployer.Record(&s.latest().Revision))
		}
	}
}

func (d *daemon) trimHistory() {
	for _, s := range d.recorders() {
		if len(s.remotes) > 0 {
			d.warnNoHistory(d.deployments.Book.Trim(s.deployer.IDs(), s.config.History, time.Now()))
		}
	}
}

func (d *daemon) warnNoHistory(err error) {
	if err != nil {
		d.warnOnce(fmt.Sprintf("cannot write the history (%v), so a restart would lose its newest part. "+
			"Check the free space and the owner of cachedir", store.RootCause(err)))
	}
}

// purgeHistory forgets first, so that a later compaction finishes the job if the remote is down now.
func (s *session) purgeHistory() (purged bridge.Purged) {
	d := s.daemon
	if purged.Errors = deploy.NewReport[bridge.Change](s.config, deploy.BothHalves).Errors; len(purged.Errors) > 0 {
		return purged
	}
	fail := func(err error) {
		if err != nil {
			purged.Errors = append(purged.Errors, bridge.ErrorText(err))
		}
	}
	// The force-push that removed a secret may not have been fetched yet.
	all, _ := s.deployer.Select(deploy.BothHalves)
	s.fetch(all, bridge.Update{})
	d.recordHistory()
	var inUse []string
	for _, other := range append(d.recorders(), s) {
		inUse = append(inUse, other.deployer.IDs()...)
	}
	dropped, err := d.deployments.Book.Purge(inUse)
	d.warnNoHistory(err)
	fail(err)
	d.holds.runs.ReleaseLost("its commits were purged while its minion was silent")
	if !d.awaitOlderRuns() {
		purged.Errors = append(purged.Errors, "state runs in flight still hold older commits. Purge again when salt-run gitsnap.status lists no such run")
	}
	stores := map[string]*mirror.Mirror{}
	for _, remote := range s.deployer.Remotes {
		stores[remote.Mirror.Key] = remote.Mirror
	}
	for _, key := range slices.Sorted(maps.Keys(stores)) {
		fail(stores[key].Purge())
	}
	pinned, err := d.registry.RemoveUnused(d.Retention)
	fail(err)
	purged.Dropped, purged.Held = dropped, s.holdsOnOlder(s.current())
	for _, dir := range pinned {
		purged.Held = append(purged.Held, fmt.Sprintf("%s is of a remote that the config no longer has, and a pin or a lock keeps it. "+
			"Lift that, or delete the directory", dir))
	}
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
		for _, env := range g.HeldBack(i) {
			held = append(held, fmt.Sprintf("remote %s: environment %q is pinned. Run salt-run gitsnap.unpin", remote.Source.URL, env))
		}
		if withheld := s.withheld(g, i); withheld != "" {
			held = append(held, withheld)
		}
		held = append(held, g.summary(i).Problems...)
	}
	return bridge.AllPrintable(slices.Compact(held))
}
