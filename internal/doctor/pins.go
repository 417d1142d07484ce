package doctor

import (
	"fmt"
	"maps"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
)

// checkTrials leaves out those that go well, since they end by themselves.
func (e *exam) checkTrials() {
	for _, trial := range deploy.Trials(e.Revision) {
		for _, tried := range trial.Entries() {
			if tried.Error != "" {
				e.addMessage(bridge.LevelFault, "trials", tried.Error, "")
			}
		}
	}
	for _, warning := range deploy.StuckTrials(e.Pins) {
		e.add(bridge.LevelWarning, "trials", warning, "Push a commit that can be served, or run salt-run gitsnap.untry.")
	}
}

func (e *exam) checkPins() {
	if e.CannotPin != nil {
		e.addMessage(bridge.LevelFault, "pins", e.CannotPin.Error(), "")
	}
	pins := deploy.Pinned(e.Revision)
	for _, env := range slices.Sorted(maps.Keys(pins)) {
		pinned := pins[env]
		var behind []string
		for remote, commit := range pinned.Entries() {
			if commit.Commit != commit.Newest {
				behind = append(behind, fmt.Sprintf("%s: %d commit(s) behind", remote.Label, commit.Behind))
			}
		}
		e.add(bridge.LevelWarning, "pins", fmt.Sprintf("environment %q has been pinned since %s, by a %s, so no push to the remotes that it holds is served", env, pinned.Since, pinned.By),
			"Run salt-run gitsnap.unpin when it is to follow its refs again.", behind...)
		if len(pinned.NotHeld) > 0 {
			e.add(bridge.LevelWarning, "pins", fmt.Sprintf("the pin of environment %q is older than these remotes, and does not hold them", env),
				"Run salt-run gitsnap.pin again to hold them too.", pinned.NotHeld...)
		}
	}
}
