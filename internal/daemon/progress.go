package daemon

import "gitsnap/bridge"

func (s *session) progress() (busy []bridge.Progress) {
	seen := map[string]bool{}
	for i, m := range s.mirrorAt {
		if bytes, isBusy := m.Progress(); isBusy && !seen[m.Key] {
			seen[m.Key], busy = true, append(busy, bridge.Progress{URL: s.remotes[i].Source.URL, Bytes: bytes})
		}
	}
	return busy
}
