package remotes

import (
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// A pin or the history names a commit by its entry and its store, and the config may have changed either since.

// AsServed describes a layer of this remote, or nil, for a pin or the history.
func (r *Remote) AsServed(layer *view.Layer) history.Served {
	if layer == nil {
		return history.Served{}
	}
	return history.Served{Ref: layer.Ref(), Tip: layer.Tip(), Store: r.Mirror.Lineage(), Policy: r.Policy}
}

// HasTermsOf reports whether a commit is in the store, and has passed the checks, that the entry has now.
func (r *Remote) HasTermsOf(served history.Served) bool {
	return served.Store == r.Mirror.Lineage() && served.Policy == r.Policy
}

// Locate returns a commit that was served as the entry's store has it now, or the zero Tip.
func (r *Remote) Locate(manifest *store.Manifest, served history.Served) (store.Tip, error) {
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

// LockIn also takes the lock of another entry with this URL, such as this one before its root was changed.
func (r *Remote) LockIn(pins *pin.Set) (lock pin.Pin, isLocked bool) {
	locks := pins.AllLocks()
	lock, isLocked = locks[r.ID]
	if isLocked || r.File == nil {
		return lock, isLocked
	}
	for _, id := range slices.Sorted(maps.Keys(locks)) {
		if locks[id].URL == r.Source.URL {
			return locks[id], true
		}
	}
	return lock, false
}

// LostEntries is for an entry that a pin does not know. It lists those of its half that the pin holds
// and the config has lost: this may be one of them with a new URL or root, and must not run ahead.
func (s *Set) LostEntries(r *Remote, held pin.Pin) (lost []string) {
	if _, isHeld := held.Serving[r.ID]; isHeld || s.Config.OnDemand || slices.Contains(held.Others, r.ID) {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(held.Serving)) {
		if strings.HasPrefix(id, r.Kind) && !held.Serving[id].Tip.Commit.IsZero() && s.ByID(id) == nil {
			lost = append(lost, id)
		}
	}
	return lost
}

// LostLocks is LostEntries for locks.
func (s *Set) LostLocks(r *Remote, pins *pin.Set) []string {
	if _, isLocked := r.LockIn(pins); isLocked || r.File == nil {
		return nil
	}
	return slices.DeleteFunc(s.StrayLocks(pins), func(id string) bool { return slices.Contains(pins.Locks[id].Others, r.ID) })
}

// StrayLocks lists the locks on URLs that gitfs_remotes does not have.
func (s *Set) StrayLocks(pins *pin.Set) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pins.AllLocks())), func(id string) bool {
		return slices.ContainsFunc(s.Files, func(r *Remote) bool { return r.Source.URL == pins.Locks[id].URL })
	})
}
