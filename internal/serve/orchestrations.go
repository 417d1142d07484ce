package serve

import (
	"errors"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/process"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
)

// overruled is what the steps of orchestrations have last been brought up to.
type overruled struct {
	pins  *pin.Set
	begun int64
}

// orchestrated returns an orchestration's revision. That is one of the running master's config, which serves its steps.
func (s *Server) orchestrated(of bridge.Orchestration, moves bool) (string, error) {
	revisions := s.InForce(s.Revisions)
	revisions.Remotes.StartPolling()
	revisions.Remotes.AwaitAll()
	in, _ := process.Find(of.PID)
	if !s.Runs.Orchestrate(of, runs.Process{PID: in.PID, Life: in.Life()}, revisions.Newest().Name(), moves, time.Now()) {
		return "", errors.New("too many orchestrations are in flight. Wait until salt-run gitsnap.status lists fewer")
	}
	s.OverruleSteps()
	return s.Runs.Orchestrated(of.ID), nil
}

func (s *Server) revisionOfOrchestration(of bridge.Orchestration) (*revision.Revision, error) {
	s.remotes.AwaitAll()
	name, err := s.orchestrated(of, false)
	if err != nil {
		return nil, err
	}
	if rev := s.Revisions.Named(name); rev != nil {
		return rev, nil
	}
	return nil, errors.New("the commits that this orchestration began with are lost from the cache. Run it again")
}

// Step takes a job that an orchestration is about to publish, and reports whether that is to get its revision.
func (s *Server) Step(args bridge.Step) (isHeld bool, err error) {
	if !s.TracksRuns() {
		return false, nil
	}
	if _, err := s.orchestrated(args.Orchestration, args.AfterUpdate); err != nil {
		return false, err
	}
	isHeld = s.Runs.Announce(args.Orchestration.ID, args.Job, time.Now())
	if _, holds := s.Runs.HoldsOnly(s.InForce(s.Revisions).Newest().Name()); isHeld && !holds {
		s.OnOtherAnswers()
	}
	return isHeld, nil
}

// MoveOrchestration follows a command that changes what is served. It takes the orchestration that has
// asked for it to the newest commits: the one that it names, or else the one that has started its process.
func (s *Server) MoveOrchestration(named *bridge.Orchestration, askerPID int) {
	all := slices.DeleteFunc(s.Runs.Orchestrations(), func(o runs.Orchestration) bool {
		if named != nil {
			return o.ID != named.ID
		}
		// The reactor runs orchestrations and other runners in one process.
		return o.Process.PID == 0 || o.Process.PID == askerPID || !process.Descends(askerPID, o.Process.PID)
	})
	if len(all) == 1 {
		_, _ = s.orchestrated(bridge.Orchestration{ID: all[0].ID, PID: all[0].Process.PID}, true) // only a new one can be too many
	}
}

// OverruleSteps lets rollbacks, and the starts and ends of trials, reach the steps that have not begun. It is quick if there is no news.
func (s *Server) OverruleSteps() {
	news := func() overruled { return overruled{s.Revisions.Pins.Current(), s.Runs.Begun()} }
	if done := s.overruled.Load(); done != nil && *done == news() {
		return
	}
	s.overruling.Lock()
	defer s.overruling.Unlock()
	next, replacements := news(), map[string]string{}
	for _, name := range s.Runs.ForSteps() {
		if replacement := s.InForce(s.Revisions).Overruled(name, next.pins); replacement != name {
			replacements[name] = replacement
		}
	}
	if len(replacements) > 0 {
		s.Runs.MoveSteps(replacements, time.Now)
		s.OnOtherAnswers()
	}
	s.overruled.Store(&next)
}

// EndDeadOrchestrations is to be called regularly.
func (s *Shared) EndDeadOrchestrations() {
	for _, o := range s.Runs.Orchestrations() {
		if in, _ := process.Find(o.Process.PID); o.Process.PID != 0 && (in.PID == 0 || in.Life() != o.Process.Life) {
			s.Runs.EndOrchestration(o.ID)
		}
	}
}

// Orchestrations describes those in flight.
func (s *Server) Orchestrations() (all []bridge.Orchestrating) {
	generations := map[string]string{}
	for _, o := range s.Runs.Orchestrations() {
		if rev := s.Revisions.Named(o.Revision); rev != nil && generations[o.Revision] == "" {
			generations[o.Revision] = rev.Generation()
		}
		o.Generation = generations[o.Revision]
		all = append(all, o.Orchestrating)
	}
	return all
}
