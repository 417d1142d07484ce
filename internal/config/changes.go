package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// The options that the daemon adds to those of a master that has had a reload.
const (
	// ReloadOption is Config.Reload.
	ReloadOption = "reload"
	// FaultOption is a message with which both halves fail.
	FaultOption = "fault"
)

// IsReloadable reports whether only gitsnap reads an option. Salt's workers keep all others until they restart.
func IsReloadable(name string) bool {
	return name == "ext_pillar" ||
		slices.ContainsFunc([]string{fileRole.prefix, pillarRole.prefix, ownPrefix}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// Differing returns the sorted keys under which two maps differ.
func Differing[V any](a, b map[string]V) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return reflect.DeepEqual(a[name], b[name]) })
}

// DiffersIn names the options that have other values for another entry, whether they are its own or global.
func (r *Remote) DiffersIn(other *Remote) []string { return Differing(r.read(), other.read()) }

// NeedsRestart says why a master that started with some options cannot serve others, or is empty.
func NeedsRestart(running, next map[string]any) string {
	was, now := asList(running["ext_pillar"]), asList(next["ext_pillar"])
	switch {
	case hasFileserver(running) && !hasFileserver(next):
		return "fileserver_backend no longer names gitsnap"
	case !hasFileserver(running) && hasFileserver(next):
		return "fileserver_backend now names gitsnap"
	case len(now) > len(was):
		return "ext_pillar has a new gitsnap block"
	case len(now) < len(was):
		return "ext_pillar has lost a gitsnap block"
	}
	// A worker knows a block only by what it held at the start.
	for i, block := range was {
		if first := slices.IndexFunc(was, func(other any) bool { return reflect.DeepEqual(block, other) }); !reflect.DeepEqual(now[first], now[i]) {
			return "two gitsnap blocks of ext_pillar were alike, and now differ"
		}
	}
	return ""
}

func hasFileserver(options map[string]any) bool {
	return slices.Contains(asList(options["fileserver_backend"]), any(Backend))
}
