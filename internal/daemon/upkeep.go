package daemon

import (
	"fmt"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/store"
)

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
			d.warnOnce(fmt.Sprintf("cannot tidy the cache: %v. Check the free space and the owner of cachedir", store.RootCause(err)))
		}
	}
}

func (d *daemon) mendPins() {
	mended, _ := d.deployments.Pins.Mend() // the collection reports a full disk
	for _, what := range mended {
		d.log.Warn(what + "; rewrote it")
	}
}

func (d *daemon) holdsOn(key, lineage string) ([]*store.Manifest, []store.ID) {
	h, pinned := d.holds, store.Holding(d.deployments.Pins.Current().Tips(lineage))
	h.tickets.Replay()
	return append(h.shelf.Manifests(key, lineage), pinned), h.transfers.Blobs(key)
}

func (d *daemon) check() (bridge.Checked, error) {
	_ = d.deployments.Load() // status reports that
	d.mendPins()
	stores, err := d.registry.Check()
	answer := bridge.Checked{Result: bridge.Clean, Stores: map[string]bridge.CheckedStore{}}
	for _, found := range stores {
		answer.Stores[found.Key] = bridge.CheckedStore{
			URL: found.URL, Packs: found.Packs, Objects: found.Objects, Files: found.Files,
			Repaired: bridge.AllPrintable(found.Repaired), Damaged: bridge.AllPrintable(found.Damaged),
		}
		if len(found.Damaged) > 0 {
			answer.Result = bridge.Damaged
		} else if len(found.Repaired) > 0 && answer.Result == bridge.Clean {
			answer.Result = bridge.Repaired
		}
	}
	return answer, err
}
