package daemon

import "gitsnap/bridge"

func (s *session) progress() (busy []bridge.Progress) {
	seen := map[string]bool{}
	for i, remote := range s.deployer.Remotes {
		m := remote.Mirror
		bytes, isBusy := m.Progress()
		isChecking := !isBusy && remote.Warden != nil && len(s.latest().summary(i).Pending) > 0
		if (isBusy || isChecking) && !seen[m.Key] {
			seen[m.Key], busy = true, append(busy, bridge.Progress{URL: remote.Source.URL, Bytes: bytes, Checking: isChecking})
		}
	}
	return busy
}
