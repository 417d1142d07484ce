package deploy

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
	"gitsnap/internal/store"
)

// Lock is Salt's fileserver.lock: a pin on all refs of some entries of the fileserver. Fetches
// go on, so that pillar from the same repository and the remote's health stay current.
func (d *Deployer) Lock(args bridge.Lock) (bridge.Locks, error) {
	answer := bridge.Locks{Done: []string{}, Errors: []string{}}
	signed, err := sign(args.Actor)
	if err = cmp.Or(d.Config.FileserverErr, err); err != nil {
		return answer, err
	}
	rev, locks := d.Current(), map[string]pin.Pin{}
	for i, remote := range d.Remotes {
		switch _, isLocked := remote.lockIn(rev.Pins); {
		case isLocked || !remote.matches(args.Pattern):
		case rev.Repos[i].Refs == nil:
			answer.Errors = append(answer.Errors, bridge.ErrorText(rev.Repos[i].Unavailable()))
		default:
			lock := d.newLock(remote, rev.Manifests[i], remote.Mirror.Lineage(), remote.Policy)
			lock.Since, lock.Who, lock.Reason = signed.Since, signed.Who, signed.Reason
			locks[remote.ID] = lock
		}
	}
	if _, err := d.Pins.Change(func(set *pin.Set) { maps.Copy(set.Locks, locks) }); err != nil {
		return answer, err
	}
	answer.Done = d.announceLocks(locks, "Set", "locked", signed)
	return answer, nil
}

// Unlock also clears the locks of remotes that the config has lost, if the pattern matches their URLs.
func (d *Deployer) Unlock(args bridge.Lock) (bridge.Locks, error) {
	answer, cleared := bridge.Locks{Done: []string{}, Errors: []string{}}, map[string]pin.Pin{}
	signed, err := sign(args.Actor)
	if err = cmp.Or(d.Config.FileserverErr, err); err != nil {
		return answer, err
	}
	_, err = d.Pins.Change(func(set *pin.Set) {
		clear(cleared)
		for id, lock := range set.Locks {
			isOfMatch := func(r Remote) bool { return r.Source.URL == lock.URL && r.matches(args.Pattern) }
			if args.Pattern == "" || config.Glob(args.Pattern)(lock.URL) || slices.ContainsFunc(d.Remotes, isOfMatch) {
				cleared[id] = lock
				delete(set.Locks, id)
			}
		}
	})
	if err == nil {
		answer.Done = d.announceLocks(cleared, "Removed", "unlocked", signed)
	}
	return answer, err
}

func (r Remote) matches(pattern string) bool {
	return r.Kind == bridge.KindFileserver && (pattern == "" || config.Glob(pattern)(r.Source.URL) || r.Answers(pattern))
}

// announceLocks returns a message for each URL, in the words of Salt's own.
func (d *Deployer) announceLocks(locks map[string]pin.Pin, verb, tag string, signed pin.Pin) []string {
	urls, messages := map[string]bool{}, []string{}
	for _, lock := range locks {
		urls[lock.URL] = true
	}
	for _, url := range slices.Sorted(maps.Keys(urls)) {
		message := fmt.Sprintf("%s update lock for gitsnap remote '%s'", verb, url)
		messages = append(messages, message)
		d.Log.Warn(message + byWhom(signed))
		d.Announce(tag, eventOf(signed, map[string]any{"url": url}))
	}
	if len(locks) > 0 {
		d.Changed()
	}
	return messages
}

func (d *Deployer) newLock(r Remote, manifest *store.Manifest, lineage string, policy config.Policy) pin.Pin {
	lock := pin.Pin{URL: r.Source.URL, Head: manifest.Head, Serving: map[string]history.Served{}, Others: d.IDs()}
	for name, ref := range manifest.Served(policy, r.KeptRefs) {
		lock.Serving[name] = history.Served{Refused: true}
		if !ref.Commit.IsZero() {
			lock.Serving[name] = history.Served{Ref: store.ShortName(name), Tip: ref.Tip(), Store: lineage, Policy: policy}
		}
	}
	return lock
}

