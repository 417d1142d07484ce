package daemon

import "gitsnap/bridge"

func (s *session) progress() (busy []bridge.Progress) {
	seen := map[string]bool{}
	for i, m := range s.mirrorAt {
		bytes, isBusy := m.Progress()
		isChecking := !isBusy && s.wardens[i] != nil && len(s.latest().summary(i).Pending) > 0
		if (isBusy || isChecking) && !seen[m.Key] {
			seen[m.Key], busy = true, append(busy, bridge.Progress{URL: s.remotes[i].Source.URL, Bytes: bytes, Checking: isChecking})
		}
	}
	return busy
}
