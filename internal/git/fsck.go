package git

import (
	"slices"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// Findings is what Fsck has found.
type Findings struct {
	Objects int
	// Repaired describes indexes, and Damaged packs.
	Repaired, Damaged []string
	// Incomplete holds the trees under which something is missing.
	Incomplete []store.ID
}

// Fsck reads every object in the published packs, and looks for all that is under some trees.
func (s Objects) Fsck(trees []store.ID) (Findings, error) {
	var found Findings
	for _, name := range s.Packs.Names {
		count, err := s.cache.verify(s.Packs.Dir, s.Packs.Dir.Pack(name))
		if fault.IsOfMachine(err) {
			return found, err
		}
		found.Objects += count
		if err != nil {
			found.Damaged = append(found.Damaged, err.Error())
		}
	}
	found.Repaired = s.cache.TakeMended()
	if len(found.Damaged) > 0 {
		return found, nil
	}
	s.cache.closeAllBut(s.Packs.Dir, nil) // an index may have been rebuilt since it was read
	s, err := s.With()
	if err == nil {
		found.Incomplete, err = s.Incomplete(trees)
	}
	return found, err
}

// Incomplete returns those of some trees under which the packs lack something.
func (s Objects) Incomplete(trees []store.ID) ([]store.ID, error) {
	if s.Damage != nil {
		return nil, s.Damage
	}
	present := newReach(s)
	err := present.walk(Keep{Trees: trees})
	return slices.DeleteFunc(trees, func(id store.ID) bool { return !present.incomplete[id] }), err
}
