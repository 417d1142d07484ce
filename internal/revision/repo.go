package revision

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/fault"
	"gitsnap/internal/remotes"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
	"gitsnap/internal/view"
)

// A Repo outlives its revision, so its functions hold on to the remote and the manifest alone.

// newRepo returns what the remote has to serve: its refs or its lock's, its pins and its bad commits.
func (s *State) newRepo() *view.Repo {
	r, rev := s.Remote, s.revision
	repo := &view.Repo{
		Key: r.Mirror.Key, Objects: r.Mirror.Objects, Unavailable: r.Mirror.Unavailable, Pins: map[string]view.PinnedRef{}, Bad: map[string]view.Bad{},
	}
	if r.Source.ResolvesLFS() {
		repo.BlobOf = func(commit store.ID, file snapshot.Place) (store.ID, error) {
			return r.Mirror.BlobOf(r.Remote, commit, file)
		}
	}
	if s.Manifest != nil {
		rev.builder.addRefs(repo, r, s.Manifest, rev.Pins)
	}
	for env, held := range rev.Pins.All() {
		_, isLent := held.Serving[r.ID]
		if served, isHeld := held.Top().Serving[r.ID]; isHeld {
			own := pinnedRef(r, s.Manifest, served, errPinned(env))
			own.Lends = held.Lends && isLent
			repo.Pins[env] = own
		} else if lost := rev.builder.Remotes.LostEntries(r, held.Top()); len(lost) > 0 {
			err := errRenamed(env, lost[0], held.Top().Serving[lost[0]])
			repo.Pins[env] = view.PinnedRef{Lends: held.Lends, Ref: func() (store.Ref, error) { return store.Ref{}, err }}
		}
	}
	for env, commits := range rev.Pins.AllBad() {
		repo.Bad[env] = view.Bad{Commits: commits, Instead: pinnedRef(r, s.Manifest, rev.instead[r.ID][env], errPinned(env))}
	}
	return repo
}

func (b *Builder) addRefs(repo *view.Repo, r *remotes.Remote, manifest *store.Manifest, pins *pin.Set) {
	if lock, isLocked := r.LockIn(pins); isLocked {
		repo.Refs, repo.Head = lockedRefs(r, manifest, lock), lock.Head
		manifest = reachOf(manifest, repo.Refs)
	} else if lost := b.Remotes.LostLocks(r, pins); len(lost) > 0 {
		repo.Unavailable = func() error { return r.Wrap(errLockRenamed(pins.Locks[lost[0]])) }
		return
	} else {
		repo.Refs, repo.Head = r.Refs(manifest), manifest.Head
	}
	repo.FindCommit = func(prefix string, named bool) (store.Ref, error) {
		tip, err := r.Mirror.FindCommit(manifest, prefix, named, r.Source.Limits)
		if err != nil {
			return store.Ref{}, err
		}
		return r.Check(tip, func(tip store.Tip) (store.Ref, error) {
			switch {
			case !named:
				return r.Verifier.Check(tip, verify.ByMinion)
			case r.Verifier != nil && b.isServing(r, tip.Commit):
				return r.Verifier.CheckServed(tip, false)
			}
			return r.Verifier.Check(tip, verify.ByOperator)
		})
	}
}

// isServing reports whether the history has a commit as what an entry serves now.
func (b *Builder) isServing(r *remotes.Remote, commit store.ID) bool {
	for _, records := range b.History.Records(r.ID) {
		if records[len(records)-1].Tip.Commit == commit {
			return true
		}
	}
	return false
}

// unservable makes the error for a commit that is held, and cannot be served.
type unservable func(commit store.ID, cause string) error

func errPinned(env string) unservable {
	return func(commit store.ID, cause string) error {
		return fmt.Errorf("environment %q is pinned to %s, which cannot be served: %s. "+
			"Put that right, or run salt-run gitsnap.pin with another commit, or gitsnap.unpin", env, commit.Short(), cause)
	}
}

