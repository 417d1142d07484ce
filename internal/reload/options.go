// Package reload decides whether a running master may switch to other options, and keeps those for
// the daemon's successors. The daemon does the switch.
package reload

import (
	"crypto/rand"
	"maps"

	"gitsnap/internal/config"
)

// Options are Salt's, as a shim sends them.
type Options = map[string]any

// State is a master's latest reload. It never changes.
type State struct {
	// Started is what the master's workers send, and InForce what they are served in its place.
	Started, InForce Options
	// Replaced holds the options that were in force earlier, on which runs may still be in flight.
	Replaced []Options
}

// New returns the State of a master that is to serve what it can of a file's options.
func New(started, file Options) *State {
	inForce := overlay(started, file)
	inForce[config.CwdOption] = "/" // a master's, whoever has read the file
	inForce[config.ReloadOption] = rand.Text()
	return &State{Started: started, InForce: inForce}
}

// Lost returns a State under which the master refuses everything, rather than go back to what it started with.
func Lost(started Options, why error) *State {
	lost := New(started, started)
	lost.InForce[config.FaultOption] = "the config of the last reload is lost (" + why.Error() + "). Run salt-run gitsnap.reload, or restart the master"
	return lost
}

// Over returns what a process of the master is served for the options that it sends.
func (s *State) Over(sent Options) Options {
	served := overlay(sent, s.InForce)
	for _, name := range []string{config.CwdOption, config.ReloadOption, config.FaultOption} {
		if value, isSet := s.InForce[name]; isSet {
			served[name] = value
		}
	}
	return served
}

func overlay(fixed, reloadable Options) Options {
	merged := maps.Clone(fixed)
	maps.DeleteFunc(merged, func(name string, _ any) bool { return config.IsReloadable(name) })
	for name, value := range reloadable {
		if config.IsReloadable(name) {
			merged[name] = value
		}
	}
	return merged
}
