package deploy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/mirror"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// NewRepo returns what the remote at an index has to serve in a revision, which needs only its pins for that.
func (d *Deployer) NewRepo(index int, manifest *store.Manifest, rev *Revision) *view.Repo {
	r := d.Remotes[index]
	repo := &view.Repo{
		Key: r.Mirror.Key, Objects: r.Mirror.Objects, Unavailable: r.Mirror.Unavailable, Pins: map[string]view.Pin{}, Bad: map[string]view.Bad{},
	}
	if r.Source.ResolvesLFS() {
		repo.BlobOf = func(commit store.ID, file snapshot.Place) (store.ID, error) {
			return r.Mirror.BlobOf(r.Remote, commit, file)
		}
	}
	if manifest != nil {
		d.addRefs(repo, r, manifest, rev.Pins)
	}
	for env, held := range rev.Pins.All() {
		_, isLent := held.Serving[r.ID]
		if served, isHeld := held.Top().Serving[r.ID]; isHeld {
			own := r.pinOf(manifest, env, served)
			own.Lends = held.Lends && isLent
			repo.Pins[env] = own
		} else if lost := d.lostEntries(r, held.Top()); len(lost) > 0 {
			err := errRenamed(env, lost[0], held.Top().Serving[lost[0]])
			repo.Pins[env] = view.Pin{Lends: held.Lends, Ref: func() (store.Ref, error) { return store.Ref{}, err }}
		}
	}
	for env, commits := range rev.Pins.AllBad() {
		repo.Bad[env] = view.Bad{Commits: commits, Instead: r.pinOf(manifest, env, rev.Instead[r.ID][env])}
	}
	return repo
}

func (d *Deployer) addRefs(repo *view.Repo, r Remote, manifest *store.Manifest, pins *pin.Set) {
	if lock, isLocked := r.lockIn(pins); isLocked {
		repo.Refs, repo.Head = r.lockedRefs(manifest, lock), lock.Head
		manifest = reachOf(manifest, repo.Refs)
	} else if lost := d.lostLocks(r, pins); len(lost) > 0 {
		repo.Unavailable = func() error { return r.wrap(errLockRenamed(pins.Locks[lost[0]])) }
		return
	} else {
		repo.Refs, repo.Head = manifest.Served(r.Policy, r.KeptRefs), manifest.Head
	}
	repo.FindCommit = func(prefix string, named bool) (store.Ref, error) {
		tip, err := r.Mirror.FindCommit(manifest, prefix, named, r.Source.Limits)
		if err != nil {
			return store.Ref{}, err
		}
		return r.admit(tip, func(tip store.Tip) (store.Ref, error) {
			switch {
			case !named:
				return r.Warden.Admit(tip, mirror.ByMinion)
			case r.Warden != nil && d.isServing(r, tip.Commit):
				return r.Warden.Readmit(tip, false)
			}
			return r.Warden.Admit(tip, mirror.ByOperator)
		})
	}
}

// isServing reports whether the history has a commit as what an entry serves now.
func (d *Deployer) isServing(r Remote, commit store.ID) bool {
	for _, records := range d.Book.Records(r.ID) {
		if records[len(records)-1].Tip.Commit == commit {
			return true
		}
	}
	return false
}

// admit puts a commit that no ref has led to through the checks of a tip. The Ref is zero for a zero Tip.
func (r Remote) admit(tip store.Tip, check func(store.Tip) (store.Ref, error)) (store.Ref, error) {
	if tip.Commit.IsZero() {
		return store.Ref{}, nil
	}
	if refusal := tip.Refusal(r.Policy); refusal != "" {
		return store.Ref{Problem: refusal}, nil
	}
	return check(tip)
}

// hasTermsOf reports whether a commit is in the store, and has passed the checks, that the entry has now.
func (r Remote) hasTermsOf(served history.Served) bool {
	return served.Store == r.Mirror.Lineage() && served.Policy == r.Policy
}

func (r Remote) pinOf(manifest *store.Manifest, env string, served history.Served) view.Pin {
	if served.Tip.Commit.IsZero() {
		return view.Pin{}
	}
	return view.Pin{Name: served.Ref, Ref: onceSettled(func() (store.Ref, error) {
		if manifest == nil {
			return store.Ref{}, errors.New(strings.TrimPrefix(r.Mirror.Unavailable().Error(), "remote "+r.Source.URL+": "))
		}
		ref, err := r.heldRef(manifest, served)
		if err == nil && ref.Commit.IsZero() {
			cause, _, _ := strings.Cut(ref.Problem, ". ")
			err = fmt.Errorf("environment %q is pinned to %s, which cannot be served: %s. "+
				"Put that right, or run salt-run gitsnap.pin with another commit, or gitsnap.unpin", env, served.Tip.Commit.Short(), cause)
		}
		return ref, err
	})}
}

// heldRef returns what a pin or a lock serves. It needs no network, and without a commit it has a Problem.
func (r Remote) heldRef(manifest *store.Manifest, served history.Served) (store.Ref, error) {
	tip, err := r.locate(manifest, served)
	if err != nil {
		return store.Ref{}, err
	} else if tip.Commit.IsZero() {
		return store.Ref{Problem: "the remote no longer has it"}, nil
	}
	return r.admit(tip, func(tip store.Tip) (store.Ref, error) {
		if served.Policy != r.Policy {
			return r.Warden.Readmit(tip, false)
		}
		// Like a last good commit, it stays if its key is revoked later, and that is reported.
		ref := tip.Ref()
		checked, _ := r.Warden.Readmit(tip, true)
		ref.Problem, ref.Output = checked.Problem, checked.Output
		return ref, nil
	})
}

// locate returns a commit that was served as the entry's store has it now, or the zero Tip.
func (r Remote) locate(manifest *store.Manifest, served history.Served) (store.Tip, error) {
	if served.Store == r.Mirror.Lineage() {
		return served.Tip, nil
	}
	// Only its ref leads to a tag, which may have the signature.
	for _, prefix := range []string{config.BranchPrefix, config.TagPrefix} {
		if tip := manifest.Refs[prefix+served.Ref]; tip.Object == served.Tip.Object && tip.Commit == served.Tip.Commit {
			return tip, nil
		}
	}
	return r.Mirror.FindCommit(manifest, served.Tip.Commit.String(), true, r.Source.Limits)
}

// lostEntries is for an entry that a pin does not know. It lists those of its half that the pin holds
// and the config has lost: this may be one of them with a new URL or root, and must not run ahead.
func (d *Deployer) lostEntries(r Remote, held pin.Pin) (lost []string) {
	if _, isHeld := held.Serving[r.ID]; isHeld || d.Config.OnDemand || slices.Contains(held.Others, r.ID) {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(held.Serving)) {
		if strings.HasPrefix(id, r.Kind) && !held.Serving[id].Tip.Commit.IsZero() && d.indexOf(id) < 0 {
			lost = append(lost, id)
		}
	}
	return lost
}

func errRenamed(env, lost string, served history.Served) error {
	return fmt.Errorf("environment %q is pinned to commit %s of %q in %s, which the config no longer has. "+
		"This entry is new, and lacks that commit or follows another ref. "+
		"Undo the change, or run salt-run gitsnap.pin %s with a commit of this entry, or gitsnap.unpin",
		env, served.Tip.Commit.Short(), served.Ref, config.DescribeEntry(lost), env)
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
