package deploy

import (
	"fmt"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/view"
)

// NewReport starts a report with the faults of the selected halves of the config.
func NewReport[T any](parsed *config.Config, halves bridge.Update) bridge.Report[T] {
	report := bridge.Report[T]{Fileserver: map[string]T{}, Pillar: map[string]T{}}
	if halves.Fileserver && parsed.FileserverErr != nil {
		report.Errors = append(report.Errors, bridge.ErrorText(parsed.FileserverErr))
	}
	if halves.Pillar && parsed.PillarErr != nil {
		report.Errors = slices.Compact(append(report.Errors, bridge.ErrorText(parsed.PillarErr)))
	}
	if halves.Fileserver && halves.Pillar && len(report.Errors)+len(parsed.Fileserver.Remotes)+len(parsed.Pillar) == 0 {
		report.Errors = []string{config.NoRemotes}
	}
	return report
}

// Add puts a remote's value into its half of a report.
func Add[T any](report *bridge.Report[T], remote Remote, value T) {
	if remote.Kind == bridge.KindFileserver {
		report.Fileserver[remote.Label] = value
	} else {
		report.Pillar[remote.Label] = value
	}
}

// Pinned describes each pin, and says how far behind it is.
func (d *Deployer) Pinned(rev *Revision) map[string]bridge.Pinned {
	pins := map[string]bridge.Pinned{}
	for env, held := range rev.Pins.All() {
		commits, top := NewReport[bridge.PinnedCommit](d.Config, bridge.Update{}), held.Top()
		pinned := bridge.Pinned{Signed: signedOf(held), By: byOf(held), Fileserver: commits.Fileserver, Pillar: commits.Pillar}
		if held.Above != nil {
			pinned.AlsoPinned = new(signedOf(top))
		}
		for i, remote := range d.Remotes {
			newest := commitOf(rev.Entries[i].Newest(env))
			served, isHeld := top.Serving[remote.ID]
			commit := bridge.PinnedCommit{
				Commit: served.Tip.Commit.Text(), Newest: newest.Text(), NewestIsBad: slices.Contains(rev.Pins.Bad[env], newest),
			}
			switch {
			case commit == bridge.PinnedCommit{} || !isHeld && slices.Contains(top.Others, remote.ID):
				continue
			case !isHeld:
				pinned.NotHeld = append(pinned.NotHeld, remote.Label)
				continue
			case !newest.IsZero():
				commit.Behind, _ = remote.Mirror.Behind(served.Tip.Commit, newest) // the ids still tell
			}
			Add(&commits, remote, commit)
		}
		for _, other := range rev.Envs() {
			follows := func(entry view.Entry) bool { return entry.PinnedAs(other) == env }
			if held.Lends && other != env && slices.ContainsFunc(rev.Entries, follows) {
				pinned.Followers = append(pinned.Followers, other)
			}
		}
		pins[env] = pinned
	}
	return pins
}

// StrayLocks warns of each lock on a remote that the config does not have.
func (d *Deployer) StrayLocks(rev *Revision) (warnings []string) {
	for _, id := range d.strayLocks(rev.Pins) {
		warnings = append(warnings, fmt.Sprintf("%s is locked, and no longer in gitfs_remotes. Run salt-run fileserver.clear_lock", rev.Pins.Locks[id].URL))
	}
	return slices.Compact(warnings)
}
