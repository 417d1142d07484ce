package worker

import (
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
	if err == nil && len(matches) > 0 && len(request.Within) > 0 {
		matches, err = objects.reachable(matches, request.Within)
	}
	switch {
	case err != nil || len(matches) == 0:
		return store.Tip{}, err
	case len(matches) > 1:
		return store.Tip{}, fmt.Errorf("%d commits start with %s; give more digits", len(matches), request.Prefix)
	}
	return newInspector(objects).tip(matches[0])
}

func (s objectSet) commitsWithPrefix(prefix string) ([]store.ID, error) {
	var matches []store.ID
	for _, path := range s.paths {
		for _, names := range s.cache.indexes[path].Names {
			// Each group holds the ids that share their first byte.
			if len(names) == 0 || !strings.HasPrefix(prefix, store.ID(names).String()[:2]) {
				continue
			}
			for name := range slices.Chunk(names, len(store.ID{})) {
				id := store.ID(name)
				if !strings.HasPrefix(id.String(), prefix) || slices.Contains(matches, id) {
					continue
				}
				encoded, err := s.get(id)
				if err != nil {
					return nil, err
				}
				if encoded.Type() == plumbing.CommitObject {
					matches = append(matches, id)
				}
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
		encoded, err := s.get(id)
		if errors.Is(err, errMissing) {
			continue // the edge of a shallow remote
		}
		if err != nil {
			return nil, err
		}
		var commit object.Commit
		if commit.Decode(encoded) == nil {
			for _, parent := range commit.ParentHashes {
				queue = append(queue, store.ID(parent))
			}
		}
	}
	return found, nil
}