// lockIn also takes the lock of another entry with this URL, such as this one before its root was changed.
func (r Remote) lockIn(pins *pin.Set) (lock pin.Pin, isLocked bool) {
	locks := pins.AllLocks()
	if lock, isLocked = locks[r.ID]; isLocked || r.Kind != bridge.KindFileserver {
		return lock, isLocked
	}
	for _, id := range slices.Sorted(maps.Keys(locks)) {
		if locks[id].URL == r.Source.URL {
			return locks[id], true
		}
	}
	return lock, false
}

// LockOn returns nil unless the remote at an index is locked.
func (d *Deployer) LockOn(rev *Revision, index int) *bridge.Signed {
	if lock, isLocked := d.Remotes[index].lockIn(rev.Pins); isLocked {
		return new(signedOf(lock))
	}
	return nil
}

func (r Remote) lockedRefs(manifest *store.Manifest, lock pin.Pin) map[string]store.Ref {
	refs := make(map[string]store.Ref, len(lock.Serving))
	for name, served := range lock.Serving {
		ref, err := served.Tip.Ref(), error(nil)
		if !served.Refused && !r.hasTermsOf(served) {
			ref, err = r.heldRef(manifest, served)
		}
		switch {
		case served.Refused:
			ref.Problem = "it had no good commit when it was locked. Run salt-run fileserver.clear_lock"
		case ref.Commit.IsZero():
			cause, _, _ := strings.Cut(cmp.Or(ref.Problem, bridge.ErrorText(err)), ". ")
			ref.Problem = fmt.Sprintf("it is locked at %s, which cannot be served: %s. Put that right, or run salt-run fileserver.clear_lock",
				served.Tip.Commit.Short(), cause)
		}
		refs[name] = ref
	}
	return refs
}

// reachOf keeps a commit id as an environment from getting round a lock.
func reachOf(manifest *store.Manifest, locked map[string]store.Ref) *store.Manifest {
	reach := &store.Manifest{Shallow: manifest.Shallow, Refs: map[string]store.Tip{}}
	for name, ref := range locked {
		reach.Refs[name] = ref.Tip()
	}
	return reach
}

// lostLocks is lostEntries for locks.
func (d *Deployer) lostLocks(r Remote, pins *pin.Set) (lost []string) {
	if _, isLocked := r.lockIn(pins); isLocked || r.Kind != bridge.KindFileserver {
		return nil
	}
	for _, id := range d.strayLocks(pins) {
		if !slices.Contains(pins.Locks[id].Others, r.ID) {
			lost = append(lost, id)
		}
	}
	return lost
}

// strayLocks lists the locks on URLs that gitfs_remotes does not have.
func (d *Deployer) strayLocks(pins *pin.Set) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pins.AllLocks())), func(id string) bool {
		return slices.ContainsFunc(d.Remotes, func(r Remote) bool { return r.Kind == bridge.KindFileserver && r.Source.URL == pins.Locks[id].URL })
	})
}

func errLockRenamed(lock pin.Pin) error {
	return fmt.Errorf("%s has been locked since %s, and the config no longer has it. This entry is new, and has none of its commits. "+
		"Undo the change, or run salt-run fileserver.clear_lock", lock.URL, lock.Since.Format(time.RFC3339))
}

// Withheld says so if a lock keeps commits of the remote at an index from being served, on one ref or else on any.
func (d *Deployer) Withheld(rev *Revision, index int, ref string) string {
	r, manifest := d.Remotes[index], rev.Manifests[index]
	lock, isLocked := r.lockIn(rev.Pins)
	if !isLocked || manifest == nil {
		return ""
	}
	fetched := manifest.Served(r.Policy, r.KeptRefs)
	isSame := func(now store.Ref, then history.Served) bool { return now.Commit == then.Tip.Commit }
	if ref != "" && isSame(fetched[ref], lock.Serving[ref]) || maps.EqualFunc(fetched, lock.Serving, isSame) {
		return ""
	}
	return fmt.Sprintf("remote %s: it has new commits, but has been locked since %s%s. Run salt-run fileserver.clear_lock to serve them",
		r.Source.URL, lock.Since.Format(time.RFC3339), byWhom(lock))
}
