package daemon

import (
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/mirror"
)

// server is a session as its deploy.Deployer sees it.
type server struct{ *session }

func (s server) Current() *deploy.Revision {
	s.awaitFirstFetch()
	s.daemon.recordHistory()
	return &s.current().Revision
}

func (s server) Preview(pins *pin.Set) *deploy.Revision {
	return &s.newGeneration(s.withPins(pins)).Revision
}

func (s server) Fetch(selected []int) map[int]error {
	defer s.daemon.asOneUpdate()()
	return s.fetch(selected, bridge.Update{})
}

func (s server) Changed() {
	s.daemon.afterChange()
	s.daemon.recordHistory()
}

func (s server) Announce(tag string, data map[string]any) { s.daemon.announce(tag, data) }

// withAutoSync makes a change of pins wait for the master's modules too.
func withAutoSync[Args any](s *session, change func(Args) (deploy.Moves, error)) func(Args) (deploy.Moves, error) {
	return func(args Args) (deploy.Moves, error) {
		report, err := change(args)
		if err == nil && !report.Test {
			if err := s.awaitAutoSync(); err != nil {
				report.Errors = append(report.Errors, err.Error())
			}
		}
		return report, err
	}
}

// settle follows the fetches that somebody waits for, of the remote at an index.
func (s *session) settle(index int) {
	s.deployer.AwaitChecks(index)
	s.restore(s.deployer.Remotes[index].Mirror, true)
}

func (s *session) restore(fetched *mirror.Mirror, isAsked bool) {
	if s.hasTakenOver.Load() && s.isInForce() {
		s.deployer.Restore(fetched, isAsked)
	}
}

// afterFetch keeps no mirror waiting, since a restore may ask it for more.
func (d *daemon) afterFetch(fetched *mirror.Mirror, took time.Duration, err error) {
	d.listeners.observeFetch(fetched, took, err)
	if err == nil && d.deployments.Pins.Current().Holds() {
		d.unrestored.Store(fetched, nil)
		nudge(d.toRestore)
	}
}

func (d *daemon) restoreAfterFetches() {
	for {
		select {
		case <-d.toRestore:
		case <-d.ctx.Done():
			return
		}
		for fetched := range d.unrestored.Range {
			d.unrestored.Delete(fetched)
			for _, s := range d.sessions.list() {
				s.restore(fetched.(*mirror.Mirror), false)
			}
		}
	}
}
