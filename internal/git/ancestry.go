package git

import (
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// Range is the commits that Newest has and Old lacks.
type Range struct{ Old, Newest store.ID }

// Count counts as git rev-list --count does.
func (s Objects) Count(commits Range) (int, error) {
	seen := map[store.ID]bool{}
	all := func(store.ID) bool { return true }
	err := s.walkAncestors([]store.ID{commits.Old}, seen, all)
	leftOut := len(seen)
	if err == nil {
		err = s.walkAncestors([]store.ID{commits.Newest}, seen, all)
	}
	return len(seen) - leftOut, err
}

// reachable returns the candidates that are among tips or their ancestors.
func (s Objects) reachable(candidates, tips []store.ID) (found []store.ID, err error) {
	err = s.walkAncestors(tips, map[store.ID]bool{}, func(id store.ID) bool {
		if slices.Contains(candidates, id) && !slices.Contains(found, id) {
			found = append(found, id)
		}
		return len(found) < len(candidates)
	})
	return found, err
}

// walkAncestors marks the commits that it can read as seen, for as long as visit lets it go on.
func (s Objects) walkAncestors(queue []store.ID, seen map[store.ID]bool, visit func(store.ID) bool) error {
	for ; len(queue) > 0 && visit(queue[0]); queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		var commit object.Commit
		// What is missing is past the edge of a shallow remote.
		if err := s.decode(queue[0], plumbing.CommitObject, &commit); errors.Is(err, ErrMissing) || fault.Is(err, fault.BadCommit) {
			continue
		} else if err != nil {
			return err
		}
		seen[queue[0]] = true
		for _, parent := range commit.ParentHashes {
			queue = append(queue, store.ID(parent))
		}
	}
	return nil
}
