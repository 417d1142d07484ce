package daemon

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/lease"
)

func (s *session) status() bridge.Report[bridge.Status] {
	s.awaitWarm(everyRemote)
	return s.statusNow()
}

func (s *session) statusNow() bridge.Report[bridge.Status] {
	report := newReport[bridge.Status](s.config, bothHalves)
	report.Listeners = s.listenerStates()
	report.Runs = s.daemon.holds.runs.InFlight()
	g := s.current()
	report.Generation, report.Pins = s.generationID(g), s.pinsOf(g)
	for i, remote := range s.remotes {
		m, summary := s.mirrors[remote], g.summary(i)
		status := bridge.Status{State: bridge.StateOK, Commits: map[string]string{}}
		for name, commit := range summary.Commits {
			status.Commits[name] = commit.String()
		}
		if last := m.LastSuccess(); !last.IsZero() {
			status.LastSuccess = new(last.UTC().Format(time.RFC3339))
		}
		if fault := faultText(s.failure(i), summary.Problems); fault != "" {
			status.State, status.LastError = bridge.StateFailing, &fault
		} else if g.manifests[i] == nil || len(summary.Pending) > 0 && len(summary.Commits) == 0 {
			status.State = bridge.StateFetching
		}
		if locked := s.lockOn(i); locked != nil {
			status.LockedSince = locked.Since.Format(time.RFC3339)
		}
		status.PillarEnvs, status.Checking, status.ValidateOutput = summary.PillarEnvs, summary.Pending, summary.Outputs
		status.Warning, status.Optional = printable(summary.Advice), remote.Optional
		if remote.Source.ResolvesLFS() {
			status.Warning = cmp.Or(status.Warning, printable(m.LFSWarning(maps.Values(summary.Commits))))
		}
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
