package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// Record puts a revision into the history, and logs each change. The caller keeps the calls in order.
func (d *Deployer) Record(rev *Revision) error {
	earlier := d.recorded
	if rev == earlier {
		return nil
	}
	serving := map[string]map[string]history.Served{}
	hasSameEnvs := earlier != nil && slices.Equal(rev.Envs(), earlier.Envs())
	for i, remote := range d.Remotes {
		if rev.Manifests[i] != nil && (!hasSameEnvs || rev.Repos[i] != earlier.Repos[i]) {
			serving[remote.ID] = remote.serving(rev.Entries[i], rev.Envs())
		}
	}
	d.recorded = rev
	changes, err := d.Book.Note(serving, d.Config.History, time.Now())
	d.logChanges(changes)
	return err
}

// serving leaves out the environments to which the entry gives nothing.
func (r Remote) serving(entry view.Entry, envs []string) map[string]history.Served {
	serving := map[string]history.Served{}
	for _, env := range envs {
		if layer, err := entry.Served(env); err != nil {
			serving[env] = history.Served{Refused: true}
		} else if layer != nil {
			serving[env] = r.asServed(layer)
		}
	}
	return serving
}

// logChanges writes warnings, since Salt's log has no lower level by default. Environments that move together share a line.
func (d *Deployer) logChanges(changes []history.Change) {
	envs := map[string][]string{}
	for _, change := range changes {
		remote := d.Remotes[d.indexOf(change.Entry)]
		line := fmt.Sprintf("deployed %s %s: ref %q from %s to %s",
			remote.Kind, remote.Label, cmp.Or(change.New.Ref, change.Old.Ref), describe(change.Old), describe(change.New))
		envs[line] = append(envs[line], change.Env)
	}
	for _, line := range slices.Sorted(maps.Keys(envs)) {
		d.Log.Warn(fmt.Sprintf("%s, in %s", line, some(slices.Sorted(slices.Values(envs[line])))))
	}
}

func describe(served history.Served) string {
	if served.Refused {
		return "a refusal"
	}
	return cmp.Or(served.Tip.Commit.Text(), "nothing")
}

// History lists what each entry has served.
func (d *Deployer) History(args bridge.History) (bridge.Report[bridge.Timeline], error) {
	rev, report := d.Current(), NewReport[bridge.Timeline](d.Config, BothHalves)
	if args.Env != "" && !d.isKnownEnv(rev, args.Env) {
		return report, errNoEnv(args.Env)
	}
	report.Pins = d.Pinned(rev)
	if d.Config.History.Length == 0 {
		report.Errors = append(report.Errors, "gitsnap_history is 0, so no history is kept")
		return report, nil
	}
	for i, remote := range d.Remotes {
		byEnv := d.Book.Records(remote.ID)
		maps.DeleteFunc(byEnv, func(env string, _ []history.Record) bool { return args.Env != "" && env != args.Env })
		if len(byEnv) > 0 {
			Add(&report, remote, d.timeline(rev, i, byEnv))
		}
	}
	return report, nil
}

func (d *Deployer) timeline(rev *Revision, index int, byEnv map[string][]history.Record) bridge.Timeline {
	commits := map[store.ID]bool{}
	for _, records := range byEnv {
		for _, record := range records {
			commits[record.Tip.Commit] = true
		}
	}
	described, _ := d.Remotes[index].Mirror.Describe(slices.Collect(maps.Keys(commits))) // the ids still tell
	entry, isLocked, timeline := rev.Entries[index], d.LockOn(rev, index) != nil, bridge.Timeline{}
	for env, records := range byEnv {
		for _, record := range slices.Backward(records) {
			commit := record.Tip.Commit
			timeline[env] = append(timeline[env], bridge.Period{
				Update: record.Update, Since: record.Since.Format(time.RFC3339), Ref: record.Ref, Commit: commit.Text(), Refused: record.Refused,
				Subject: bridge.Printable(described[commit].Subject), Author: bridge.Printable(described[commit].Author), Bad: entry.IsBad(env, commit),
			})
		}
		timeline[env][0].Pinned = isLocked || entry.PinnedAs(env) != ""
	}
	return timeline
}
