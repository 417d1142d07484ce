package mirror

import (
	"maps"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

const (
	// A commit with fewer paths than surveyAgainBelow is inspected whole in a few milliseconds.
	surveyAgainBelow = 2000
	maxSurveyed      = 20_000
)

// surveyed remembers trees that are whole in a store's packs. Objects leave a store only with its first pack.
type surveyed struct {
	firstPack string
	trees     snapshot.Extents
}

func (s *surveyed) of(manifest *store.Manifest) snapshot.Extents {
	if packs := manifest.PackNames(); len(packs) == 0 || packs[0] != s.firstPack {
		return nil
	}
	return s.trees
}

func (s *surveyed) add(published *store.Manifest, trees snapshot.Extents) {
	isLarge := false
	for _, extent := range trees {
		isLarge = isLarge || extent.Paths >= surveyAgainBelow
	}
	switch known := s.of(published); {
	case !isLarge || len(published.Packs) == 0:
	case known != nil && len(known)+len(trees) <= maxSurveyed:
		maps.Copy(known, trees)
	case len(trees) <= maxSurveyed:
		*s = surveyed{published.Packs[0], trees}
	default:
		*s = surveyed{}
	}
}
