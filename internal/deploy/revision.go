package deploy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// Revision is every remote of one config at one instant. It never changes.
type Revision struct {
	Pins    *pin.Set
	Instead pin.Instead
	// Manifests, Repos and Entries are in the order of the remotes.
	Manifests []*store.Manifest
	Repos     []*view.Repo
	Entries   []view.Entry
	// Envs lists the environments of both halves and of the pins, sorted.
	Envs func() []string
}

// Instead asks the history what a revision with these pins is to serve where a ref is at a bad commit.
func (d *Deployer) Instead(pins *pin.Set) (instead pin.Instead) {
	if len(pins.AllBad()) == 0 {
		return nil
	}
	instead = pin.Instead{}
	for _, remote := range d.Remotes {
		instead[remote.ID] = map[string]history.Served{}
		for env, bad := range pins.AllBad() {
			if served := d.Book.LastGood(remote.ID, env, bad); served != (history.Served{}) {
				instead[remote.ID][env] = served
			}
		}
	}
	return instead
}

func (r Remote) asServed(layer *view.Layer) history.Served {
	if layer == nil {
		return history.Served{}
	}
	return history.Served{Ref: layer.Ref(), Tip: layer.Tip(), Store: r.Mirror.Lineage(), Policy: r.Policy}
}

// commitOf takes what Served and Newest return. The remote's own status has the error.
func commitOf(layer *view.Layer, _ error) store.ID {
	if layer == nil {
		return store.ID{}
	}
	return layer.Commit()
}

// ID follows from the commits and their places alone, so it is the same on masters with other URLs, logins and packs.
func (d *Deployer) ID(rev *Revision) string {
	sum := sha256.New()
	for i, remote := range d.Remotes {
		for _, env := range rev.Envs() {
			if commit := commitOf(rev.Entries[i].Served(env)); !commit.IsZero() {
				sum.Write(fmt.Appendf(nil, "%d %s %q %s\n", i, remote.Kind, env, commit))
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// HeldBack lists the environments in which a pin keeps the remote at an index from serving its newest commit.
func (rev *Revision) HeldBack(index int) (envs []string) {
	if len(rev.Pins.All()) == 0 {
		return nil
	}
	entry := rev.Entries[index]
	for _, env := range rev.Envs() {
		if entry.PinnedAs(env) != "" && commitOf(entry.Served(env)) != commitOf(entry.Newest(env)) {
			envs = append(envs, env)
		}
	}
	return envs
}
