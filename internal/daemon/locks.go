package daemon

import (
	"fmt"
	"maps"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
)

// lock is Salt's fileserver.lock. It holds what is served and lets fetches go
// on, so that pillar from the same repository and the remote's health stay current.
func (s *session) lock(args bridge.Lock) (bridge.Locks, error) {
	return s.eachMatch(args, "Set", func(m *mirror.Mirror) (bool, error) {
		if m.AwaitWarm(); m.Manifest() == nil {
			return false, m.Unavailable()
		}
		return m.Lock()
	})
}

func (s *session) unlock(args bridge.Lock) (bridge.Locks, error) {
	return s.eachMatch(args, "Removed", (*mirror.Mirror).Unlock)
}

func (s *session) eachMatch(args bridge.Lock, verb string, act func(*mirror.Mirror) (bool, error)) (bridge.Locks, error) {
	locks, matches := bridge.Locks{Done: []string{}, Errors: []string{}}, config.Glob(args.Pattern)
	for _, remote := range s.config.Fileserver.Remotes {
		if args.Pattern != "" && !matches(remote.Source.URL) && !remote.Answers(args.Pattern) {
			continue
		}
		switch isNews, err := act(s.mirrors[&remote.Remote]); {
		case err != nil:
			locks.Errors = append(locks.Errors, errorText(err))
		case isNews:
			message := fmt.Sprintf("%s update lock for gitsnap remote '%s'", verb, remote.Source.URL)
			locks.Done = append(locks.Done, message)
			s.daemon.log.Warn(message)
		}
	}
	s.daemon.changed.raise()
	return locks, s.config.FileserverErr
}

// lockOn takes an index into s.remotes.
func (s *session) lockOn(index int) *store.Frozen {
	if !s.isFileRemote(index) {
		return nil
	}
	return s.mirrorAt[index].Locked()
}

// withheld says so if a lock keeps fetched commits from being served.
func (s *session) withheld(index int) string {
	locked, fetched := s.lockOn(index), s.mirrorAt[index].Manifest()
	if locked == nil || fetched == nil || maps.Equal(locked.Manifest.Refs, fetched.Refs) {
		return ""
	}
	return fmt.Sprintf("remote %s: it has new commits, but has been locked since %s. Run salt-run fileserver.clear_lock to serve them",
		s.remotes[index].Source.URL, locked.Since.Format(time.RFC3339))
}
