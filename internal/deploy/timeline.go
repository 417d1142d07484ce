package deploy

import (
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// Timelines lists what each entry has served.
func (d *Deployer) Timelines(args bridge.History) (bridge.Report[bridge.Timeline], error) {
	rev, report := d.current(), bridge.Report[bridge.Timeline]{Errors: d.remotes.AllFaults()}
	if args.Env != "" && !d.isKnownEnv(rev, args.Env) {
		return report, errNoEnv(args.Env)
	}
	report.Pins = Pinned(rev)
	if d.remotes.Config.History.Length == 0 {
		report.Errors = append(report.Errors, "gitsnap_history is 0, so no history is kept")
		return report, nil
	}
	for _, s := range rev.Remotes {
		byEnv := d.History.Records(s.ID)
		maps.DeleteFunc(byEnv, func(env string, _ []history.Record) bool { return args.Env != "" && env != args.Env })
		if len(byEnv) > 0 {
			report.Add(s.Key(), timelineOf(s, byEnv))
		}
	}
	return report, nil
}

func timelineOf(s *revision.State, byEnv map[string][]history.Record) bridge.Timeline {
	commits := map[store.ID]bool{}
	for _, records := range byEnv {
		for _, record := range records {
			commits[record.Tip.Commit] = true
		}
	}
	described, _ := s.Mirror.Describe(slices.Collect(maps.Keys(commits))) // the ids still tell
	_, isLocked := s.Lock()
	timeline := bridge.Timeline{}
	for env, records := range byEnv {
		for _, record := range slices.Backward(records) {
			commit := record.Tip.Commit
			timeline[env] = append(timeline[env], bridge.Period{
				Update: record.Update, Since: record.Since.Format(time.RFC3339), Ref: record.Ref, Commit: commit.Text(), Refused: record.Refused,
				Subject: bridge.Printable(described[commit].Subject), Author: bridge.Printable(described[commit].Author), Bad: s.IsBad(env, commit),
			})
		}
		timeline[env][0].Pinned = isLocked || s.PinnedAs(env) != ""
	}
	return timeline
}
