package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/reload"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/serve"
	"gitsnap/internal/wake"
	"gitsnap/internal/warm"
)

// session is one config and what serves it. Clients that send the same
// options share it; clients with other options cannot affect it.
type session struct {
	daemon  *daemon
	key     string
	users   int // guarded by the mutex of sessions
	options map[string]any
	config  *config.Config

	remotes   *remotes.Set
	revisions *revision.Builder
	deployer  *deploy.Deployer
	server    *serve.Server
	warmer    *warm.Warmer
	// requests are those of Salt's processes, and commands those of people.
	requests, commands map[string]handler
}

func (d *daemon) newSession(key string, options map[string]any) *session {
	s := &session{daemon: d, key: key, options: options, config: config.Parse(options)}
	s.remotes = remotes.New(s.config, d.registry)
	s.revisions = revision.NewBuilder(d.revisions, s.remotes)
	s.deployer = d.deployments.NewDeployer(s.revisions, s.isInForce)
	s.server = d.servers.For(s.revisions)
	s.warmer = warm.New(s.server)
	s.requests, s.commands = s.newRequests(), s.newCommands()
	return s
}

func (s *session) close() {
	s.deployer.Close()
	s.revisions.Close()
	s.daemon.tickets.Settle()
	s.remotes.Close()
}

// sessions keeps each session for as long as a connection uses it.
type sessions struct {
	mu    sync.Mutex
	byKey map[string]*session
	// master is nil until a process of the master has sent its options, which raises masterKnown.
	master      atomic.Pointer[master]
	masterKnown wake.Signal
	// reloaded is nil unless the master has had a reload. replaced holds the sessions that it served before, each since when.
	reloaded atomic.Pointer[reload.State]
	replaced map[*session]time.Time
}

func decodeOptions(encoded []byte) (options reload.Options, err error) {
	if err := msgpack.Unmarshal(encoded, &options); err != nil {
		return nil, fmt.Errorf("malformed options: %w", err)
	}
	// Or processes that differ in nothing else would not count as having one config.
	if !config.Parse(options).UsesCwd {
		delete(options, config.CwdOption)
	}
	return options, nil
}

func (all *sessions) join(d *daemon, options reload.Options) *session {
	var key strings.Builder
	_ = msgpack.NewEncoder(&key).SetSortMapKeys(true).Encode(options) // it has been decoded from that
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byKey[key.String()]
	if s == nil {
		s = d.newSession(key.String(), options)
		all.byKey[s.key] = s
	}
	s.users++
	return s
}

// joinMaster returns nil if no process of the master has sent its options in time.
func (all *sessions) joinMaster(ctx context.Context, timeout time.Duration) *session {
	if all.awaitMaster(ctx, timeout) == nil {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.master.Load().session
	s.users++
	return s
}

func (all *sessions) awaitMaster(ctx context.Context, timeout time.Duration) *master {
	all.masterKnown.Await(ctx, timeout, func() bool { return all.master.Load() != nil })
	return all.master.Load()
}

// inForce returns the builder of the running master's config, or else its argument.
func (all *sessions) inForce(own *revision.Builder) *revision.Builder {
	if m := all.master.Load(); m != nil && m.remotes.IsOpen() {
		return m.revisions
	}
	return own
}

func (all *sessions) leave(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s.users--
	if s.users == 0 {
		delete(all.byKey, s.key)
		s.close()
	}
}

func (all *sessions) list() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byKey))
}
