package config

import (
	"slices"
	"strings"
)

// nameRefs records the refs that the entry names. An optional remote lets them go, as stock does.
func (s *settings) nameRefs(r *Remote, names ...string) {
	r.numbers = s.numbers
	for _, name := range names {
		if _, isNumber := r.numbers[name]; isNumber {
			names = append(names, spellings(name)...)
		}
	}
	slices.Sort(names)
	r.NamedRefs = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
	if r.Optional {
		return
	}
	r.KeptRefs = slices.Clone(r.NamedRefs)
	for _, name := range r.NamedRefs {
		if _, short := ParseRevision(name); short != name {
			r.KeptRefs = append(r.KeptRefs, short)
		}
	}
}

// Reach is the refs that an entry serves without naming them.
type Reach struct {
	Prefixes []string
	Filter   EnvFilter
}

// Names reports whether the entry names a ref, in any spelling.
func (r *Remote) Names(ref string) bool {
	return slices.ContainsFunc(r.NamedRefs, func(name string) bool {
		prefix, short := ParseRevision(name)
		return ref == BranchPrefix+name || ref == prefix+short || ref == TagPrefix+name
	})
}

// MayServe reports whether any request can lead the entry to a ref.
func (r *Remote) MayServe(ref string) bool {
	return r.Names(ref) || slices.ContainsFunc(r.Reach.Prefixes, func(prefix string) bool {
		name, found := strings.CutPrefix(ref, prefix)
		return found && r.Reach.Filter.Allows(name)
	})
}
