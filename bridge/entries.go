package bridge

import (
	"iter"
	"maps"
	"slices"
)

// The halves of the config.
const (
	KindFileserver = "fileserver"
	KindPillar     = "pillar"
)

// RemoteKey names a remote of the config.
type RemoteKey struct {
	// Kind is "fileserver" or "pillar", and Label the remote's key in that half of a Report.
	Kind, Label string
}

// Entries yields the fileserver's remotes and then pillar's, each by the alphabet.
func (r Report[T]) Entries() iter.Seq2[RemoteKey, T] {
	return func(yield func(RemoteKey, T) bool) {
		for _, half := range []struct {
			kind    string
			remotes map[string]T
		}{{KindFileserver, r.Fileserver}, {KindPillar, r.Pillar}} {
			for _, label := range slices.Sorted(maps.Keys(half.remotes)) {
				if !yield(RemoteKey{half.kind, label}, half.remotes[label]) {
					return
				}
			}
		}
	}
}

// Entries is in the order of a Report's.
func (p Pinned) Entries() iter.Seq2[RemoteKey, PinnedCommit] {
	return Report[PinnedCommit]{Fileserver: p.Fileserver, Pillar: p.Pillar}.Entries()
}

// Entries is in the order of a Report's.
func (t Trial) Entries() iter.Seq2[RemoteKey, TriedCommit] {
	return Report[TriedCommit]{Fileserver: t.Fileserver, Pillar: t.Pillar}.Entries()
}

// Add puts a remote's value into its half.
func (r *Report[T]) Add(remote RemoteKey, value T) {
	half := &r.Pillar
	if remote.Kind == KindFileserver {
		half = &r.Fileserver
	}
	if *half == nil {
		*half = map[string]T{}
	}
	(*half)[remote.Label] = value
}
