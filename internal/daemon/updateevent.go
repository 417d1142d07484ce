package daemon

import (
	"path/filepath"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// updateEvents remembers what salt/fileserver/gitfs/update last told, so that
// each change is told once, whichever process fetched it.
type updateEvents struct {
	mu sync.Mutex
	// told holds a digest of each store's refs, and of each entry's commits. It is kept on disk too.
	told map[string]string
	// seen saves hashing again.
	seen    map[string]*view.Repo
	firedAt time.Time
}

// updateEvent is due at a change, and else once in the shortest update_interval, as stock's is.
func (s *session) updateEvent(args bridge.AskUpdateEvent) (bridge.UpdateEvent, error) {
	e, path := &s.daemon.updateEvents, filepath.Join(string(s.daemon.stateDir), "updates.json")
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.seen == nil {
		e.told, e.seen, e.firedAt = map[string]string{}, map[string]*view.Repo{}, time.Now()
		_ = store.ReadJSON(path, &e.told) // without it, everything is a change
	}
	event, g := bridge.UpdateEvent{Due: args.Always}, s.current()
	for i, remote := range s.config.Fileserver.Remotes {
		event.Due = event.Due || time.Since(e.firedAt) >= remote.Interval
		key, manifest := s.mirrors[&remote.Remote].Key, g.Manifests[i]
		if manifest == nil || g.Repos[i] == e.seen[remote.ID] {
			continue
		}
		refs, served := revision.NameOf(manifest.Refs), revision.NameOf(g.summary(i).Commits)
		// With a guard or a pin, the refs can move while nothing else is served.
		followsRefs := remote.Policy.Guard == "" && !g.Pins.Holds()
		toldServed, isTold := e.told[remote.ID]
		event.Changed = event.Changed || followsRefs && refs != e.told[key] || served != toldServed && (isTold || !followsRefs)
		e.told[key], e.told[remote.ID], e.seen[remote.ID] = refs, served, g.Repos[i]
	}
	if event.Changed {
		event.Due = true
		_ = s.daemon.stateDir.WriteJSON(path, store.Disposable, e.told) // at worst, an event is repeated
	}
	if event.Due {
		e.firedAt = time.Now()
	}
	return event, nil
}
