package events

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/revision"
	"gitsnap/internal/view"
)

const syncTimeout = time.Minute

// Modules waits a moment for some of the master's modules to be out of date, and tells the relay which.
func (r *Relay) Modules(revisions *revision.Builder, synced bridge.Synced) (modules bridge.Modules, err error) {
	modules = bridge.Modules{Envs: revisions.Remotes.Config.Fileserver.AutoSync, Types: map[string]string{}}
	failure := synced.Error
	r.Changed.Await(r.ctx, watchTimeout, func() bool {
		now := time.Now()
		var wanted map[string]string
		if wanted, err = r.wantedModules(revisions, modules.Envs); err != nil {
			failure = err.Error()
		}
		for name, fingerprint := range wanted {
			if synced.Types[name] != fingerprint {
				modules.Types[name] = fingerprint
			}
		}
		if len(modules.Types) == 0 || failure != "" {
			r.mu.Lock()
			r.syncedAt, r.syncFailure, r.syncedReload = now, failure, revisions.Remotes.Config.Reload
			r.mu.Unlock()
			r.synced.Raise()
		}
		return len(modules.Types) > 0 || err != nil
	})
	return modules, err
}

// wantedModules covers only the types that git has or once had. A sync deletes
// what it does not find, and the other directories may be filled by hand.
func (r *Relay) wantedModules(revisions *revision.Builder, envs []string) (wanted map[string]string, err error) {
	if len(envs) == 0 {
		return nil, nil
	}
	revisions.Remotes.AwaitAll()
	err = r.modules.track(revisions, func(types *[]string, earlier, rev *revision.Revision) (hasChanged bool, err error) {
		if rev != earlier {
			fingerprints, err := fingerprintsOf(rev.Fileserver, envs, *types)
			if err != nil {
				return false, err
			}
			hasChanged = len(fingerprints) > len(*types)
			r.fingerprints, *types = fingerprints, slices.Sorted(maps.Keys(fingerprints))
		}
		wanted = r.fingerprints
		return hasChanged, nil
	})
	return wanted, err
}

// fingerprintsOf has one for each of some types, and for each other that the environments have.
func fingerprintsOf(fileserver *view.Fileserver, envs, types []string) (map[string]string, error) {
	listed := map[string][]string{}
	for _, name := range types {
		listed[name] = nil
	}
	for _, name := range envs {
		env, err := fileserver.Env(name)
		if err != nil {
			return nil, err
		}
		modules, err := env.Modules(config.MasterModuleTypes)
		if err != nil {
			return nil, err
		}
		for _, module := range modules {
			listed[module.Type] = append(listed[module.Type], fmt.Sprintf("%q %s", module.Path, module.Blob))
		}
	}
	fingerprints := map[string]string{}
	for name, files := range listed {
		fingerprints[name] = revision.NameOf(files)
	}
	return fingerprints, nil
}

// AwaitSync returns once the master has the modules of the commits that a config serves now, or is replaced.
func (r *Relay) AwaitSync(revisions *revision.Builder) error {
	start, failure := time.Now(), ""
	r.Changed.Raise()
	if !r.synced.Await(r.ctx, syncTimeout, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		failure = r.syncFailure
		return r.syncedAt.After(start) && (r.syncedReload == revisions.Remotes.Config.Reload || revisions.IsClosed())
	}) {
		failure = fmt.Sprintf("the relay has not finished within %v. Look for its error in the master's log", syncTimeout)
	}
	if failure != "" {
		return errors.New("the master's modules are not synced: " + bridge.Printable(failure))
	}
	return nil
}
