package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/listener"
	"gitsnap/internal/webhook"
)

// tendInterval is how soon a freed port, a new secret or a new certificate is noticed.
const tendInterval = 500 * time.Millisecond

// listeners is what other goroutines see of the HTTP ports.
type listeners struct {
	// meter is nil unless there is a metrics listener.
	meter atomic.Pointer[meter]

	mu     sync.Mutex
	states map[string]bridge.Listener
}

// port is a listener, and what it needs of the daemon.
type port struct {
	*listener.Port
	config config.Listener
	// prepare keeps the port closed while it fails.
	prepare func() error
	opened  func()
}

// listenForMaster keeps the ports of the running master's config open.
func (d *daemon) listenForMaster() {
	for d.ctx.Err() == nil {
		if d.changed.await(d.ctx, time.Hour, func() bool { return d.sessions.master.Load() != nil }) {
			s := d.sessions.holdMaster()
			s.listen()
			d.sessions.leave(s)
		}
	}
}

func (all *sessions) holdMaster() *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.master.Load().session
	s.users++
	return s
}

// listen returns when the daemon stops, or the master turns out to have another config.
func (s *session) listen() {
	d, ports := s.daemon, s.ports()
	defer func() {
		for _, p := range ports {
			p.Close()
		}
		d.listeners.meter.Store(nil)
		d.listeners.publish(nil)
	}()
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	var states map[string]bridge.Listener
	for s.isInForce() {
		before := states
		states = map[string]bridge.Listener{}
		for _, p := range ports {
			states[p.config.Name] = s.tend(p, before[p.config.Name])
		}
		d.listeners.publish(states)
		if len(ports) > 0 && s.acquireMirrors() == nil {
			s.startPolling()
		}
		select {
		case <-ticker.C:
		case <-d.ctx.Done():
			return
		}
	}
}

func (s *session) ports() (ports []port) {
	if options := s.config.Metrics; options.IsWanted() {
		m := s.newMeter()
		s.daemon.listeners.meter.Store(m)
		ports = append(ports, port{listener.New(options, m), options, func() error { return nil }, func() {}})
	}
	if options := s.config.Webhook; options.IsWanted() {
		fetch := func(remote *config.Remote) { s.mirrors[remote].Update() }
		handler := webhook.New(webhook.Options{
			Webhook: options, Remotes: s.remotes, Fetch: fetch, Warn: s.daemon.warnOnce, Count: s.daemon.listeners.countHook,
		})
		ports = append(ports, port{
			Port: listener.New(options.Listener, handler), config: options.Listener,
			prepare: func() error { return cmp.Or(options.Err, handler.LoadSecrets(), s.acquireMirrors()) },
			// Most forges do not send a hook again that found the port closed.
			opened: func() {
				for _, remote := range s.remotes {
					fetch(remote)
				}
			},
		})
	}
	return ports
}

// tend opens a port if it can, and logs what is news.
func (s *session) tend(p port, before bridge.Listener) bridge.Listener {
	wasOpen := p.IsOpen()
	err := p.prepare()
	if err == nil {
		err = p.Tend()
	} else {
		p.Close()
	}
	if p.IsOpen() && !wasOpen {
		p.opened()
	}
	now := bridge.Listener{State: bridge.StateOK, Address: p.config.Address, Error: bridge.ErrorText(err)}
	if err != nil {
		now.State = bridge.StateFailing
	}
	switch log, name := s.daemon.log, p.config.Name; {
	case now == before:
	case err != nil:
		log.Error(fmt.Sprintf("%s listener: %v", name, err))
	case before.Error != "":
		log.Warn(name + " listener: it works again")
	default:
		log.Info(fmt.Sprintf("%s listener: listening on %s", name, now.Address))
	}
	return now
}

func (l *listeners) publish(states map[string]bridge.Listener) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.states = states
}

// listenerStates has the running master's listeners, and any other that this config asks for.
func (s *session) listenerStates() map[string]bridge.Listener {
	l, states := &s.daemon.listeners, map[string]bridge.Listener{}
	l.mu.Lock()
	maps.Copy(states, l.states)
	l.mu.Unlock()
	for _, wanted := range s.config.Listeners() {
		if _, isKnown := states[wanted.Name]; wanted.Err != nil {
			states[wanted.Name] = bridge.Listener{State: bridge.StateFailing, Address: wanted.Address, Error: bridge.ErrorText(wanted.Err)}
		} else if !isKnown {
			states[wanted.Name] = bridge.Listener{
				State: bridge.StateClosed, Address: wanted.Address, Error: "no running master has opened it. Start or restart the master",
			}
		}
	}
	return states
}
