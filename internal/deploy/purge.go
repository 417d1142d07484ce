package deploy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
)

// purgeTimeout outlasts the minute for which a revision is kept after its last use.
const purgeTimeout, purgePoll = 75 * time.Second, 250 * time.Millisecond

// Purge forgets the history, and removes from the cache what the remotes no longer have. It forgets first,
// so that a later compaction finishes the job if a remote is down now. removeUnused is the registry's.
func (d *Deployer) Purge(inFlight *runs.Runs, removeUnused func() (pinned []string, err error)) bridge.Purged {
	purged := bridge.Purged{Errors: d.remotes.AllFaults()}
	if len(purged.Errors) > 0 {
		return purged
	}
	fail := func(err error) {
		if err != nil {
			purged.Errors = append(purged.Errors, bridge.ErrorText(err))
		}
	}
	// The force-push that removed a secret may not have been fetched yet.
	d.remotes.Fetch(d.remotes.All, bridge.Update{})
	d.Record()
	var inUse []string
	for _, other := range append(d.recorders(), d) {
		inUse = append(inUse, other.remotes.IDs()...)
	}
	dropped, err := d.History.Purge(inUse)
	d.warnNoHistory(err)
	fail(err)
	inFlight.ReleaseLost("its commits were purged while its minion was silent")
	fail(d.awaitOlderRuns())
	isPurged := map[string]bool{}
	for _, remote := range d.remotes.All {
		if m := remote.Mirror; !isPurged[m.Key] {
			isPurged[m.Key] = true
			fail(m.Purge())
		}
	}
	pinned, err := removeUnused()
	fail(err)
	purged.Dropped, purged.Held = dropped, holdsOnOlder(d.revisions.Newest())
	for _, dir := range pinned {
		purged.Held = append(purged.Held, fmt.Sprintf("%s is of a remote that the config no longer has, and a pin or a lock keeps it. "+
			"Lift that, or delete the directory", dir))
	}
	return purged
}

// awaitOlderRuns returns when the revisions that are outdated now are no longer kept.
func (d *Deployer) awaitOlderRuns() error {
	kept := d.revisions.Kept
	older := kept.Names()
	for _, other := range d.deployersWhere(func(other *Deployer) bool { return other.remotes.IsOpen() && len(older) > 0 }) {
		newest := other.revisions.Newest().Name()
		older = slices.DeleteFunc(older, func(name string) bool { return name == newest })
	}
	isOlder, deadline := func(name string) bool { return slices.Contains(older, name) }, time.Now().Add(purgeTimeout)
	for ; slices.ContainsFunc(kept.Names(), isOlder); time.Sleep(purgePoll) {
		if time.Now().After(deadline) || d.ctx.Err() != nil {
			return errors.New("state runs in flight still hold older commits. Purge again when salt-run gitsnap.status lists no such run")
		}
	}
	return nil
}

func holdsOnOlder(rev *revision.Revision) (held []string) {
	for _, s := range rev.Remotes {
		for _, env := range s.HeldBack() {
			held = append(held, fmt.Sprintf("remote %s: environment %q is pinned. Run salt-run gitsnap.unpin", s.Source.URL, env))
		}
		if message := s.LockedOut(""); message != "" {
			held = append(held, message)
		}
		held = append(held, s.Summary().Faults...)
	}
	held = append(held, StuckTrials(rev.Pins)...)
	for _, trial := range rev.Pins.AllTrials() {
		if trial.IsCommit {
			held = append(held, fmt.Sprintf("commit %s is being tried. Run salt-run gitsnap.untry", trial.Ref))
		}
	}
	return bridge.AllPrintable(slices.Compact(held))
}
