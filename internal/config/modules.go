package config

import (
	"fmt"
	"slices"
	"strings"
)

// The types of dynamic module. Salt syncs each from _<type> at the top of an environment.
var (
	sharedModuleTypes = []string{
		"clouds", "engines", "executors", "grains", "modules", "output", "proxy",
		"renderers", "returners", "sdb", "serializers", "states", "thorium", "utils",
	}
	// MasterOnlyModuleTypes are those that a minion with a master never syncs.
	MasterOnlyModuleTypes = []string{"cache", "fileserver", "pillar", "queues", "roster", "runners", "tokens", "tops", "wheel", "wrapper"}

	MinionModuleTypes = slices.Concat(sharedModuleTypes, []string{"beacons", "log_handlers", "matchers", "resources"})
	MasterModuleTypes = slices.Concat(sharedModuleTypes, MasterOnlyModuleTypes)
	ModuleTypes       = slices.Concat(MinionModuleTypes, MasterOnlyModuleTypes)
)

// syncModules reads the types that an entry also serves at the top of its environments.
func (s *settings) syncModules() []string {
	names, isOn := s.flagOrList("sync_modules")
	if isOn && s.options["auto_syncing"] != true {
		// True speaks of minions, so the view that auto-sync reads has only named types.
		return MinionModuleTypes
	}
	for i, name := range names {
		names[i] = strings.ToLower(strings.TrimPrefix(strings.Trim(name, "/"), "_"))
		if !slices.Contains(ModuleTypes, names[i]) {
			_, setAs := s.lookup("sync_modules")
			s.fail("%s holds %q, which is no type of module. %s", setAs, name, suggest(names[i], ModuleTypes))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// autoSync reads the environments from which the master syncs by itself.
func (s *settings) autoSync() []string {
	envs, isOn := s.flagOrList("auto_sync")
	if isOn {
		return []string{BaseEnv}
	}
	return envs
}

// flagOrList reads an option that is true, false or a list of names.
func (s *settings) flagOrList(name string) (names []string, isOn bool) {
	value, _ := s.lookup(name)
	if isOn, isFlag := parseFlag(fmt.Sprint(value)); isFlag {
		return nil, isOn
	}
	return s.list(name), false
}
