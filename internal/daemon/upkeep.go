package daemon

import (
	"fmt"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/store"
)

// lockedSuffix makes the key under which a generation has the manifest of a locked fileserver.
const lockedSuffix = " locked"

// collectRegularly begins early, so that the short-lived daemon of a masterless run collects too.
func (d *daemon) collectRegularly() {
	for wait := d.CollectEvery / 4; ; wait = d.CollectEvery {
		select {
		case <-time.After(wait):
		case <-d.ctx.Done():
			return
		}
		if d.isStopping() {
			return
		}
		d.trimHistory()
		d.mendPins()
		if err := d.registry.Collect(d.Retention); err != nil && !d.isStopping() {
			d.warnOnce(fmt.Sprintf("cannot tidy the cache: %v. Check the free space and the owner of cachedir", rootCause(err)))
		}
	}
}

func (d *daemon) mendPins() {
	mended, _ := d.pins.Mend() // the collection reports a full disk
	for _, what := range mended {
		d.log.Warn(what + "; rewrote it")
	}
}

func (d *daemon) holdsOn(key string) ([]*store.Manifest, []store.ID) {
	h, pinned := d.holds, store.Holding(d.pins.Current().Tips(key))
	h.tickets.Replay()
	return slices.Concat(h.shelf.Manifests(key), h.shelf.Manifests(key+lockedSuffix), []*store.Manifest{pinned}), h.transfers.Blobs(key)
}

func (d *daemon) check() (bridge.Checked, error) {
	d.mendPins()
	stores, err := d.registry.Check()
	answer := bridge.Checked{Result: bridge.Clean, Stores: map[string]bridge.CheckedStore{}}
	for _, found := range stores {
		answer.Stores[found.Key] = bridge.CheckedStore{
			URL: found.URL, Packs: found.Packs, Objects: found.Objects, Files: found.Files,
			Repaired: allPrintable(found.Repaired), Damaged: allPrintable(found.Damaged),
		}
		if len(found.Damaged) > 0 {
			answer.Result = bridge.Damaged
		} else if len(found.Repaired) > 0 && answer.Result == bridge.Clean {
			answer.Result = bridge.Repaired
		}
	}
	return answer, err
}
