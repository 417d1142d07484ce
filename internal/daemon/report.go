package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/lease"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

// update fetches the selected remotes at once. What it reports as changed is
// being served by the time it returns.
func (s *session) update(args bridge.Update) (bridge.Report[bridge.Outcome], error) {
	report := newReport[bridge.Outcome](s.config, args)
	selected, unknown := s.selectRemotes(args)
	report.Errors = append(report.Errors, unknown...)

	before := s.current()
	attempts := map[*mirror.Mirror]*mirror.Attempt{}
	for _, i := range selected {
		if m := s.mirrors[s.remotes[i]]; attempts[m] == nil {
			attempts[m] = m.Update()
		}
	}
	// Only now, so that a cold remote's first poll is the fetch just asked for.
	s.startPolling()
	failures := map[*mirror.Mirror]error{}
	for m, attempt := range attempts {
		failures[m] = attempt.Wait()
	}

	after := s.current()
	for _, i := range selected {
		summary := after.summary(i)
		outcome := bridge.Outcome{
			Result:  bridge.Unchanged,
			Changes: changes(before.summary(i).Commits, summary.Commits),
			Error:   faultText(failures[s.mirrors[s.remotes[i]]], summary.Problems),
		}
		if outcome.Error != "" {
			outcome.Result = bridge.Failed
		} else if len(outcome.Changes) > 0 {
			outcome.Result = bridge.Changed
		}
		addTo(&report, s, i, outcome)
	}
	if args.Fileserver {
		if err := s.awaitAutoSync(); err != nil {
			report.Errors = append(report.Errors, err.Error())
		}
	}
	return report, nil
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
			if slices.Contains([]string{remote.Label, remote.Name, remote.Source.URL}, name) {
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

func (s *session) status() bridge.Report[bridge.Status] {
	report := newReport[bridge.Status](s.config, bridge.Update{Fileserver: true, Pillar: true})
	s.awaitWarm()
	report.Runs = s.daemon.holds.runs.InFlight()
	g := s.current()
	for i, remote := range s.remotes {
		m, summary := s.mirrors[remote], g.summary(i)
		status := bridge.Status{State: bridge.StateOK, Commits: map[string]string{}}
		for name, commit := range summary.Commits {
			status.Commits[name] = commit.String()
		}
		if last := m.LastSuccess(); !last.IsZero() {
			status.LastSuccess = new(last.UTC().Format(time.RFC3339))
		}
		if fault := faultText(m.Failure(), summary.Problems); fault != "" {
			status.State, status.LastError = bridge.StateFailing, &fault
		} else if g.manifests[i] == nil {
			status.State = bridge.StateFetching
		}
		status.Warning = printable(summary.Advice)
		addTo(&report, s, i, status)
	}
	return report
}

// faultText prefers a failed fetch to the problems of the refs that an earlier one brought.
func faultText(failure error, problems []string) string {
	return cmp.Or(errorText(failure), printable(strings.Join(problems, "; ")))
}

func (s *session) isFileRemote(index int) bool { return index < len(s.config.Fileserver.Remotes) }

func (s *session) half(index int) string {
	if s.isFileRemote(index) {
		return lease.Fileserver
	}
	return lease.Pillar
}

// newReport starts a report with the faults of the selected halves of the config.
func newReport[T any](parsed *config.Config, halves bridge.Update) bridge.Report[T] {
	report := bridge.Report[T]{Fileserver: map[string]T{}, Pillar: map[string]T{}}
	if halves.Fileserver && parsed.FileserverErr != nil {
		report.Errors = append(report.Errors, errorText(parsed.FileserverErr))
	}
	if halves.Pillar && parsed.PillarErr != nil {
		report.Errors = slices.Compact(append(report.Errors, errorText(parsed.PillarErr)))
	}
	if halves.Fileserver && halves.Pillar && len(report.Errors)+len(parsed.Fileserver.Remotes)+len(parsed.Pillar) == 0 {
		report.Errors = []string{config.NoRemotes}
	}
	return report
}

func addTo[T any](report *bridge.Report[T], s *session, index int, value T) {
	if s.isFileRemote(index) {
		report.Fileserver[s.remotes[index].Label] = value
	} else {
		report.Pillar[s.remotes[index].Label] = value
	}
}
