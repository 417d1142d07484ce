package daemon

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"gitsnap/internal/reload"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
)

// Salt's workers go on sending the options that they started with. After a reload, the daemon serves them others in their place.

// follow moves a client of the master to the session of the latest reload.
func (c *client) follow() {
	state := c.sessions.reloaded.Load()
	if c.session == nil || c.sent == nil || state == c.followed {
		return
	}
	c.followed = state
	served := c.sent
	// salt-api is no process of the master's, and has read the file only once too.
	if state != nil && (c.isWorker() || reflect.DeepEqual(c.sent, state.Started)) {
		served = state.Over(c.sent)
	}
	c.enter(c.sessions.join(c.daemon, served))
	c.speakForMaster(nil, false)
}

// isWorker is true for what serves minions in the master's name, their own pillar entries too.
func (c *client) isWorker() bool {
	return c.ofMaster && (!c.session.config.StandsAlone || c.session.config.OnDemand)
}

// resume takes up a reload that an earlier daemon has made, as soon as a process of the master brings the key
// and the file can be read.
func (c *client) resume() {
	all := &c.sessions
	if c.isResumed.Load() || c.sent == nil || c.session == nil || !c.isWorker() {
		return
	}
	c.switching.Lock()
	defer c.switching.Unlock()
	if c.isResumed.Load() {
		return
	}
	state, err := c.vault.Open(c.key)
	if err != nil {
		if all.reloaded.Load() == nil {
			all.reloaded.Store(reload.Lost(c.sent, err))
		}
		return
	}
	if state != nil {
		for _, options := range state.Replaced {
			s := all.join(c.daemon, options)
			s.retire()
			all.mu.Lock()
			all.replaced[s] = time.Now()
			all.mu.Unlock()
		}
	}
	all.reloaded.Store(state)
	c.isResumed.Store(true)
}

// retire leaves a session only the runs and downloads that began on it.
func (s *session) retire() {
	s.revisions.Close()
	s.remotes.StopPolling()
}

func (all *sessions) replacedOnes() map[*session]time.Time {
	all.mu.Lock()
	defer all.mu.Unlock()
	return maps.Clone(all.replaced)
}

// replacedBuilders returns those of the configs that a reload has replaced, if their stores can be opened.
func (all *sessions) replacedBuilders() (builders []*revision.Builder) {
	for s := range all.replacedOnes() {
		if s.remotes.Open() == nil {
			builders = append(builders, s.revisions)
		}
	}
	return builders
}

// releaseReplaced closes the configs that nothing is served from any more, so that their stores can go.
func (d *daemon) releaseReplaced(now time.Time) {
	for c := range d.connected.Range {
		if c := c.(*client); c.mu.TryLock() {
			c.follow()
			c.mu.Unlock()
		}
	}
	all := &d.sessions
	isDownloaded := func(r *remotes.Remote) bool { return len(d.downloads.Blobs(r.Source.StoreKey())) > 0 && !d.serves(r) }
	for s, since := range all.replacedOnes() {
		if now.Sub(since) >= d.Retention.Export && !d.revisions.Kept.HasAnyOf(s.config.Reload) && !slices.ContainsFunc(s.remotes.Files, isDownloaded) {
			all.mu.Lock()
			delete(all.replaced, s)
			all.mu.Unlock()
			all.leave(s)
		}
	}
}

// serves reports whether the running master has files from a remote's store.
func (d *daemon) serves(remote *remotes.Remote) bool {
	m, key := d.sessions.master.Load(), remote.Source.StoreKey()
	return m != nil && slices.ContainsFunc(m.remotes.Files, func(r *remotes.Remote) bool { return r.Source.StoreKey() == key })
}
