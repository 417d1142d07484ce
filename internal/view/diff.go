package view

import (
	"maps"
	"slices"

	"gitsnap/internal/snapshot"
)

// Difference holds sorted paths, as minions ask for them.
type Difference struct {
	Added, Removed, Modified []string
}

// Diff compares the files of two layers, either of which may be nil. A link counts as what it leads to.
func Diff(old, next *Layer) (difference Difference, err error) {
	if old != nil && next != nil && old.ID() == next.ID() {
		return difference, nil
	}
	before, err := filesOf(old)
	if err != nil {
		return difference, err
	}
	after, err := filesOf(next)
	for _, path := range slices.Sorted(maps.Keys(after)) {
		if file, wasThere := before[path]; !wasThere {
			difference.Added = append(difference.Added, path)
		} else if file != after[path] {
			difference.Modified = append(difference.Modified, path)
		}
		delete(before, path)
	}
	difference.Removed = slices.Sorted(maps.Keys(before))
	return difference, err
}

func filesOf(layer *Layer) (map[string]snapshot.File, error) {
	files := map[string]snapshot.File{}
	if layer == nil {
		return files, nil
	}
	layers, err := Env{*layer}.withModules(layer.modules...)
	for _, part := range slices.Backward(layers) {
		content, err := part.Committed(func(string) {}) // the environment's list gives the warnings
		if err != nil {
			return nil, err
		}
		for _, file := range content.Files {
			files[file.Path] = file
		}
	}
	return files, err
}
