package doctor

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"gitsnap/bridge"
	"gitsnap/internal/mirror"
)

// probe tries to reach all remotes at once.
func (e *exam) probe() map[*mirror.Mirror]*error {
	failures := map[*mirror.Mirror]*error{}
	var probes sync.WaitGroup
	for _, remote := range e.Remotes {
		if m := remote.Mirror; failures[m] == nil {
			failure := new(error)
			failures[m] = failure
			probes.Go(func() { *failure = m.Probe() })
		}
	}
	probes.Wait()
	return failures
}

func (e *exam) checkRemotes() {
	probed := e.probe()
	for _, remote := range e.Remotes {
		unreachable, summary := *probed[remote.Mirror], remote.Summary()
		if err := cmp.Or(unreachable, remote.Fault()); err != nil {
			message := err.Error()
			if unreachable == nil {
				message = strings.Replace(message, ": ", ": it can be reached, but its last fetch failed: ", 1)
			}
			e.addMessage(bridge.LevelFault, "remote", message, "Check the URL, the server and the network, then run salt-run gitsnap.update.")
		}
		for _, problem := range summary.Faults {
			e.addMessage(bridge.LevelFault, "refs", problem, "Correct the repository or the config.")
		}
		if advice := summary.Advice; advice != "" {
			e.addMessage(bridge.LevelWarning, "refs", advice, "")
		}
		source := remote.Source
		if _, isLocked := remote.Lock(); isLocked {
			e.add(bridge.LevelWarning, "remote", fmt.Sprintf("remote %s: fileserver.lock holds it, so no push is served", source.URL),
				"Run salt-run fileserver.clear_lock when the freeze is over.")
		}
		e.checkUnheeded(remote.Mirror)
		if source.SkipTLSVerify {
			e.add(bridge.LevelWarning, "credentials", fmt.Sprintf("remote %s: ssl_verify is off, so anyone on the way can pose as it", source.URL),
				"Add its CA to the trust store or give it as ca_file, and remove ssl_verify.")
		}
		if strings.HasPrefix(source.URL, "http://") && source.Secrets.Password+source.Secrets.PasswordFile+source.Secrets.Token != "" {
			e.add(bridge.LevelWarning, "credentials", fmt.Sprintf("remote %s: its password crosses plain http", source.URL), "Use an https URL.")
		}
	}
}

func (e *exam) checkUnheeded(m *mirror.Mirror) {
	gitKeys, variables := m.Unheeded()
	if len(gitKeys) > 0 {
		e.add(bridge.LevelWarning, "credentials", "gitsnap ignores these keys of git's config",
			"If a remote works without them, nothing need be done. In place of http.sslVerify, set ca_file or ssl_verify.", gitKeys...)
	}
	if len(variables) > 0 {
		e.add(bridge.LevelWarning, "credentials", "gitsnap_pass_env names variables that the master's environment lacks",
			"Set them where the master is started, as in its systemd unit, and restart it.", variables...)
	}
}
