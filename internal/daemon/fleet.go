package daemon

import (
	"fmt"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
)

const (
	// acceptedTimeout is how long a command waits for the relay's list of minions, and scrapeTimeout a scrape.
	acceptedTimeout, scrapeTimeout = 5 * time.Second, time.Second
	// acceptedAge is how old a list may be for a scrape.
	acceptedAge = time.Minute
)

// recordRun takes the builder of the master's config, or nil.
func (d *daemon) recordRun(revisions *revision.Builder, ended runs.Ended) {
	var rev *revision.Revision
	if revisions != nil && ended.Result != nil && ended.Result.HasFailed {
		rev = revisions.Named(ended.Revision)
	}
	if err := d.fleet.Note(ended, rev); err != nil {
		d.log.WarnOnce(fmt.Sprintf("cannot write the record of the fleet (%v), so a restart would lose its newest part. "+
			"Check the free space and the owner of cachedir", store.RootCause(err)))
	}
}

func (s *session) fleet(ask bridge.AskFleet) (bridge.Fleet, error) {
	d, isKnown := s.daemon, true
	s.remotes.AwaitAll()
	if ask.Minions == nil {
		ask.Minions, isKnown = d.relay.Accepted(0, acceptedTimeout)
	}
	// Whoever has seen a run return must find it here.
	isBehind := s.server.TracksRuns() && !d.runs.IsEmpty() && !d.relay.CatchUp()
	report, err := d.fleet.Report(s.revisions.Newest(), d.runs.Unfinished(), ask)
	if !isKnown || isBehind {
		report.Warnings = append(report.Warnings, "the relay does not answer, so this may lack the latest runs, and the minions that have never run. "+
			"Look for its error in the master's log")
	}
	return report, err
}

func (s *session) countMinions() map[string]int {
	if s.deployer.Open() != nil {
		return nil
	}
	accepted, _ := s.daemon.relay.Accepted(acceptedAge, scrapeTimeout) // or else those that have run are counted
	return s.daemon.fleet.Count(s.revisions.Newest(), accepted)
}
