package doctor

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

func (e *exam) checkModules() {
	unserved := map[string][]view.Module{}
	seen := map[string]bool{}
	for _, env := range e.envs {
		if seen[env.ID()] {
			continue
		}
		seen[env.ID()] = true
		modules, err := env.Modules(config.ModuleTypes)
		e.unreadable(err)
		for _, module := range modules {
			for _, loser := range module.Shadows {
				e.add(bridge.LevelWarning, "modules", module.Collision(loser), "Rename or remove one of them, or reorder gitfs_remotes.")
			}
		}
		modules, err = env.UnservedModules()
		e.unreadable(err)
		for _, module := range modules {
			unserved[module.Layer.Remote().ID] = append(unserved[module.Layer.Remote().ID], module)
		}
	}
	for _, remote := range e.Config.Fileserver.Remotes {
		modules := unserved[remote.ID]
		fix := fmt.Sprintf("Give that remote sync_modules: %s.", neededSetting(remote, modules))
		for _, module := range modules {
			e.add(bridge.LevelWarning, "modules",
				fmt.Sprintf("remote %s has modules under its mountpoint or beside its root, where Salt does not sync them", remote.Label),
				fix, module.Source())
		}
	}
}

func neededSetting(remote *config.FileRemote, unserved []view.Module) string {
	types := map[string]bool{}
	for _, module := range unserved {
		types[module.Type] = true
	}
	// A list that replaces true must name what true has served so far.
	for _, name := range remote.SyncModules {
		types[name] = true
	}
	names := slices.Sorted(maps.Keys(types))
	if len(remote.SyncModules) == 0 && !slices.ContainsFunc(names, isMasterOnly) {
		return "true"
	}
	return "[" + strings.Join(names, ", ") + "]"
}

func isMasterOnly(moduleType string) bool {
	return slices.Contains(config.MasterOnlyModuleTypes, moduleType)
}

// checkMasterModules leaves out the types that minions share, which most masters never need.
func (e *exam) checkMasterModules() {
	envs, fix := e.Config.Fileserver.AutoSync, "Look for the cause in the master's log, and check extmod_whitelist and extmod_blacklist."
	if len(envs) == 0 || !e.RelayRuns {
		fix = "Run salt-run saltutil.sync_all. gitsnap_auto_sync: true does that after every push."
	}
	if len(envs) == 0 {
		envs = []string{config.BaseEnv}
	}
	// As in a sync, a later environment replaces an earlier one's file.
	wanted := map[string]store.ID{}
	for _, name := range envs {
		env, _ := e.Fileserver.Env(name) // the check of the remotes reports an error
		modules, err := env.Modules(config.MasterOnlyModuleTypes)
		e.unreadable(err)
		for _, module := range modules {
			wanted[module.Path] = module.Blob
		}
	}
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		content, err := os.ReadFile(filepath.Join(e.ExtensionModules, strings.TrimPrefix(path, "_")))
		if err != nil || sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)) != wanted[path] {
			e.add(bridge.LevelWarning, "modules", "the master lacks these modules, or has another version of them", fix, "salt://"+path)
		}
	}
}
