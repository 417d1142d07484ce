package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"gitsnap/internal/config"
	"gitsnap/internal/history"
	"gitsnap/internal/mirror"
	"gitsnap/internal/pin"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// newRepo takes an index into s.remotes.
func (s *session) newRepo(index int, manifest *store.Manifest, pins *pin.Set) *view.Repo {
	remote, m := s.remotes[index], s.mirrorAt[index]
	repo := &view.Repo{Key: m.Key, Objects: m.Objects, Unavailable: m.Unavailable, Pins: map[string]view.Pin{}}
	if remote.Source.ResolvesLFS() {
		repo.BlobOf = func(commit store.ID, file snapshot.Place) (store.ID, error) { return m.BlobOf(remote, commit, file) }
	}
	if manifest != nil {
		repo.Refs, repo.Head = manifest.Served(remote.Policy, remote.KeptRefs), manifest.Head
		repo.FindCommit = func(prefix string, named bool) (store.Ref, error) {
			tip, err := m.FindCommit(manifest, prefix, named, remote.Source.Limits)
			if err != nil {
				return store.Ref{}, err
			}
			asker := mirror.ByMinion
			if named {
				asker = mirror.ByOperator
			}
			return s.admit(index, tip, func(tip store.Tip) (store.Ref, error) { return s.wardens[index].Admit(tip, asker) })
		}
	}
	for env, held := range pins.All() {
		switch served, isHeld := held.Serving[remote.ID]; {
		case isHeld && served.Tip.Commit.IsZero():
			repo.Pins[env] = view.Pin{}
		case isHeld:
			repo.Pins[env] = view.Pin{Name: served.Ref, Ref: onceSound(func() (store.Ref, error) { return s.pinnedRef(index, repo, env, served) })}
		case s.mayBeRenamed(index, held):
			repo.Pins[env] = view.Pin{Ref: func() (store.Ref, error) {
				return store.Ref{}, fmt.Errorf("environment %q was pinned when the config had another entry in its place. "+
					"Undo that change, or run salt-run gitsnap.pin with the commit to hold, or gitsnap.unpin", env)
			}}
		}
	}
	return repo
}

// admit puts a commit that no ref has led to through the checks of a tip. The Ref is zero for a zero Tip.
func (s *session) admit(index int, tip store.Tip, check func(store.Tip) (store.Ref, error)) (store.Ref, error) {
	if tip.Commit.IsZero() {
		return store.Ref{}, nil
	}
	if refusal := tip.Refusal(s.remotes[index].Policy); refusal != "" {
		return store.Ref{Problem: refusal}, nil
	}
	return check(tip)
}

// checkNamed waits for the verdicts on the commits that the entry names by id, and on those
// that were pinned under other terms. Whoever asks for one of them is told of a failure.
func (s *session) checkNamed(index int) {
	remote, m := s.remotes[index], s.mirrorAt[index]
	manifest := m.Manifest()
	if remote.Guard.Validate == "" || manifest == nil {
		return
	}
	names := slices.Clone(remote.NamedRefs)
	for _, held := range s.daemon.pins.Current().All() {
		if served := held.Serving[remote.ID]; !served.Tip.Commit.IsZero() && !s.hasSameTerms(index, served) {
			names = append(names, served.Tip.Commit.String())
		}
	}
	for _, name := range names {
		if config.IsCommitPrefix(name) {
			tip, _ := m.FindCommit(manifest, strings.ToLower(name), true, remote.Source.Limits)
			_, _ = s.admit(index, tip, s.wardens[index].AwaitAdmit)
		}
	}
}

// hasSameTerms reports whether a commit is in the store, and has passed the checks, that the entry has now.
func (s *session) hasSameTerms(index int, served history.Served) bool {
	return served.Store == s.mirrorAt[index].Key && served.Policy == s.remotes[index].Policy
}

func (s *session) pinnedRef(index int, repo *view.Repo, env string, served history.Served) (store.Ref, error) {
	if repo.Refs == nil {
		return store.Ref{}, errors.New(strings.TrimPrefix(repo.Unavailable().Error(), "remote "+s.remotes[index].Source.URL+": "))
	}
	if s.hasSameTerms(index, served) {
		// Like a last good commit, it stays if its key is revoked later, and that is reported.
		ref := served.Tip.Ref()
		checked, _ := s.wardens[index].Readmit(served.Tip)
		ref.Problem = checked.Problem
		return ref, nil
	}
	ref, err := repo.FindCommit(served.Tip.Commit.String(), true)
	if err == nil && ref.Commit.IsZero() {
		cause := "the remote no longer has it"
		if ref.Problem != "" {
			cause, _, _ = strings.Cut(ref.Problem, ". ")
		}
		err = fmt.Errorf("environment %q is pinned to %s, which the changed config cannot serve: %s. "+
			"Undo that change, or run salt-run gitsnap.pin with another commit, or gitsnap.unpin", env, served.Tip.Commit.Short(), cause)
	}
	return ref, err
}

// mayBeRenamed is for an entry that a pin does not know. If the pin holds one that
// the config has lost, this may be it with a new URL or root, and must not run ahead.
func (s *session) mayBeRenamed(index int, held pin.Pin) bool {
	ids := s.entryIDs()
	for id, served := range held.Serving {
		if !s.config.OnDemand && strings.HasPrefix(id, s.half(index)) && !served.Tip.Commit.IsZero() && !slices.Contains(ids, id) {
			return true
		}
	}
	return false
}

// onceSound remembers the first result without an error.
func onceSound[T any](compute func() (T, error)) func() (T, error) {
	var known atomic.Pointer[T]
	return func() (T, error) {
		if value := known.Load(); value != nil {
			return *value, nil
		}
		value, err := compute()
		if err == nil {
			known.Store(&value)
		}
		return value, err
	}
}
