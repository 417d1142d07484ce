package lfs

import (
	"errors"

	"gitsnap/internal/git"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// FindPointers returns the blobs under some trees that are pointers, whatever
// their attributes say, and the trees that have one at any depth.
func FindPointers(objects git.Objects, trees []store.ID) (map[store.ID]bool, error) {
	search := pointerSearch{objects, map[store.ID]bool{}, map[store.ID]bool{}}
	for _, id := range trees {
		if err := search.visit(snapshot.TreeEntry{Mode: snapshot.ModeDir, ID: id}); err != nil {
			return nil, git.AsDamage(err)
		}
	}
	return search.found, nil
}

// pointerSearch reads each object once, however many commits have it.
type pointerSearch struct {
	objects     git.Objects
	seen, found map[store.ID]bool
}

func (s pointerSearch) visit(entry snapshot.TreeEntry) error {
	if s.seen[entry.ID] || entry.Mode == snapshot.ModeLink || entry.Mode == snapshot.ModeSubmodule {
		return nil
	}
	s.seen[entry.ID] = true
	if entry.Mode == snapshot.ModeDir {
		return s.directory(entry.ID)
	}
	content, _, err := s.objects.ReadSmall(entry.ID, MaxPointerSize)
	if _, parseErr := ParsePointer(content); !errors.Is(parseErr, ErrNoPointer) {
		s.found[entry.ID] = true
	}
	return err
}

func (s pointerSearch) directory(id store.ID) error {
	tree, err := s.objects.WholeTree(id)
	for _, entry := range tree {
		if err := s.visit(entry); err != nil {
			return err
		}
		if s.found[entry.ID] {
			s.found[id] = true
		}
	}
	return err
}
