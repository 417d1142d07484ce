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
)

// Restore brings what pins and locks hold into the store of a mirror that has been fetched, after the cache was
// deleted or the config changed. It may fetch parts. What it cannot have stays as it is, and is refused with the cause.
func (d *Deployer) Restore(fetched *mirror.Mirror, isAsked bool) {
	if !d.Pins.Current().Holds() {
		return
	}
	d.restoring.Lock()
	defer d.restoring.Unlock()
	isNews := d.adoptRenamed()
	restored := map[string]map[history.Served]history.Served{}
	for _, remote := range d.Remotes {
		if isNews || remote.Mirror == fetched {
			restored[remote.ID] = map[history.Served]history.Served{}
		}
	}
	for held := range d.Pins.Current().Commits() {
		i := d.indexOf(held.Entry)
		if _, isDone := restored[held.Entry][held.Served]; restored[held.Entry] == nil || isDone || d.Remotes[i].hasTermsOf(held.Served) {
			continue
		}
		restored[held.Entry][held.Served] = d.Remotes[i].restore(held.Served, isAsked)
	}
	hasMoved, _ := d.Pins.Change(func(set *pin.Set) { // they are looked up for each revision meanwhile
		for held := range set.Commits() {
			if served, isRestored := restored[held.Entry][held.Served]; isRestored {
				held.Replace(served)
			}
		}
	})
	if isNews || hasMoved {
		d.Changed()
	}
}

func (r Remote) restore(served history.Served, isAsked bool) history.Served {
	manifest := r.Mirror.Manifest()
	if manifest == nil {
		return served
	}
	tip, _ := r.locate(manifest, served) // the pin's refusal has the cause
	if tip.Commit.IsZero() {
		_ = r.Mirror.Deepen().Wait()
		tip, _ = r.locate(r.Mirror.Manifest(), served)
	}
	if _, err := r.Mirror.Complete(r.Remote, tip, isAsked); err != nil {
		return served
	}
	restored, err := r.readmit(served, true)
	if err != nil {
		return served
	}
	return restored
}

// adoptRenamed hands each pin and lock of a lost entry to the new entries that are the same repository.
// It waits until all of those are fetched, since it then forgets the lost one.
func (d *Deployer) adoptRenamed() (isNews bool) {
	isNews, _ = d.Pins.Change(func(set *pin.Set) { // the environments stay refused
		for env, held := range set.Envs {
			d.adoptPin(env, held)
			if held.Above != nil {
				d.adoptPin(env, *held.Above)
			}
		}
		d.adoptLocks(set)
	})
	return isNews
}

func (d *Deployer) adoptPin(env string, held pin.Pin) {
	heirs, adopted := map[string]history.Served{}, []string{}
	follows := sync.OnceValue(func() *Revision { return d.Preview(nil) })
	for i, remote := range d.Remotes {
		lost := d.lostEntries(remote, held)
		if len(lost) == 0 || !follows().Entries[i].Applies(env) {
			continue
		}
		if remote.Mirror.Manifest() == nil && !remote.Optional {
			return
		}
		newest, _ := follows().Entries[i].Newest(env)
		lost = slices.DeleteFunc(lost, func(id string) bool {
			return newest != nil && newest.Ref() != held.Serving[id].Ref || !remote.has(held.Serving[id])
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
	for _, remote := range d.Remotes {
		lock, isLocked := remote.lockIn(set)
		for _, id := range d.lostLocks(remote, set) {
			manifest := remote.Mirror.Manifest()
			if manifest == nil && !remote.Optional {
				return
			}
			if !isLocked && manifest != nil && slices.ContainsFunc(slices.Collect(maps.Keys(manifest.Refs)), func(ref string) bool {
				return remote.has(set.Locks[id].Serving[ref])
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
func (r Remote) has(served history.Served) bool {
	if served.Tip.Commit.IsZero() || r.Mirror.Manifest() == nil {
		return false
	}
	tip, _ := r.locate(r.Mirror.Manifest(), served)
	if tip.Commit.IsZero() && r.Mirror.Deepen().Wait() == nil {
		tip, _ = r.locate(r.Mirror.Manifest(), served)
	}
	return !tip.Commit.IsZero()
}

// AwaitChecks waits for validate's word on the commits that the entry at an index names by id,
// and on those that were pinned under other terms. Whoever asks for one of them is told of a failure.
func (d *Deployer) AwaitChecks(index int) {
	r := d.Remotes[index]
	manifest := r.Mirror.Manifest()
	if r.Guard.Validate == "" || manifest == nil {
		return
	}
	names := slices.Clone(r.NamedRefs)
	for held := range d.Pins.Current().Commits() {
		if held.Entry == r.ID && held.Policy != r.Policy {
			names = append(names, held.Tip.Commit.String())
		}
	}
	if len(names) > len(r.NamedRefs) {
		defer d.rechecks.Add(1)
	}
	for _, name := range names {
		if config.IsCommitPrefix(name) {
			tip, _ := r.Mirror.FindCommit(manifest, strings.ToLower(name), true, r.Source.Limits)
			_, _ = r.admit(tip, r.Warden.AwaitAdmit)
		}
	}
}

// Rechecks changes whenever a revision's word on locked commits may be out of date.
func (d *Deployer) Rechecks() int64 { return d.rechecks.Load() }
