package worker

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/store"
)

func findCommit(request CommitRequest, cache *packCache) (store.Tip, error) {
	objects, err := cache.open(request.Packs)
	if err != nil {
		return store.Tip{}, err
	}
	matches, err := objects.commitsWithPrefix(request.Prefix)
	// With a pack left out, no answer is sure.
	if err = cmp.Or(err, objects.damage); err == nil && len(matches) > 0 && len(request.Within) > 0 {
		matches, err = objects.reachable(matches, request.Within)
	}
	switch {
	case err != nil || len(matches) == 0:
		return store.Tip{}, err
	case len(matches) > 1:
		return store.Tip{}, fmt.Errorf("%d commits start with %s; give more digits", len(matches), request.Prefix)
	}
	return newInspector(objects, request.Limits, nil).tip(matches[0])
}

func (s objectSet) commitsWithPrefix(prefix string) ([]store.ID, error) {
	var matches []store.ID
	first, err := hex.DecodeString(prefix[:min(2, len(prefix))])
	if err != nil || len(first) == 0 {
		return nil, nil
	}
	for _, p := range s.packs {
		for id := range p.IDs(first[0]) {
			if !strings.HasPrefix(id.String(), prefix) || slices.Contains(matches, id) {
				continue
			}
			kind, err := s.kind(id)
			if err != nil {
				return nil, err
			}
			if kind == plumbing.CommitObject {
				matches = append(matches, id)
			}
		}
	}
	return matches, nil
}

// reachable returns the candidates that are among tips or their ancestors.
func (s objectSet) reachable(candidates, tips []store.ID) ([]store.ID, error) {
	var found []store.ID
	seen := map[store.ID]bool{}
	for queue := tips; len(queue) > 0 && len(found) < len(candidates); queue = queue[1:] {
		id := queue[0]
		if seen[id] {
			continue
		}
		seen[id] = true
		if slices.Contains(candidates, id) {
			found = append(found, id)
		}
		var commit object.Commit
		// What is missing is past the edge of a shallow remote.
		if err := s.decode(id, plumbing.CommitObject, &commit); err != nil && !errors.Is(err, errMissing) && !isFlaw(err) {
			return nil, err
		}
		for _, parent := range commit.ParentHashes {
			queue = append(queue, store.ID(parent))
		}
	}
	return found, nil
}
