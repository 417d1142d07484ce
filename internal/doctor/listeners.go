package doctor

import (
	"maps"
	"slices"

	"gitsnap/bridge"
)

func (e *exam) checkListeners() {
	for _, name := range slices.Sorted(maps.Keys(e.Listeners)) {
		switch listener := e.Listeners[name]; listener.State {
		case bridge.StateFailing:
			e.addMessage(bridge.LevelFault, "listener", name+" listener: "+listener.Error, "Correct the master's config, and reload or restart the master.")
		case bridge.StateClosed:
			e.addMessage(bridge.LevelWarning, "listener", name+" listener: "+listener.Error, "")
		}
	}
	if len(e.Config.Listeners()) > 0 && !e.Config.Engine && len(e.Config.Fileserver.Remotes) == 0 {
		e.add(bridge.LevelWarning, "listener", "with neither the fileserver nor the engine, no port opens before the first pillar compile",
			"Add gitsnap to engines, and restart the master.")
	}
}
