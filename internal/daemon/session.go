package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/mirror"
	"gitsnap/internal/snapshot"
)

// session is one config and what it is served. Clients that send the same
// options share it; clients with other options cannot affect it.
type session struct {
	daemon  *daemon
	key     string
	users   int // guarded by the mutex of sessions
	isOver  atomic.Bool
	options map[string]any
	config  *config.Config
	// remotes holds the fileserver's entries and then each pillar block's.
	remotes []*config.Remote

	acquireMu sync.Mutex
	acquired  atomic.Bool
	// hasTakenOver follows acquired, if the config is in force.
	hasTakenOver atomic.Bool
	deployer     *deploy.Deployer
	mirrors      map[*config.Remote]*mirror.Mirror
	// fileStores has the fileserver's by their keys.
	fileStores map[string]*snapshot.Objects
	// firstVerdicts is in the order of remotes. Each is closed when readers need not wait for it any longer.
	firstVerdicts []<-chan struct{}
	polling       sync.Once
	// isWarm says that no reader has to wait for any mirror.
	isWarm atomic.Bool
	// fetched holds the only fetch of each mirror, if the config is for one run.
	fetched map[*mirror.Mirror]*mirror.Attempt

	generationMu sync.Mutex
	generation   atomic.Pointer[generation]
	// shelved saves building the views of a held generation for each request.
	shelved *lru.Cache[string, *generation]

	recent   recent
	reviewMu sync.Mutex
	reviewed *generation
	// reported holds what was last logged of each remote's refs.
	reported map[*config.Remote][]string
}

// sessions keeps each session for as long as a connection uses it.
type sessions struct {
	mu    sync.Mutex
	byKey map[string]*session
	// master is nil until a process of the master has sent its options.
	master atomic.Pointer[master]
}

func (all *sessions) join(d *daemon, encodedOptions []byte) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byKey[string(encodedOptions)]
	if s == nil {
		var options map[string]any
		if err := msgpack.Unmarshal(encodedOptions, &options); err != nil {
			return nil, fmt.Errorf("malformed options: %w", err)
		}
		s = newSession(d, string(encodedOptions), config.Parse(options))
		s.options = options
		if all.byKey == nil {
			all.byKey = map[string]*session{}
		}
		all.byKey[s.key] = s
	}
	s.users++
	return s, nil
}

func (all *sessions) leave(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s.users--; s.users == 0 {
		delete(all.byKey, s.key)
		s.isOver.Store(true)
		s.daemon.holds.tickets.Settle()
		for remote, mirror := range s.mirrors {
			s.daemon.registry.Release(mirror, remote)
		}
	}
}

func (all *sessions) list() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byKey))
}

func newSession(d *daemon, key string, parsed *config.Config) *session {
	s := &session{
		daemon: d, key: key, config: parsed, remotes: parsed.Remotes(),
		mirrors:    map[*config.Remote]*mirror.Mirror{},
		fileStores: map[string]*snapshot.Objects{},
		fetched:    map[*mirror.Mirror]*mirror.Attempt{},
		recent:     newRecent(),
		reported:   map[*config.Remote][]string{},
	}
	s.deployer = &deploy.Deployer{State: d.deployments, Server: server{s}, Config: parsed, Log: d.log}
	s.shelved, _ = lru.New[string, *generation](16) // New fails only for a size below one
	for _, warning := range parsed.Warnings {
		d.warnOnce(warning)
	}
	return s
}

// acquireMirrors opens the stores, and takes over from the config that was in force before. After a failure, the next request tries again.
func (s *session) acquireMirrors() error {
	if s.hasTakenOver.Load() || s.acquired.Load() && !s.isInForce() {
		return nil
	}
	s.acquireMu.Lock()
	defer s.acquireMu.Unlock()
	if err := s.daemon.deployments.Load(); err != nil {
		return err
	}
	for i, remote := range s.remotes {
		if s.mirrors[remote] == nil {
			mirror, err := s.daemon.registry.Acquire(remote)
			if err != nil {
				return err
			}
			s.mirrors[remote] = mirror
			s.deployer.Remotes = append(s.deployer.Remotes, deploy.Remote{Remote: remote, Kind: s.half(i), Mirror: mirror, Warden: mirror.WardenOf(remote)})
			if s.isFileRemote(i) {
				s.fileStores[mirror.Key] = mirror.Objects
			}
		}
	}
	s.exportBeforeServing()
	if s.isInForce() && !s.hasTakenOver.Load() {
		if err := s.deployer.TakeOver(); err != nil {
			return err
		}
		defer s.daemon.afterChange()
		defer s.hasTakenOver.Store(true)
	}
	s.acquired.Store(true)
	return nil
}

func (s *session) startPolling() {
	s.polling.Do(func() {
		for i, remote := range s.deployer.Remotes {
			m := remote.Mirror
			var polled *mirror.Attempt
			if !s.config.OneRun {
				polled = m.Poll(remote.Remote)
			} else if s.fetched[m] == nil {
				s.fetched[m] = m.Update()
			}
			s.firstVerdicts = append(s.firstVerdicts, remote.Warden.FirstVerdicts(m, polled, func() { s.settle(i) }))
		}
		nudge(s.daemon.unrecorded)
	})
}

// awaitWarm waits for the remotes that a request needs. They are given by their index.
func (s *session) awaitWarm(isNeeded func(index int) bool) {
	if s.isWarm.Load() {
		return
	}
	isWarm := true
	for i, remote := range s.deployer.Remotes {
		if isNeeded(i) {
			remote.Mirror.AwaitWarm()
			<-s.firstVerdicts[i]
		}
		select {
		case <-s.firstVerdicts[i]:
			isWarm = isWarm && !remote.Mirror.IsCold()
		default:
			isWarm = false
		}
	}
	if isWarm {
		s.isWarm.Store(true)
	}
}

// awaitFirstFetch is for commands that work without the remote, and need not wait for one that is merely overdue.
func (s *session) awaitFirstFetch() {
	s.awaitWarm(func(i int) bool {
		m := s.deployer.Remotes[i].Mirror
		return m.Manifest() == nil || !m.IsCold()
	})
}

// failure is why the remote at an index cannot be fetched or checked, or nil.
func (s *session) failure(index int) error {
	remote := s.deployer.Remotes[index]
	return cmp.Or(remote.Mirror.Failure(), remote.Warden.Failure())
}

func everyRemote(int) bool { return true }
