package config

import (
	"math"
	"strings"
)

// depth returns how much history to fetch, or 0 for all. It saves only time
// and disk, so it yields wherever an older commit could be asked for.
func (s *settings) depth(servesCommitIDs bool) int {
	value, setAs := s.lookup("depth")
	number := &settings{parser: s.parser}
	depth := int(math.Ceil(number.toNumber(value, setAs, "commits", 0, math.MaxInt32)))
	if number.err != nil {
		s.warn("ignoring %s, which is no number of commits. Remove it to fetch all, or set it to 1", setAs)
	}
	// Salt 3008 fills in a global 1, which only its gitcli provider heeds.
	isChosen := setAs == "depth" || depth != 1
	switch {
	case depth == 0, !isChosen && !strings.EqualFold(s.text("provider", ""), "gitcli"):
		return 0
	case servesCommitIDs && isChosen:
		s.warn("ignoring %s where ref_types includes sha, since any commit can then be an environment. "+
			"Set ref_types to branch and tag for a shallow fetch", setAs)
		return 0
	case servesCommitIDs:
		return 0
	}
	return depth
}

// shareDepths gives the entries of one store the deepest of their depths, so that it is still fetched once.
func shareDepths(remotes []*Remote) {
	depths := map[string]int{}
	for _, remote := range remotes {
		key, depth := remote.Source.StoreKey(), remote.Source.Depth
		if deepest, isSeen := depths[key]; !isSeen || depth == 0 || deepest != 0 && depth > deepest {
			depths[key] = depth
		}
	}
	for _, remote := range remotes {
		remote.Source.Depth = depths[remote.Source.StoreKey()]
	}
}
