package mirror

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/signature"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// entries returns those of all configs that use the store.
func (r *Repo) entries() []*config.Remote {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	return slices.Clone(r.remotes)
}

// heldRefs yields the tips that are served or lack a part, by their refs. Those of pins have other names.
func (r *Repo) heldRefs() iter.Seq2[string, store.Tip] {
	manifests, _ := r.held()
	return func(yield func(string, store.Tip) bool) {
		for _, manifest := range manifests {
			for name, tip := range manifest.Tips() {
				if !yield(name, tip) {
					return
				}
			}
			for name, tip := range manifest.Refs {
				if tip.Lacking && !yield(name, tip) {
					return
				}
			}
		}
	}
}

// anyServes takes a name from heldRefs.
func anyServes(entries []*config.Remote, name string) bool {
	return slices.ContainsFunc(entries, func(entry *config.Remote) bool { return !strings.HasPrefix(name, "refs/") || entry.MayServe(name) })
}

// vouching lets a commit have its parts if one of the entries would serve it, by today's keys.
func (c *composition) vouching(entries []*config.Remote) worker.Vouching {
	v := worker.Vouching{Tags: map[store.ID][]store.ID{}, Exempt: map[store.ID]bool{}}
	var lax []*config.Remote
	for _, entry := range entries {
		signers := entry.Guard.Signers
		if !signers.AreRequired() {
			lax, v.ExemptPrefixes = append(lax, entry), append(v.ExemptPrefixes, commitPrefixes(entry.NamedRefs)...)
		} else if !slices.ContainsFunc(v.Trusts, func(trust signature.Trust) bool { return trust.Signers == signers }) {
			v.Trusts = append(v.Trusts, signature.Load(signers))
		}
	}
	if len(v.Trusts) == 0 {
		return worker.Vouching{}
	}
	for _, refs := range []iter.Seq2[string, store.Tip]{maps.All(c.fetched), c.mirror.heldRefs()} {
		for name, tip := range refs {
			if anyServes(lax, name) {
				v.Exempt[tip.Commit] = true
			}
			if tip.Object != tip.Commit && !slices.Contains(v.Tags[tip.Commit], tip.Object) {
				v.Tags[tip.Commit] = append(v.Tags[tip.Commit], tip.Object)
			}
		}
	}
	return v
}

// commitPrefixes returns those of some names that may be commit ids.
func commitPrefixes(names []string) (prefixes []string) {
	for _, name := range names {
		if config.IsCommitPrefix(name) {
			prefixes = append(prefixes, strings.ToLower(name))
		}
	}
	return prefixes
}

// entries returns those for which the composition works.
func (c *composition) entries() []*config.Remote {
	if c.pinner != nil {
		return []*config.Remote{c.pinner}
	}
	return c.mirror.entries()
}