func pinnedRef(r *remotes.Remote, manifest *store.Manifest, served history.Served, fail unservable) view.PinnedRef {
	if served.Tip.Commit.IsZero() {
		return view.PinnedRef{}
	}
	return view.PinnedRef{Name: served.Ref, Ref: onceSettled(func() (store.Ref, error) {
		if manifest == nil {
			return store.Ref{}, errors.New(strings.TrimPrefix(r.Mirror.Unavailable().Error(), "remote "+r.Source.URL+": "))
		}
		ref, err := heldRef(r, manifest, served)
		if err == nil && ref.Commit.IsZero() {
			cause, _ := fault.Split(ref.Fault)
			err = fail(served.Tip.Commit, cause)
		}
		return ref, err
	})}
}

func lockedRefs(r *remotes.Remote, manifest *store.Manifest, lock pin.Pin) map[string]store.Ref {
	refs := make(map[string]store.Ref, len(lock.Serving))
	for name, served := range lock.Serving {
		ref, err := served.Tip.Ref(), error(nil)
		if !served.Refused && !r.HasTermsOf(served) {
			ref, err = heldRef(r, manifest, served)
		}
		switch {
		case served.Refused:
			ref.Fault = "it had no good commit when it was locked. Run salt-run fileserver.clear_lock"
		case ref.Commit.IsZero():
			cause, _ := fault.Split(cmp.Or(ref.Fault, bridge.ErrorText(err)))
			ref.Fault = fmt.Sprintf("it is locked at %s, which cannot be served: %s. Put that right, or run salt-run fileserver.clear_lock",
				served.Tip.Commit.Short(), cause)
		}
		refs[name] = ref
	}
	return refs
}

// heldRef returns what a pin or a lock serves. It needs no network, and without a commit it has a Fault.
func heldRef(r *remotes.Remote, manifest *store.Manifest, served history.Served) (store.Ref, error) {
	tip, err := r.Locate(manifest, served)
	if err != nil {
		return store.Ref{}, err
	} else if tip.Commit.IsZero() {
		return store.Ref{Fault: "the remote no longer has it"}, nil
	}
	return r.Check(tip, func(tip store.Tip) (store.Ref, error) {
		if served.Policy != r.Policy {
			return r.Verifier.CheckServed(tip, false)
		}
		// Like a last good commit, it stays if its key is revoked later, and that is reported.
		ref := tip.Ref()
		checked, _ := r.Verifier.CheckServed(tip, true)
		ref.Fault, ref.Output = checked.Fault, checked.Output
		return ref, nil
	})
}

func errRenamed(env, lost string, served history.Served) error {
	return fmt.Errorf("environment %q is pinned to commit %s of %q in %s, which the config no longer has. "+
		"This entry is new, and lacks that commit or follows another ref. "+
		"Undo the change, or run salt-run gitsnap.pin %s with a commit of this entry, or gitsnap.unpin",
		env, served.Tip.Commit.Short(), served.Ref, config.DescribeEntry(lost), env)
}

func errLockRenamed(lock pin.Pin) error {
	return fmt.Errorf("%s has been locked since %s, and the config no longer has it. This entry is new, and has none of its commits. "+
		"Undo the change, or run salt-run fileserver.clear_lock", lock.URL, lock.Since.Format(time.RFC3339))
}

// reachOf keeps a commit id as an environment from getting round a lock.
func reachOf(manifest *store.Manifest, locked map[string]store.Ref) *store.Manifest {
	reach := &store.Manifest{Shallow: manifest.Shallow, Refs: map[string]store.Tip{}}
	for name, ref := range locked {
		reach.Refs[name] = ref.Tip()
	}
	return reach
}

// onceSettled remembers the first result that is neither an error nor awaits a check.
func onceSettled(compute func() (store.Ref, error)) func() (store.Ref, error) {
	var known atomic.Pointer[store.Ref]
	return func() (store.Ref, error) {
		if ref := known.Load(); ref != nil {
			return *ref, nil
		}
		ref, err := compute()
		if err == nil && !ref.Pending {
			known.Store(&ref)
		}
		return ref, err
	}
}
