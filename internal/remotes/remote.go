// Package remotes joins each entry of one config to the mirror that fetches it and the verifier that
// checks it. It knows nothing of requests, and decides no commit.
package remotes

import (
	"cmp"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/mirror"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
	"gitsnap/internal/view"
)

// Remote is one entry of the config. It has its Mirror and Verifier once its Set is open.
type Remote struct {
	*config.Remote
	// Kind is bridge.KindFileserver with a File, or bridge.KindPillar with a Pillar.
	Kind   string
	File   *config.FileRemote
	Pillar *config.PillarRemote
	// Position is its place in its half of the config, from 1. Block is a pillar entry's, from 0.
	Position, Block int

	Mirror *mirror.Mirror
	// Verifier is nil for an entry without keys or validate, and then passes every commit.
	Verifier *verify.Verifier
	// checked is closed when readers need not wait for its first checks any longer.
	checked <-chan struct{}
}

// Fault is why the remote cannot be fetched or checked, or nil.
func (r *Remote) Fault() error { return cmp.Or(r.Mirror.Fault(), r.Verifier.Fault()) }

// Wrap names the remote in an error.
func (r *Remote) Wrap(err error) error { return fmt.Errorf("remote %s: %w", r.Source.URL, err) }

// Refs returns the refs of a manifest as the entry's checks let it serve them.
func (r *Remote) Refs(manifest *store.Manifest) map[string]store.Ref {
	return manifest.Served(r.Policy, r.KeptRefs)
}

// Check puts a commit that no ref has led to through the limits, and then check. The Ref is zero for a zero Tip.
func (r *Remote) Check(tip store.Tip, check func(store.Tip) (store.Ref, error)) (store.Ref, error) {
	if tip.Commit.IsZero() {
		return store.Ref{}, nil
	}
	if refusal := tip.Refusal(r.Policy); refusal != "" {
		return store.Ref{Fault: refusal}, nil
	}
	return check(tip)
}

// exportBeforeServing has each fetch write the pillar directories of its commits, so that it fails if there is no room for them.
func (r *Remote) exportBeforeServing() {
	r.Mirror.BeforeServing(r.Remote, func(next repo.Unpublished) error {
		unpublished := &view.Repo{Key: r.Mirror.Key, Objects: next.Objects, Refs: map[string]store.Ref{next.Ref: next.Tip.Ref()}}
		if r.Source.ResolvesLFS() {
			unpublished.BlobOf = next.BlobOf
		}
		layer := view.PillarRemote{PillarRemote: r.Pillar, Repo: unpublished}.Entry().AtRef(next.Ref)
		layout, _, err := layer.Checkout(func(string) {}) // the request gives the warnings
		if err == nil {
			_, err = next.Objects.Export(next.Tip.Tree, layout)
		}
		return err
	})
}

// Key names the remote in a report.
func (r *Remote) Key() bridge.RemoteKey { return bridge.RemoteKey{Kind: r.Kind, Label: r.Label} }
