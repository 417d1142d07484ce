package daemon

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
)

func (s *session) status() bridge.Report[bridge.Status] {
	s.awaitWarm(everyRemote)
	return s.statusNow()
}

func (s *session) statusNow() bridge.Report[bridge.Status] {
	report := deploy.NewReport[bridge.Status](s.config, deploy.BothHalves)
	report.Listeners = s.listenerStates()
	report.Runs = s.daemon.holds.runs.InFlight()
	if err := s.acquireMirrors(); err != nil {
		report.Errors = append(report.Errors, bridge.ErrorText(err))
		return report
	}
	g := s.current()
	report.Warnings = s.deployer.StrayLocks(&g.Revision)
	report.Generation, report.Pins = s.deployer.ID(&g.Revision), s.deployer.Pinned(&g.Revision)
	for i, remote := range s.remotes {
		m, summary := s.mirrors[remote], g.summary(i)
		status := bridge.Status{State: bridge.StateOK, Commits: map[string]string{}, Position: i + 1, Refuses: g.refuses(i)}
		if !s.isFileRemote(i) {
			status.Position -= len(s.config.Fileserver.Remotes)
		}
		for name, commit := range summary.Commits {
			status.Commits[name] = commit.String()
		}
		if last := m.LastSuccess(); !last.IsZero() {
			status.LastSuccess = new(last.UTC().Format(time.RFC3339))
		}
		if fault := faultText(s.failure(i), summary.Problems); fault != "" {
			status.State, status.LastError = bridge.StateFailing, &fault
		} else if g.Manifests[i] == nil || len(summary.Pending) > 0 && len(summary.Commits) == 0 {
			status.State = bridge.StateFetching
		} else if len(status.Refuses) > 0 {
			status.State, status.LastError = bridge.StateFailing, new(bridge.ErrorText(g.Entries[i].Refusal(status.Refuses[0])))
		}
		if lock := s.deployer.LockOn(&g.Revision, i); lock != nil {
			status.LockedSince, status.LockedBy, status.LockReason = lock.Since, lock.Who, lock.Reason
		}
		status.PillarEnvs, status.Checking, status.ValidateOutput = summary.PillarEnvs, summary.Pending, summary.Outputs
		status.Warning, status.Optional = bridge.Printable(summary.Advice), remote.Optional
		if remote.Source.ResolvesLFS() {
			status.Warning = cmp.Or(status.Warning, bridge.Printable(m.LFSWarning(maps.Values(summary.Commits))))
		}
		deploy.Add(&report, s.deployer.Remotes[i], status)
	}
	return report
}

// faultText prefers a failed fetch to the problems of the refs that an earlier one brought.
func faultText(failure error, problems []string) string {
	return cmp.Or(bridge.ErrorText(failure), bridge.Printable(strings.Join(problems, "; ")))
}

func (s *session) isFileRemote(index int) bool { return index < len(s.config.Fileserver.Remotes) }

func (s *session) half(index int) string {
	if s.isFileRemote(index) {
		return bridge.KindFileserver
	}
	return bridge.KindPillar
}

func (s *session) withheld(g *generation, index int) string {
	return s.deployer.Withheld(&g.Revision, index, "")
}
