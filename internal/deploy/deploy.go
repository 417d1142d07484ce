// Package deploy has the rules of pins, locks, rollback and history: what an operator
// may decide, and what each entry of the config then serves in the place of its refs.
package deploy

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/mirror"
)

// Remote is an entry of the config, and the means to fetch and check its commits.
type Remote struct {
	*config.Remote
	// Kind is bridge.KindFileserver or bridge.KindPillar.
	Kind   string
	Mirror *mirror.Mirror
	Warden *mirror.Warden
}

// Server is what serves one config.
type Server interface {
	// Current returns what is served, once each remote has had its first fetch and the history has caught up.
	Current() *Revision
	// Preview returns what would be served with other pins.
	Preview(*pin.Set) *Revision
	// Fetch takes indexes of remotes, and returns once what it has brought is served.
	Fetch(selected []int) map[int]error
	// Changed returns once every process serves the pins as they are now.
	Changed()
	// Announce fires an event.
	Announce(tag string, data map[string]any)
}

// Deployer acts for one config. A remote is known by its index in Remotes, which has the order of Config.Remotes.
type Deployer struct {
	*State
	Server
	Config  *config.Config
	Remotes []Remote
	Log     *slog.Logger

	restoring sync.Mutex
	rechecks  atomic.Int64
	// recorded is the last revision that went into the history.
	recorded *Revision
}

// IDs returns those of the entries.
func (d *Deployer) IDs() []string {
	ids := make([]string, len(d.Remotes))
	for i, remote := range d.Remotes {
		ids[i] = remote.ID
	}
	return ids
}

// indexOf is -1 for an entry that the config does not have.
func (d *Deployer) indexOf(id string) int {
	return slices.IndexFunc(d.Remotes, func(r Remote) bool { return r.ID == id })
}

// BothHalves selects every remote.
var BothHalves = bridge.Update{Fileserver: true, Pillar: true}

// Select returns indexes of remotes, and an error for each name that matches none.
func (d *Deployer) Select(args bridge.Update) (selected []int, unknown []string) {
	matched := map[string]bool{}
	for i, remote := range d.Remotes {
		if remote.Kind == bridge.KindFileserver && !args.Fileserver || remote.Kind == bridge.KindPillar && !args.Pillar {
			continue
		}
		isNamed := false
		for _, name := range args.Names {
			if name == remote.Label || remote.Answers(name) {
				isNamed, matched[name] = true, true
			}
		}
		if isNamed || len(args.Names) == 0 {
			selected = append(selected, i)
		}
	}
	for _, name := range args.Names {
		if !matched[name] {
			unknown = append(unknown, fmt.Sprintf("no remote is named %q. salt-run gitsnap.status lists them", config.Redact(name)))
		}
	}
	return selected, unknown
}

// named is Select for both halves, and fails for a name that matches none.
func (d *Deployer) named(names []string) ([]int, error) {
	selected, unknown := d.Select(bridge.Update{Fileserver: true, Pillar: true, Names: names})
	if len(unknown) > 0 {
		return nil, errors.New(unknown[0])
	}
	return selected, nil
}

func (d *Deployer) isKnownEnv(rev *Revision, env string) bool {
	return slices.Contains(rev.Envs(), env) || slices.ContainsFunc(d.Remotes, func(r Remote) bool { return d.Book.Of(r.ID, env) != nil })
}

func errNoEnv(env string) error {
	return fmt.Errorf("there is no environment %q. salt-run gitsnap.status lists them", env)
}

func (r Remote) wrap(err error) error { return fmt.Errorf("remote %s: %w", r.Source.URL, err) }
