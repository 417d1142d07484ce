package daemon

import (
	"cmp"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/listener"
	"gitsnap/internal/metrics"
	"gitsnap/internal/remotes"
	"gitsnap/internal/store"
	"gitsnap/internal/webhook"
)

// listenForMaster keeps the ports of the running master's config open.
func (d *daemon) listenForMaster() {
	for d.ctx.Err() == nil {
		s := d.sessions.joinMaster(d.ctx, time.Hour)
		if s == nil {
			continue
		}
		ports, counted := s.portsAndMetrics()
		d.metrics.Store(counted)
		d.listeners.Keep(d.ctx, ports, d.log.Logger, func() bool {
			// A scrape or a hook may come before any request.
			if len(ports) > 0 && s.deployer.Open() == nil {
				s.remotes.StartPolling()
			}
			return s.isInForce()
		})
		d.metrics.Store(nil)
		d.sessions.leave(s)
	}
}

func (s *session) ports() []*listener.Port {
	ports, _ := s.portsAndMetrics()
	return ports
}

// portsAndMetrics opens nothing. The metrics are nil unless they have a port.
func (s *session) portsAndMetrics() (ports []*listener.Port, m *metrics.Metrics) {
	d, countHook := s.daemon, func(webhook.Result) {}
	if s.config.Metrics.IsWanted() {
		m = metrics.New(metrics.Options{
			Version: d.Identity.Version, Status: s.status, Minions: s.countMinions, Remotes: s.remotes, CacheSize: func() int64 { return store.DiskUsage(d.CacheDir) },
		})
		ports, countHook = append(ports, listener.New(s.config.Metrics, m)), m.CountHook
	}
	if options := s.config.Webhook; options.IsWanted() {
		byEntry := map[*config.Remote]*remotes.Remote{}
		for _, remote := range s.remotes.All {
			byEntry[remote.Remote] = remote
		}
		fetch := func(entry *config.Remote) { byEntry[entry].Mirror.Notify() }
		handler := webhook.New(webhook.Options{Webhook: options, Remotes: s.config.Remotes(), Fetch: fetch, Warn: d.log.WarnOnce, Count: countHook})
		port := listener.New(options.Listener, handler)
		port.Prepare = func() error { return cmp.Or(handler.LoadSecrets(), s.deployer.Open()) }
		// Most forges do not send a hook again that found the port closed.
		port.Opened = func() {
			for entry := range byEntry {
				fetch(entry)
			}
		}
		ports = append(ports, port)
	}
	return ports, m
}
