package deploy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/mirror"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
)

// Fetched has what is pinned restored in the background. It keeps no mirror waiting, since a restore may ask it for more.
func (s *State) Fetched(fetched *mirror.Mirror) {
	if s.Pins.Current().Holds() {
		s.unrestored.Store(fetched, nil)
		s.fetched.Raise()
	}
}

// RestoreAfterFetches returns when the daemon stops.
func (s *State) RestoreAfterFetches() {
	s.fetched.Each(s.ctx, func() {
		for fetched := range s.unrestored.Range {
			s.unrestored.Delete(fetched)
			for _, d := range s.deployersWhere((*Deployer).isServed) {
				d.restore(fetched.(*mirror.Mirror), false)
			}
		}
	})
}

// restore brings what pins and locks hold into the store of a mirror that has been fetched, after the cache was
// deleted or the config changed. It may fetch submodules and LFS files. What it cannot have stays as it is, and is refused with the cause.
func (d *Deployer) restore(fetched *mirror.Mirror, isAsked bool) {
	if !d.isServed() || !d.Pins.Current().Holds() {
		return
	}
	d.restoring.Lock()
	defer d.restoring.Unlock()
	hasChanged := d.adoptRenamed()
	restored := map[string]map[history.Served]history.Served{}
	for _, remote := range d.remotes.All {
		if hasChanged || remote.Mirror == fetched {
			restored[remote.ID] = map[history.Served]history.Served{}
		}
	}
	for held := range d.Pins.Current().Commits() {
		remote := d.remotes.ByID(held.Entry)
		if _, isDone := restored[held.Entry][held.Served]; restored[held.Entry] == nil || isDone || remote.HasTermsOf(held.Served) {
			continue
		}
		restored[held.Entry][held.Served] = restoreCommit(remote, held.Served, isAsked)
	}
	hasMoved, _ := d.Pins.Change(func(set *pin.Set) { // they are looked up for each revision meanwhile
		for held := range set.Commits() {
			if served, isRestored := restored[held.Entry][held.Served]; isRestored {
				held.Replace(served)
			}
		}
	})
	if hasChanged || hasMoved {
		d.changed()
	}
}

func restoreCommit(r *remotes.Remote, served history.Served, isAsked bool) history.Served {
	manifest := r.Mirror.Manifest()
	if manifest == nil {
		return served
	}
	tip, _ := r.Locate(manifest, served) // the pin's refusal has the cause
	if tip.Commit.IsZero() {
		_ = r.Mirror.Deepen().Wait()
		tip, _ = r.Locate(r.Mirror.Manifest(), served)
	}
	if _, err := r.Mirror.Composer.Complete(r.Remote, tip, isAsked); err != nil {
		return served
	}
	restored, err := recheck(r, served, true)
	if err != nil {
		return served
	}
	return restored
}

// adoptRenamed hands each pin and lock of a lost entry to the new entries that are the same repository.
// It waits until all of those are fetched, since it then forgets the lost one.
func (d *Deployer) adoptRenamed() (hasChanged bool) {
	hasChanged, _ = d.Pins.Change(d.adopt) // the environments stay refused
	return hasChanged
}

func (d *Deployer) adopt(set *pin.Set) {
	for env, held := range set.Envs {
		d.adoptPin(env, held)
		if held.Above != nil {
			d.adoptPin(env, *held.Above)
		}
	}
	d.adoptLocks(set)
}

func (d *Deployer) adoptPin(env string, held pin.Pin) {
	heirs, adopted := map[string]history.Served{}, []string{}
	follows := sync.OnceValue(func() *revision.Revision { return d.revisions.Preview(nil) })
	for _, remote := range d.remotes.All {
		lost := d.remotes.LostEntries(remote, held)
		if len(lost) == 0 || !follows().Of(remote).Applies(env) {
			continue
		}
		if remote.Mirror.Manifest() == nil && !remote.Optional {
			return
		}
		newest, _ := follows().Of(remote).Newest(env)
		lost = slices.DeleteFunc(lost, func(id string) bool {
			return newest != nil && newest.Ref() != held.Serving[id].Ref || !has(remote, held.Serving[id])
		})
		isOther := func(id string) bool { return held.Serving[id].Tip.Commit != held.Serving[lost[0]].Tip.Commit }
		if len(lost) > 0 && !slices.ContainsFunc(lost, isOther) {
			heirs[remote.ID], adopted = held.Serving[lost[0]], append(adopted, lost...)
		}
	}
	maps.Copy(held.Serving, heirs)
	for _, id := range adopted {
		delete(held.Serving, id)
	}
}

func (d *Deployer) adoptLocks(set *pin.Set) {
	heirs, adopted := map[string]pin.Pin{}, []string{}
	for _, remote := range d.remotes.All {
		lock, isLocked := remote.LockIn(set)
		for _, id := range d.remotes.LostLocks(remote, set) {
			manifest := remote.Mirror.Manifest()
			if manifest == nil && !remote.Optional {
				return
			}
			if !isLocked && manifest != nil && slices.ContainsFunc(slices.Collect(maps.Keys(manifest.Refs)), func(ref string) bool {
				return has(remote, set.Locks[id].Serving[ref])
			}) {
				lock, isLocked, adopted = set.Locks[id], true, append(adopted, id)
			}
		}
		if isLocked {
			lock.URL = remote.Source.URL
			heirs[remote.ID] = lock.Clone()
		}
	}
	for _, id := range adopted {
		delete(set.Locks, id)
	}
	maps.Copy(set.Locks, heirs)
}

// has reports whether a commit of another entry is in this one's repository.
func has(r *remotes.Remote, served history.Served) bool {
	if served.Tip.Commit.IsZero() || r.Mirror.Manifest() == nil {
		return false
	}
	tip, _ := r.Locate(r.Mirror.Manifest(), served)
	if tip.Commit.IsZero() && r.Mirror.Deepen().Wait() == nil {
		tip, _ = r.Locate(r.Mirror.Manifest(), served)
	}
	return !tip.Commit.IsZero()
}

// awaitChecks waits for validate's word on the commits that an entry names by id,
// and on those that were pinned under other terms. Whoever asks for one of them is told of a failure.
func (d *Deployer) awaitChecks(r *remotes.Remote) {
	manifest := r.Mirror.Manifest()
	if r.Checks.Validate == "" || manifest == nil {
		return
	}
	names := slices.Clone(r.NamedRefs)
	for held := range d.Pins.Current().Commits() {
		if held.Entry == r.ID && held.Policy != r.Policy {
			names = append(names, held.Tip.Commit.String())
		}
	}
	if len(names) > len(r.NamedRefs) {
		defer d.revisions.Outdate()
	}
	for _, name := range names {
		if config.IsCommitPrefix(name) {
			tip, _ := r.Mirror.FindCommit(manifest, strings.ToLower(name), true, r.Source.Limits)
			_, _ = r.Check(tip, r.Verifier.AwaitCheck)
		}
	}
}
