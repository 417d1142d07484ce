package worker

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/lfs"
)

// PointersRequest asks for the LFS pointer files under some trees, whatever their attributes say.
type PointersRequest struct {
	Packs Packs
	Trees []store.ID
}

// FindPointers returns the blobs that are pointers, and the trees that have one at any depth.
func (p *Pool) FindPointers(ctx context.Context, request PointersRequest) (map[store.ID]bool, error) {
	return read[map[store.ID]bool](ctx, p, "FindPointers", request)
}

// FindPointers is the worker's side of Pool.FindPointers.
func (s *Service) FindPointers(request PointersRequest, result *Result[map[store.ID]bool]) error {
	value, err := findPointers(request, &s.packs)
	return answer(s, result, value, err)
}

func findPointers(request PointersRequest, cache *packCache) (map[store.ID]bool, error) {
	objects, err := cache.open(request.Packs)
	if err != nil {
		return nil, err
	}
	search := pointerSearch{objects, map[store.ID]bool{}, map[store.ID]bool{}}
	for _, id := range request.Trees {
		if err := search.visit(snapshot.Entry{Mode: snapshot.ModeDir, ID: id}); errors.Is(err, errMissing) {
			return nil, damaged(err)
		} else if err != nil {
			return nil, err
		}
	}
	return search.found, nil
}

// pointerSearch reads each object once, however many commits have it.
type pointerSearch struct {
	objects     objectSet
	seen, found map[store.ID]bool
}

func (s pointerSearch) visit(entry snapshot.Entry) error {
	if s.seen[entry.ID] || entry.Mode == snapshot.ModeLink {
		return nil
	}
	if s.seen[entry.ID] = true; entry.Mode == snapshot.ModeDir {
		return s.directory(entry.ID)
	}
	content, _, err := s.objects.readSmall(entry.ID, lfs.MaxPointerSize)
	if _, parseErr := lfs.ParsePointer(content); !errors.Is(parseErr, lfs.ErrNoPointer) {
		s.found[entry.ID] = true
	}
	return err
}

func (s pointerSearch) directory(id store.ID) error {
	content, err := s.objects.read(id, plumbing.TreeObject)
	if err != nil {
		return err
	}
	tree, err := snapshot.ParseTree(content)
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
