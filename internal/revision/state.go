package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/remotes"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// State is one remote in a Revision.
type State struct {
	*remotes.Remote
	view.Entry
	// Manifest is nil if the remote was never fetched.
	Manifest *store.Manifest
	// Repo is the same in a later revision if nothing about the remote has changed.
	Repo *view.Repo

	revision *Revision
	// pillar is zero for an entry of gitfs_remotes.
	pillar view.PillarRemote
}

// ServedCommit is zero if the remote gives an environment nothing, or refuses it.
func (s *State) ServedCommit(env string) store.ID {
	layer, _ := s.Served(env)
	return CommitOf(layer)
}

// NewestCommit is what ServedCommit would be without pins and bad commits.
func (s *State) NewestCommit(env string) store.ID {
	layer, _ := s.Newest(env)
	return CommitOf(layer)
}

// CommitOf is zero for nil.
func CommitOf(layer *view.Layer) store.ID {
	if layer == nil {
		return store.ID{}
	}
	return layer.Commit()
}

// Refuses lists the environments in which the remote fails the fleet. A highstate asks each listed
// environment for its top file, but only a minion that names a stray branch of pillar gets that.
func (s *State) Refuses() []string {
	envs := s.revision.baseAndPinned()
	if s.File != nil {
		envs = append(envs, s.revision.Fileserver.Envs()...)
	} else if s.Pillar.Ref != config.DynamicEnv {
		envs = append(envs, s.pillar.Envs()...)
	}
	slices.Sort(envs)
	return slices.DeleteFunc(slices.Compact(envs), func(env string) bool { return s.Refusal(env) == nil })
}

// HeldBack lists the environments in which a pin keeps the remote from serving its newest commit.
func (s *State) HeldBack() (envs []string) {
	if len(s.revision.Pins.All()) == 0 {
		return nil
	}
	for _, env := range s.revision.Envs() {
		if s.PinnedAs(env) != "" && s.ServedCommit(env) != s.NewestCommit(env) {
			envs = append(envs, env)
		}
	}
	return envs
}

// Lock returns the one that fileserver.lock has set on the remote.
func (s *State) Lock() (lock pin.Pin, isLocked bool) { return s.LockIn(s.revision.Pins) }

// LockedOut says so if a lock keeps new commits from being served, on one ref or else on any.
func (s *State) LockedOut(ref string) string {
	lock, isLocked := s.Lock()
	if !isLocked || s.Manifest == nil {
		return ""
	}
	fetched := s.Refs(s.Manifest)
	isSame := func(now store.Ref, then history.Served) bool { return now.Commit == then.Tip.Commit }
	if ref != "" && isSame(fetched[ref], lock.Serving[ref]) || maps.EqualFunc(fetched, lock.Serving, isSame) {
		return ""
	}
	return fmt.Sprintf("remote %s: it has new commits, but has been locked since %s%s. Run salt-run fileserver.clear_lock to serve them",
		s.Source.URL, lock.Since.Format(time.RFC3339), lock.ByWhom())
}

// FaultText prefers a failed fetch to the faults of the refs that an earlier one brought.
func FaultText(failure error, summary view.Summary) string {
	return cmp.Or(bridge.ErrorText(failure), bridge.Printable(strings.Join(summary.Faults, "; ")))
}

// Changes compares two Summary.Commits, or any commits by name.
func Changes(before, after map[string]store.ID) map[string]bridge.Change {
	changed := map[string]bridge.Change{}
	for _, commits := range []map[string]store.ID{before, after} {
		for name := range commits {
			if before[name] != after[name] {
				changed[name] = bridge.Change{Old: before[name].Text(), New: after[name].Text()}
			}
		}
	}
	return changed
}
