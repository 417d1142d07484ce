package repo

import (
	"maps"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

const (
	// A commit with fewer paths than surveyAgainBelow is inspected whole in a few milliseconds.
	surveyAgainBelow = 2000
	maxKnownTrees    = 20_000
)

// knownTrees remembers trees that are whole in a store's packs. Objects leave a store only with its first pack.
// So a push to a large repository costs what it has changed, and not what the repository holds.
type knownTrees struct {
	firstPack string
	trees     snapshot.Extents
}

func (k *knownTrees) of(manifest *store.Manifest) snapshot.Extents {
	if packs := manifest.PackNames(); len(packs) == 0 || packs[0] != k.firstPack {
		return nil
	}
	return k.trees
}

func (k *knownTrees) add(published *store.Manifest, trees snapshot.Extents) {
	isLarge := false
	for _, extent := range trees {
		isLarge = isLarge || extent.Paths >= surveyAgainBelow
	}
	switch known := k.of(published); {
	case !isLarge || len(published.Packs) == 0:
	case known != nil && len(known)+len(trees) <= maxKnownTrees:
		maps.Copy(known, trees)
	case len(trees) <= maxKnownTrees:
		*k = knownTrees{published.Packs[0], trees}
	default:
		*k = knownTrees{}
	}
}
