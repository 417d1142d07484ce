package history

import (
	"slices"
	"time"

	"gitsnap/internal/config"
)

// Trim drops what is past the limit, and the entries that no config has had for as long.
func (h *History) Trim(inUse []string, limit config.History, now time.Time) error {
	defer h.lock()()
	for entry, envs := range h.entries {
		var lastSeen time.Time
		if s := envs[seen]; s != nil {
			lastSeen = s.last().Since
		}
		if slices.Contains(inUse, entry) && now.Sub(lastSeen) > min(24*time.Hour, limit.Age/2) {
			lastSeen = now.UTC().Truncate(time.Second)
			h.put(entry, seen, &series{Records: []Record{{Since: lastSeen}}})
		}
		for env, s := range envs {
			if now.Sub(lastSeen) > limit.Age && !slices.Contains(inUse, entry) {
				h.put(entry, env, nil)
			} else if env != seen {
				h.trim(entry, env, *s, limit, now)
			}
		}
	}
	return h.save()
}

// trim counts a record's age from when the next one replaced it.
func (h *History) trim(entry, env string, s series, limit config.History, now time.Time) {
	expired := 0
	for expired < len(s.Records) && now.Sub(s.Records[expired].Since) > limit.Age {
		expired++
	}
	if expired == len(s.Records) && s.last().Served == (Served{}) {
		h.put(entry, env, nil)
		return
	}
	before := series{s.Records, s.Trimmed}
	s.drop(max(expired-1, len(s.Records)-1-limit.Length))
	s.Trimmed = s.Trimmed || expired > 0 && s.Records[0].Update > 0
	if len(s.Records) != len(before.Records) || s.Trimmed != before.Trimmed {
		h.put(entry, env, &s)
	}
}

// Purge forgets all but what is served now by the entries in use, and counts the commits that it has dropped.
func (h *History) Purge(inUse []string) (dropped int, err error) {
	defer h.lock()()
	for entry, envs := range h.entries {
		for env, s := range envs {
			kept := s.last()
			isKept := slices.Contains(inUse, entry) && (env == seen || kept.Served != Served{})
			for i, record := range s.Records {
				if !record.Tip.Commit.IsZero() && (!isKept || i < len(s.Records)-1) {
					dropped++
				}
			}
			kept.Update = 0
			if isKept {
				h.put(entry, env, &series{Records: []Record{kept}})
			} else {
				h.put(entry, env, nil)
			}
		}
	}
	h.journal.Close() // so that it is written anew, without the old lines
	return dropped, h.save()
}
