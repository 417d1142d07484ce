package daemon

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/reload"
)

// masterTimeout covers the way of the master's options to a daemon that it has just started.
const masterTimeout = 2 * time.Second

// master is the config that the running master serves. It keeps its session open.
type master struct {
	*session
	// started, paths and key are as in bridge.Configure, and salt is as in bridge.Watch.
	started reload.Options
	paths   map[string]string
	key     string
	salt    map[string]any
	// reloaded is what the session takes into account.
	reloaded *reload.State
}

// isInForce reports whether minions get this config. Without a master, that is whichever was loaded from a file.
func (s *session) isInForce() bool {
	if s.daemon.Identity.MasterPID == 0 {
		return !s.config.OnDemand && !s.config.Unreadable
	}
	m := s.daemon.sessions.master.Load()
	return m != nil && m.session == s
}

// speakForMaster takes the first config that a process of the master sends, and the relay's over any other:
// the relay has the options that the master started with, and a reactor may have read the file again.
func (c *client) speakForMaster(salt map[string]any, isRelay bool) {
	all := &c.sessions
	replaces := func(old *master) bool {
		if c.followed != all.reloaded.Load() {
			return false
		}
		return old == nil || old.reloaded != c.followed || isRelay && (old.session != c.session || old.salt == nil && salt != nil)
	}
	if !c.ofMaster || c.session.config.StandsAlone || !replaces(all.master.Load()) {
		return
	}
	all.mu.Lock()
	old := all.master.Load()
	if !replaces(old) {
		all.mu.Unlock()
		return
	}
	c.session.users++
	all.master.Store(&master{c.session, c.sent, c.paths, c.key, salt, c.followed})
	all.mu.Unlock()
	if old != nil {
		all.leave(old.session)
	}
	all.masterKnown.Raise()
}

// runningMaster returns nil unless a master runs whose config is to take this client's commands.
func (c *client) runningMaster() *master {
	if c.Identity.MasterPID == 0 || c.session.config.StandsAlone {
		return nil
	}
	return c.sessions.awaitMaster(c.ctx, masterTimeout)
}

// sessionFor has a command act on what the running master serves, whatever the config file says now.
// Only doctor may examine another file than the master's.
func (c *client) sessionFor(op string) *session {
	if m := c.runningMaster(); m != nil && (op != bridge.OpDoctor || c.sharesFileWith(m)) {
		return m.session
	}
	return c.session
}

func (c *client) sharesFileWith(m *master) bool { return c.paths["conf_file"] == m.paths["conf_file"] }

// optionNames has Salt's names for the options that a shim makes up. The others of its own making are not the file's.
var optionNames = map[string]string{"compile_events": "minion_data_cache_events", "auto_syncing": "", "conf_file": "", "reads_stock_checkout": "", config.CwdOption: "", config.ReloadOption: "", config.FaultOption: ""}

// differenceFrom names options and never their values, which may be secret.
func (c *client) differenceFrom(m *master) string {
	if c.session.config.Unreadable {
		return "Salt cannot load the config file, so a restart would fail. This answer is the running master's"
	}
	var names []string
	for _, name := range slices.Concat(config.Differing(c.sent, m.options), config.Differing(c.paths, m.paths)) {
		if renamed, isMadeUp := optionNames[name]; isMadeUp {
			name = renamed
		}
		if name != "" {
			names = append(names, bridge.Printable(name))
		}
	}
	if len(names) == 0 {
		return ""
	}
	fix := "Run salt-run gitsnap.reload"
	if config.NeedsRestart(m.started, c.sent) != "" || slices.ContainsFunc(names, func(name string) bool { return !config.IsReloadable(name) }) {
		fix = "Restart the master"
	}
	return fmt.Sprintf("the config file differs from what the running master serves, in %s. "+
		"This answer is the running master's. %s to put the file into force", strings.Join(names, ", "), fix)
}
