package daemon

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

const syncPatience = time.Minute

// autoSync tells the relay which of the master's modules are out of date, and lets an update wait for their sync.
type autoSync struct {
	mu sync.Mutex
	// wanted holds the fingerprints of generation.
	generation *generation
	wanted     map[string]string
	// checked is when the relay last had nothing left to sync, or else the failure.
	checked time.Time
	failure string
}

func (s *session) modules(synced bridge.Synced) (modules bridge.Modules, err error) {
	d := s.daemon
	modules = bridge.Modules{Envs: s.config.Fileserver.AutoSync, Types: map[string]string{}}
	failure := synced.Error
	d.changed.await(d.ctx, watchPatience, func() bool {
		now := time.Now()
		var wanted map[string]string
		if wanted, err = s.fingerprints(); err != nil {
			failure = err.Error()
		}
		for name, fingerprint := range wanted {
			if synced.Types[name] != fingerprint {
				modules.Types[name] = fingerprint
			}
		}
		if len(modules.Types) == 0 || failure != "" {
			d.autoSync.mu.Lock()
			d.autoSync.checked, d.autoSync.failure = now, failure
			d.autoSync.mu.Unlock()
			d.synced.raise()
		}
		return len(modules.Types) > 0 || err != nil
	})
	return modules, err
}

// fingerprints covers only the types that git has or once had. A sync deletes
// what it does not find, and the other directories may be filled by hand.
func (s *session) fingerprints() (map[string]string, error) {
	if len(s.config.Fileserver.AutoSync) == 0 {
		return nil, nil
	}
	s.awaitWarm(everyRemote)
	a, g := &s.daemon.autoSync, s.current()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.generation == g {
		return a.wanted, nil
	}
	var known []string
	path := filepath.Join(string(s.daemon.stateDir), "synced.json")
	_ = store.ReadJSON(path, &known) // there is none before the first module
	content := map[string][]byte{}
	for _, name := range known {
		content[name] = nil
	}
	for _, name := range s.config.Fileserver.AutoSync {
		env, err := g.fileserver.Env(name)
		if err != nil {
			return nil, err
		}
		modules, err := env.Modules(config.MasterModuleTypes)
		if err != nil {
			return nil, err
		}
		for _, module := range modules {
			content[module.Type] = fmt.Appendf(content[module.Type], "%q %s\n", module.Path, module.Blob)
		}
	}
	if len(content) > len(known) {
		if err := s.daemon.stateDir.WriteJSON(path, store.Disposable, slices.Sorted(maps.Keys(content))); err != nil {
			return nil, err
		}
	}
	a.generation, a.wanted = g, map[string]string{}
	for name, listed := range content {
		sum := sha256.Sum256(listed)
		a.wanted[name] = hex.EncodeToString(sum[:12])
	}
	return a.wanted, nil
}

// awaitAutoSync returns once the master has the modules of the commits that are served now.
func (s *session) awaitAutoSync() error {
	d, start := s.daemon, time.Now()
	if len(s.config.Fileserver.AutoSync) == 0 || !s.tracksRuns() || !d.syncsModules() {
		return nil
	}
	d.changed.raise()
	var failure string
	if !d.synced.await(d.ctx, syncPatience, func() bool {
		d.autoSync.mu.Lock()
		defer d.autoSync.mu.Unlock()
		failure = d.autoSync.failure
		return d.autoSync.checked.After(start)
	}) {
		failure = fmt.Sprintf("the relay has not finished within %v. Look for its error in the master's log", syncPatience)
	}
	if failure != "" {
		return errors.New("the master's modules are not synced: " + bridge.Printable(failure))
	}
	return nil
}

// syncsModules is false if only a shell's config asks for auto-sync, and the running master's does not.
func (d *daemon) syncsModules() bool {
	m := d.sessions.master.Load()
	return m != nil && len(m.config.Fileserver.AutoSync) > 0
}
