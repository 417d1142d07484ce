// Package update fetches remotes because somebody asked, and says what that has changed in what is served.
package update

import (
	"cmp"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
)

// Updater acts for one config, whose remotes must be open.
type Updater struct {
	Revisions   *revision.Builder
	Deployments *deploy.State
	// Stopping is closed when the daemon is.
	Stopping <-chan struct{}
}

// Update returns once the new commits are served. A wait for a commit ends early if isAbandoned.
func (u Updater) Update(args bridge.Update, isAbandoned func() bool) (bridge.Report[bridge.Outcome], error) {
	set := u.Revisions.Remotes
	selected, unknown := set.Select(args)
	report := bridge.Report[bridge.Outcome]{Errors: append(set.Faults(args.Fileserver, args.Pillar), unknown...)}
	prefix, err := deploy.ParseCommit(args.Commit)
	if args.Commit != "" && err != nil {
		return report, err
	}
	defer u.Deployments.AsOneUpdate()()
	before := u.Revisions.Newest()
	failures := set.Fetch(selected, args)
	if args.Commit != "" {
		timeout := cmp.Or(time.Duration(args.Timeout*float64(time.Second)), defaultTimeout)
		if report.Served, err = u.awaitCommit(wanted{prefix, args.Env, selected}, timeout, failures, isAbandoned); err != nil {
			report.Errors = append(report.Errors, bridge.ErrorText(err))
		}
	}
	after := u.Revisions.Newest()
	report.Warnings = deploy.StuckTrials(after.Pins)
	for _, remote := range selected {
		report.Add(remote.Key(), outcomeOf(before.Of(remote), after.Of(remote), failures[remote]))
	}
	return report, nil
}

// UpdatePillar selects as git_pillar.update does, but an __env__ entry serves every branch and so matches any.
func (u Updater) UpdatePillar(args bridge.UpdatePillar) (map[string]bridge.Outcome, error) {
	set := u.Revisions.Remotes
	if err := set.Config.PillarErr; err != nil {
		return nil, err
	}
	selected := slices.DeleteFunc(slices.Clone(set.All), func(r *remotes.Remote) bool {
		return r.Pillar == nil || args.Branch != "" && r.Pillar.Ref != args.Branch && r.Pillar.Ref != config.DynamicEnv ||
			args.Repo != "" && !r.Answers(args.Repo)
	})
	defer u.Deployments.AsOneUpdate()()
	before := u.Revisions.Newest()
	failures := set.Fetch(selected, bridge.Update{})
	after, outcomes := u.Revisions.Newest(), map[string]bridge.Outcome{}
	for _, remote := range selected {
		// Entries may share a heading, and a failure must not be lost under it.
		outcome, other := outcomeOf(before.Of(remote), after.Of(remote), failures[remote]), outcomes[remote.Heading].Result
		if other != bridge.Failed && (other == "" || outcome.Result == bridge.Changed || outcome.Result == bridge.Failed) {
			outcomes[remote.Heading] = outcome
		}
	}
	return outcomes, nil
}

func outcomeOf(before, after *revision.State, failure error) bridge.Outcome {
	summary := after.Summary()
	outcome := bridge.Outcome{
		Result:  bridge.Unchanged,
		Changes: revision.Changes(before.Summary().Commits, summary.Commits),
		Error:   revision.FaultText(failure, summary),
		Pinned:  after.HeldBack(), ValidateOutput: summary.Outputs,
	}
	if message := after.LockedOut(""); outcome.Error == "" && message != "" {
		outcome.Error, outcome.Locked = message, true
	}
	switch {
	case outcome.Error != "":
		outcome.Result = bridge.Failed
	case len(outcome.Changes) > 0:
		outcome.Result = bridge.Changed
	case len(outcome.Pinned) > 0:
		outcome.Result = bridge.Held
	}
	return outcome
}
