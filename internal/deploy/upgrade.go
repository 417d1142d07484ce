package deploy

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/remotes"
	"gitsnap/internal/store"
)

// This file reads format 1, which kept pins at the top of the cache and each lock in its store.
// Either is removed only once the pins' store has it.

func (s *State) upgradePins() error {
	file := store.NewRecord[pin.Set](s.cache, "pins.json")
	old, err := file.Read(func(set *pin.Set) bool { return set.Envs != nil })
	if err != nil {
		return fmt.Errorf("cannot read which environments are pinned: %w. Delete that file to serve the newest commits", err)
	} else if old == nil {
		return nil
	}
	_, err = s.Pins.Change(func(set *pin.Set) {
		for env, held := range old.Envs {
			held.IsRollback, held.Lends = held.Until != 0, held.Until != 0
			set.Envs[env] = held
			for entry, served := range held.Serving {
				for _, record := range s.History.Of(entry, env) {
					if held.IsRollback && record.Update >= held.Until && record.Tip.Commit != served.Tip.Commit {
						set.Mark(env, record.Tip.Commit)
					}
				}
			}
		}
	})
	if err != nil {
		return err
	}
	return file.Write(nil)
}

// upgradeLocks takes the store that each entry last served from. A lock in any other has held nothing since the entry left it.
func (d *Deployer) upgradeLocks(last map[string]terms) error {
	locks, dirs := map[string]pin.Pin{}, map[store.Dir]bool{}
	for _, remote := range d.remotes.Files {
		from := last[remote.ID]
		frozen, err := d.storeDir(from.Store).Frozen()
		if err != nil {
			return remote.Wrap(err)
		} else if frozen == nil {
			continue
		}
		lock := d.newLock(remote, frozen.Manifest, from.Store, from.Policy)
		lock.Since = frozen.Since
		locks[remote.ID], dirs[d.storeDir(from.Store)] = lock, true
	}
	if _, err := d.Pins.Change(func(set *pin.Set) { maps.Copy(set.Locks, locks) }); err != nil {
		return err
	}
	for dir := range dirs {
		if err := dir.RemoveFrozen(); err != nil {
			return err
		}
	}
	return nil
}

// termsInHistory stands in for the terms, which format 1 did not keep. Its lineages are keys.
func (d *Deployer) termsInHistory(remote *remotes.Remote) terms {
	found, newest := termsOf(remote), int64(-1)
	for _, records := range d.History.Records(remote.ID) {
		if last := records[len(records)-1]; last.Store != "" && !strings.Contains(last.Store, ".") && last.Update > newest {
			found, newest = terms{Store: last.Store, Policy: last.Policy}, last.Update
		}
	}
	return found
}

func (s *State) storeDir(key string) store.Dir {
	return store.Dir(filepath.Join(s.CacheDir, "stores", key))
}
