package deploy

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// terms are the options that decide where an entry's commits are kept, and what they must pass.
type terms struct {
	Store  string        `json:"store"`
	Family string        `json:"family"`
	Policy config.Policy `json:"policy"`
}

func termsOf(r *remotes.Remote) terms { return terms{r.Mirror.Key, r.Source.Family(), r.Policy} }

// Rehearse returns what a config that has been fetched would serve if it took over now. It changes no pin.
func (d *Deployer) Rehearse() *revision.Revision {
	from := d.Pins.Current()
	to := from.Clone()
	d.adopt(to)
	for held := range to.Commits() {
		if remote := d.remotes.ByID(held.Entry); remote != nil && !remote.HasTermsOf(held.Served) {
			held.Replace(restoreCommit(remote, held.Served, true))
		}
	}
	d.rehearsed.from, d.rehearsed.to = from, to
	return d.revisions.Preview(to)
}

// takeOver is for the config that minions are served. An entry whose options have
// changed keeps its last good commits, its pins and its history, and needs no remote for that.
func (d *Deployer) takeOver() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hasTakenOver.Load() {
		return nil
	}
	if pins := d.rehearsed; !pins.to.Equal(pins.from) {
		_ = d.Pins.Swap(pins.from, pins.to) // or they are restored after the next fetch
	}
	path, known := filepath.Join(d.CacheDir, "terms.json"), map[string]terms{}
	_ = store.ReadJSON(path, &known) // without it, each entry starts from its own store
	last, next := maps.Clone(known), maps.Clone(known)
	for _, remote := range d.remotes.All {
		if _, isKnown := last[remote.ID]; !isKnown {
			last[remote.ID] = d.termsInHistory(remote)
		}
		next[remote.ID] = termsOf(remote)
	}
	if err := d.upgradeLocks(last); err != nil {
		return err
	}
	for _, remote := range d.remotes.All {
		old, now := last[remote.ID], termsOf(remote)
		if old.Store == now.Store && old.Policy == now.Policy || old.Store != now.Store && old.Family != now.Family {
			continue
		}
		if err := d.inherit(remote, old); err != nil {
			d.Log.Error(fmt.Sprintf("remote %s: its options have changed, and what it served cannot be carried over: %v", remote.Source.URL, err))
		}
	}
	if !maps.Equal(known, next) {
		_ = d.cache.WriteJSON(path, store.Durable, next) // the fetches report a cache that cannot be written
	}
	d.hasTakenOver.Store(true)
	return nil
}

func (d *Deployer) inherit(remote *remotes.Remote, old terms) error {
	from, err := remote.Mirror.TakeOver(remote.Remote, old.Store, old.Policy)
	to := remote.Mirror.Lineage()
	if from == "" || from == to {
		return err
	}
	_, pinsErr := d.Pins.Change(func(set *pin.Set) {
		for held := range set.Commits() {
			if held.Entry == remote.ID && held.Store == from {
				held.Store = to
				held.Replace(held.Served)
			}
		}
	})
	return errors.Join(err, pinsErr, d.History.Move(remote.ID, from, to))
}
