// Package config turns Salt's options into validated remotes. It touches
// neither disk nor network, and no error of it holds a secret.
package config

import (
	"errors"
	"fmt"
	"hash"
	"slices"
	"time"
)

// Backend is gitsnap's name in fileserver_backend and ext_pillar.
const Backend = "gitsnap"

// DefaultHoldTimeout is gitsnap_hold_timeout unless that is set.
const DefaultHoldTimeout = time.Minute

// NoRemotes is the fault of a config that is valid and does not use gitsnap.
const NoRemotes = "gitsnap has no remotes. Name it in fileserver_backend and list them in gitfs_remotes, " +
	"or add a gitsnap block to ext_pillar"

// Config is one process's git configuration. The halves fail apart: a fault
// in ext_pillar leaves the fileserver usable, and the other way round.
type Config struct {
	Fileserver    Fileserver
	FileserverErr error
	// Pillar has one element for each gitsnap block of ext_pillar.
	Pillar    []PillarBlock
	PillarErr error
	// Engine says that engines names gitsnap.
	Engine bool
	// HoldTimeout is how long a run keeps its commits while its minion gives no sign of life.
	HoldTimeout time.Duration
	// Warnings name settings that are accepted but probably not meant.
	Warnings []string
}

// Fileserver is the configuration of the fileserver backend.
type Fileserver struct {
	Remotes   []*FileRemote
	HashType  string
	NewHash   func() hash.Hash
	ChunkSize int64
	// AutoSync holds the environments from which the engine syncs the master's modules.
	AutoSync []string
}

// Remote is what fileserver and pillar entries have in common.
type Remote struct {
	// Label names the entry in reports and is unique within its half of the config.
	Label    string
	Name     string
	Source   Source
	Policy   Policy
	Interval time.Duration
	// Optional makes a remote with nothing to serve count as empty.
	Optional bool
	// NamedRefs are the refs that the entry names. They keep their last
	// commit if the remote loses them.
	NamedRefs []string
}

// Policy decides which commits may be served.
type Policy struct {
	MaxEntries int64 `json:"max_entries"`
}

// Parse validates the options that a shim sent. ext_pillar in them holds only
// the values of the gitsnap blocks, and engines only the engines' names.
func Parse(options map[string]any) *Config {
	p := &parser{options: options}
	global := &settings{parser: p, err: p.checkGlobalNames()}
	config := &Config{
		Engine:      slices.Contains(asList(options["engines"]), any(Backend)),
		HoldTimeout: global.seconds("hold_timeout", DefaultHoldTimeout),
	}
	if slices.Contains(asList(options["fileserver_backend"]), any(Backend)) {
		config.FileserverErr = global.err
		if global.err == nil {
			config.Fileserver, config.FileserverErr = p.fileserver()
		}
	}
	if blocks := asList(options["ext_pillar"]); len(blocks) > 0 {
		config.PillarErr = global.err
		if global.err == nil {
			config.Pillar, config.PillarErr = p.pillar(blocks)
		}
	}
	config.Warnings = p.warnings
	return config
}

type parser struct {
	options  map[string]any
	warnings []string
}

func (p *parser) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
}

// remote reads the options that every entry has.
func (s *settings) remote(rawURL string) Remote {
	remote := Remote{
		Name:     s.text("name", ""),
		Source:   s.source(rawURL),
		Policy:   Policy{MaxEntries: s.count("max_entries", 1_000_000)},
		Interval: s.seconds("update_interval", time.Minute),
		Optional: s.flag("optional", false),
	}
	remote.Label = remote.Source.URL
	return remote
}

// nameRefs records the refs that the entry names. An optional remote lets them go, as stock does.
func (r *Remote) nameRefs(names ...string) {
	if r.Optional {
		return
	}
	slices.Sort(names)
	r.NamedRefs = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// labels hands out unique labels.
type labels map[string]int

func (l labels) assign(remote *Remote) {
	if remote.Name != "" {
		remote.Label = remote.Name
	}
	l[remote.Label]++
	if n := l[remote.Label]; n > 1 {
		remote.Label = fmt.Sprintf("%s #%d", remote.Label, n)
	}
}

var errOnDemand = errors.New("on_demand_ext_pillar names gitsnap, which would let a minion point the master " +
	"at any repository. Remove gitsnap from that list")
