package daemon

import (
	"cmp"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/doctor"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

func (s *session) explain(args bridge.Explain) (bridge.Explanation, error) {
	var explanation bridge.Explanation
	if err := s.awaitEnv(args.Env); err != nil {
		return explanation, err
	}
	g := s.current()
	for _, entry := range g.Entries[:len(s.config.Fileserver.Remotes)] {
		if env := entry.PinnedAs(args.Env); env != "" && explanation.PinnedSince == "" {
			explanation.PinnedSince = g.Pins.Envs[env].Since.Format(time.RFC3339)
		}
	}
	for i, verdict := range g.fileserver.Explain(args.Env, args.Path) {
		origin := bridge.Origin{Remote: verdict.Remote.Label, Reason: bridge.Printable(verdict.Reason)}
		if verdict.Layer != nil {
			origin.Ref, origin.Commit = verdict.Layer.Ref(), verdict.Layer.Commit().String()
		}
		if verdict.Hit != nil {
			origin.File = verdict.Hit.Source()
		}
		if !verdict.Refuses {
			origin.Failing = cmp.Or(faultText(s.failure(i), g.summary(i).Problems), s.withheld(g, i))
		}
		switch {
		case verdict.Refuses:
			explanation.RefusedBy = append(explanation.RefusedBy, origin)
		case verdict.Hit == nil:
			explanation.Others = append(explanation.Others, origin)
		default:
			explanation.Shadows = append(explanation.Shadows, origin)
		}
	}
	if found := explanation.Shadows; len(found) > 0 && len(explanation.RefusedBy) == 0 {
		explanation.ServedBy, explanation.Shadows = &found[0], found[1:]
	} else {
		for _, origin := range found {
			origin.Reason = "it has the file, but the whole environment is refused"
			explanation.Others = append(explanation.Others, origin)
		}
		explanation.Shadows = nil
	}
	return explanation, nil
}

func (s *session) doctor(args bridge.Doctor) ([]bridge.Finding, error) {
	s.awaitWarm(everyRemote)
	faults := map[*mirror.Mirror]*error{}
	var probes sync.WaitGroup
	for _, m := range s.mirrors {
		if faults[m] == nil {
			fault := new(error)
			faults[m] = fault
			probes.Go(func() { *fault = m.Probe() })
		}
	}
	probes.Wait()

	g := s.current()
	patient := doctor.Patient{
		Doctor: args, Config: s.config, Fileserver: g.fileserver, Pillar: g.pillar,
		OwnCacheDir: s.daemon.CacheDir, MasterRuns: s.daemon.Identity.MasterPID != 0,
		Listeners: s.listenerStates(), Pins: s.deployer.Pinned(&g.Revision), CannotPin: s.deployer.Pins.Probe(),
	}
	patient.FindPointers = func(remote *config.Remote, trees []store.ID) (map[store.ID]bool, error) {
		return s.mirrors[remote].FindPointers(trees)
	}
	if patient.MasterRuns {
		patient.RelayRuns = s.daemon.catchUp()
	}
	for i, remote := range s.remotes {
		m := s.mirrors[remote]
		patient.Remotes = append(patient.Remotes, doctor.Remote{
			Remote: remote, Summary: g.summary(i), Probe: *faults[m], LastFetch: s.failure(i), Locked: s.deployer.LockOn(&g.Revision, i) != nil,
		})
	}
	findings := doctor.Examine(patient)
	for i := range findings {
		finding := &findings[i]
		finding.Problem, finding.Fix, finding.Items = bridge.Printable(finding.Problem), bridge.Printable(finding.Fix), bridge.AllPrintable(finding.Items)
	}
	return findings, nil
}
