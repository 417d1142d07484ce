package daemon

import (
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

func (s *session) update(args bridge.Update) (bridge.Report[bridge.Outcome], error) {
	report := newReport[bridge.Outcome](s.config, args)
	selected, unknown := s.selectRemotes(args)
	report.Errors = append(report.Errors, unknown...)
	for i, outcome := range s.fetch(selected, args.OncePerRun) {
		addTo(&report, s, i, outcome)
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
	for i, outcome := range s.fetch(selected, false) {
		// Entries may share a heading, and a failure must not be lost under it.
		heading := s.remotes[i].Heading
		if other := outcomes[heading].Result; other != bridge.Failed && (other == "" || outcome.Result != bridge.Unchanged) {
			outcomes[heading] = outcome
		}
	}
	return outcomes, nil
}

// fetch fetches the remotes at these indexes at once. What it reports as
// changed is being served by the time it returns.
func (s *session) fetch(selected []int, oncePerRun bool) map[int]bridge.Outcome {
	before := s.current()
	attempts := map[*mirror.Mirror]*mirror.Attempt{}
	if oncePerRun && s.config.OneRun {
		s.startPolling()
		attempts = s.fetched
	}
	for _, i := range selected {
		if m := s.mirrorAt[i]; attempts[m] == nil {
			attempts[m] = m.Update()
		}
	}
	// Only now, so that a cold remote's first poll is the fetch just asked for.
	s.startPolling()
	failures := map[int]error{}
	for _, i := range selected {
		failures[i] = attempts[s.mirrorAt[i]].Wait()
	}

	after := s.current()
	outcomes := map[int]bridge.Outcome{}
	for _, i := range selected {
		summary := after.summary(i)
		outcome := bridge.Outcome{
			Result:  bridge.Unchanged,
			Changes: changes(before.summary(i).Commits, summary.Commits),
			Error:   faultText(failures[i], summary.Problems),
		}
		if withheld := s.withheld(i); outcome.Error == "" && withheld != "" {
			outcome.Error, outcome.Locked = withheld, true
		}
		if outcome.Error != "" {
			outcome.Result = bridge.Failed
		} else if len(outcome.Changes) > 0 {
			outcome.Result = bridge.Changed
		}
		outcomes[i] = outcome
	}
	return outcomes
}

// selectRemotes returns indexes into s.remotes, and an error for each name that matches none.
func (s *session) selectRemotes(args bridge.Update) (selected []int, unknown []string) {
	matched := map[string]bool{}
	for i, remote := range s.remotes {
		if s.isFileRemote(i) && !args.Fileserver || !s.isFileRemote(i) && !args.Pillar {
			continue
		}
		isNamed := false
		for _, name := range args.Names {
			if name == remote.Label || remote.Answers(name) {
				isNamed, matched[name] = true, true
			}
		}
		if isNamed || len(args.Names) == 0 {
			selected = append(selected, i)
		}
	}
	for _, name := range args.Names {
		if !matched[name] {
			unknown = append(unknown, fmt.Sprintf("no remote is named %q. salt-run gitsnap.status lists them", config.Redact(name)))
		}
	}
	return selected, unknown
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
