package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/store"
)

// maxRanges bounds the walks through history that one answer takes. The largest groups get theirs first.
const maxRanges = 20

// failures groups the minions that fail in the same states since the same commits, with the largest group first.
func (s *survey) failures(ids []string) []bridge.Failure {
	groups, byReads := map[string]*bridge.Failure{}, map[[2]string][]bridge.Between{}
	for _, id := range ids {
		m := s.minions[id]
		if m == nil || m.failing() == nil {
			continue
		}
		f, reads := m.failing(), [2]string{m.Good.reads(), m.failing().Reads}
		if byReads[reads] == nil {
			byReads[reads] = s.between(m.Good, f)
		}
		key := fmt.Sprintf("%q %q %v %v", f.Newly, f.Still, m.Good != nil, byReads[reads])
		if groups[key] == nil {
			groups[key] = &bridge.Failure{
				NewlyFailing: append([]string{}, f.Newly...), StillFailing: f.Still, HadGoodRun: m.Good != nil, Between: slices.Clone(byReads[reads]),
			}
		}
		groups[key].Minions = append(groups[key].Minions, id)
	}
	var all []bridge.Failure
	listed := map[[2]string]bridge.Between{}
	for _, f := range slices.SortedFunc(maps.Values(groups), func(a, b *bridge.Failure) int {
		return cmp.Or(cmp.Compare(len(b.Minions), len(a.Minions)), cmp.Compare(a.Minions[0], b.Minions[0]))
	}) {
		for i, b := range f.Between {
			ends := [2]string{b.Good, b.Bad}
			if _, isListed := listed[ends]; !isListed && len(listed) < maxRanges {
				listed[ends] = s.list(b)
			}
			f.Between[i].Commits, f.Between[i].Count = append([]bridge.Commit{}, listed[ends].Commits...), listed[ends].Count
		}
		all = append(all, *f)
	}
	return all
}

// between has the remotes that have moved, without their commits.
func (s *survey) between(good *run, f *failure) []bridge.Between {
	moved, before := []bridge.Between{}, byPlace(s.reads[good.reads()])
	for _, r := range s.reads[f.Reads] {
		if good != nil && before[r.place] != r.Commit {
			moved = append(moved, bridge.Between{Kind: r.Kind, Remote: r.Remote, Env: r.Env, Good: before[r.place], Bad: r.Commit})
		}
	}
	return moved
}

// list adds the commits, as far as the cache has them. The two ids tell in any case.
func (s *survey) list(b bridge.Between) bridge.Between {
	remote := remoteAt(s.rev, place{b.Kind, b.Remote, b.Env})
	if remote == nil || remote.Manifest == nil || b.Good == "" {
		return b
	}
	// Without the good commit, all of history would seem to lie between them.
	if known, _ := remote.Mirror.Describe([]store.ID{idOf(b.Good)}); len(known) == 0 {
		return b
	}
	listed, _ := remote.Mirror.Between(idOf(b.Good), idOf(b.Bad))
	described, _ := remote.Mirror.Describe(listed.Commits)
	for _, id := range listed.Commits {
		b.Commits = append(b.Commits, bridge.Commit{
			Commit: id.String(), Subject: bridge.Printable(described[id].Subject), Author: bridge.Printable(described[id].Author),
		})
	}
	b.Count = listed.Count
	return b
}
