package daemon

import (
	"cmp"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

func (s *session) update(args bridge.Update, isAbandoned func() bool) (bridge.Report[bridge.Outcome], error) {
	report := deploy.NewReport[bridge.Outcome](s.config, args)
	selected, unknown := s.deployer.Select(args)
	report.Errors = append(report.Errors, unknown...)
	if _, err := deploy.ParseCommit(args.Commit); args.Commit != "" && err != nil {
		return report, err
	}
	defer s.daemon.asOneUpdate()()
	before := s.current()
	failures := s.fetch(selected, args)
	if args.Commit != "" {
		var err error
		if report.Served, err = s.awaitCommit(args, selected, failures, isAbandoned); err != nil {
			report.Errors = append(report.Errors, bridge.ErrorText(err))
		}
	}
	for i, outcome := range s.outcomes(before, failures) {
		deploy.Add(&report, s.deployer.Remotes[i], outcome)
	}
	if args.Fileserver {
		if err := s.awaitAutoSync(); err != nil {
			report.Errors = append(report.Errors, err.Error())
		}
	}
	return report, nil
}

// updatePillar selects as git_pillar.update does, but an __env__ entry serves every branch and so matches any.
func (s *session) updatePillar(args bridge.UpdatePillar) (map[string]bridge.Outcome, error) {
	if err := s.config.PillarErr; err != nil {
		return nil, err
	}
	var selected []int
	index := len(s.config.Fileserver.Remotes)
	for _, block := range s.config.Pillar {
		for _, remote := range block.Remotes {
			if (args.Branch == "" || remote.Ref == args.Branch || remote.Ref == config.DynamicEnv) &&
				(args.Repo == "" || remote.Answers(args.Repo)) {
				selected = append(selected, index)
			}
			index++
		}
	}
	outcomes := map[string]bridge.Outcome{}
	defer s.daemon.asOneUpdate()()
	before := s.current()
	for i, outcome := range s.outcomes(before, s.fetch(selected, bridge.Update{})) {
		// Entries may share a heading, and a failure must not be lost under it.
		heading := s.remotes[i].Heading
		if other := outcomes[heading].Result; other != bridge.Failed && (other == "" || outcome.Result == bridge.Changed || outcome.Result == bridge.Failed) {
			outcomes[heading] = outcome
		}
	}
	return outcomes, nil
}

// fetch fetches the remotes at these indexes at once, and has an error or nil for
// each. What they have brought is judged, and being served, by the time it returns.
func (s *session) fetch(selected []int, how bridge.Update) map[int]error {
	attempts := map[*mirror.Mirror]*mirror.Attempt{}
	if how.OncePerRun && s.config.OneRun {
		s.startPolling()
		attempts = s.fetched
	}
	for _, i := range selected {
		if m := s.deployer.Remotes[i].Mirror; attempts[m] == nil {
			attempts[m] = m.Update()
		}
	}
	// Only now, so that a cold remote's first poll is the fetch just asked for.
	s.startPolling()
	failures, reviews := map[int]error{}, map[*mirror.Warden]*mirror.Attempt{}
	for _, i := range selected {
		failures[i] = attempts[s.deployer.Remotes[i].Mirror].Wait()
		// Entries that share a warden are rechecked once.
		warden := s.deployer.Remotes[i].Warden
		reviews[warden] = warden.Review(how.Recheck && reviews[warden] == nil)
	}
	for _, i := range selected {
		failures[i] = cmp.Or(failures[i], reviews[s.deployer.Remotes[i].Warden].Wait())
		s.settle(i)
	}
	return failures
}

func (s *session) outcomes(before *generation, failures map[int]error) map[int]bridge.Outcome {
	after := s.current()
	outcomes := map[int]bridge.Outcome{}
	for i := range failures {
		summary := after.summary(i)
		outcome := bridge.Outcome{
			Result:  bridge.Unchanged,
			Changes: changes(before.summary(i).Commits, summary.Commits),
			Error:   faultText(failures[i], summary.Problems),
			Pinned:  after.HeldBack(i), ValidateOutput: summary.Outputs,
		}
		if withheld := s.withheld(after, i); outcome.Error == "" && withheld != "" {
			outcome.Error, outcome.Locked = withheld, true
		}
		switch {
		case outcome.Error != "":
			outcome.Result = bridge.Failed
		case len(outcome.Changes) > 0:
			outcome.Result = bridge.Changed
		case len(outcome.Pinned) > 0:
			outcome.Result = bridge.Held
		}
		outcomes[i] = outcome
	}
	return outcomes
}

func changes(before, after map[string]store.ID) map[string]bridge.Change {
	changed := map[string]bridge.Change{}
	for name, commit := range before {
		if after[name] != commit {
			changed[name] = bridge.Change{Old: commit.String()}
		}
	}
	for name, commit := range after {
		if before[name] != commit {
			changed[name] = bridge.Change{Old: changed[name].Old, New: commit.String()}
		}
	}
	return changed
}
