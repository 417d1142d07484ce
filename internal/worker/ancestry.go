package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/store"
)

// AncestryRequest is about the commits Of and their ancestors.
type AncestryRequest struct {
	Packs Packs
	Of    []store.ID
	// Prefix is what FindAncestor looks for, and Without is whose history CountAncestors leaves out.
	Prefix  string
	Without store.ID
}

// FindAncestor returns the zero id if there is none.
func (p *Pool) FindAncestor(ctx context.Context, request AncestryRequest) (store.ID, error) {
	return read[store.ID](ctx, p, "FindAncestor", request)
}

// CountAncestors counts as git rev-list --count Without..Of does.
func (p *Pool) CountAncestors(ctx context.Context, request AncestryRequest) (int, error) {
	return read[int](ctx, p, "CountAncestors", request)
}

// HasWhole reports whether the packs hold everything under the request's Trees.
func (p *Pool) HasWhole(ctx context.Context, request VerifyRequest) (bool, error) {
	return read[bool](ctx, p, "HasWhole", request)
}

// FindAncestor is the worker's side of Pool.FindAncestor.
func (s *Service) FindAncestor(request AncestryRequest, result *Result[store.ID]) error {
	var matches []store.ID
	objects, err := s.packs.open(request.Packs)
	if err = cmp.Or(err, objects.damage); err == nil {
		matches, err = objects.commitsWithPrefix(request.Prefix)
	}
	if err == nil {
		matches, err = objects.reachable(matches, request.Of)
	}
	if len(matches) > 1 {
		err = fmt.Errorf("%d commits start with %s; give more digits", len(matches), request.Prefix)
	}
	return answer(s, result, append(matches, store.ID{})[0], err)
}

// CountAncestors is the worker's side of Pool.CountAncestors.
func (s *Service) CountAncestors(request AncestryRequest, result *Result[int]) error {
	seen := map[store.ID]bool{}
	objects, err := s.packs.open(request.Packs)
	if err == nil {
		err = objects.markAncestors([]store.ID{request.Without}, seen)
	}
	leftOut := len(seen)
	if err == nil {
		err = objects.markAncestors(request.Of, seen)
	}
	return answer(s, result, len(seen)-leftOut, err)
}

// HasWhole is the worker's side of Pool.HasWhole.
func (s *Service) HasWhole(request VerifyRequest, result *Result[bool]) error {
	objects, err := s.packs.open(request.Packs)
	present := newReach(objects)
	if err = cmp.Or(err, objects.damage); err == nil {
		err = present.walk(Roots{Trees: request.Trees})
	}
	return answer(s, result, len(present.incomplete) == 0, err)
}

func (s objectSet) markAncestors(queue []store.ID, seen map[store.ID]bool) error {
	for ; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		var commit object.Commit
		// What is missing is past the edge of a shallow remote.
		if err := s.decode(queue[0], plumbing.CommitObject, &commit); errors.Is(err, errMissing) || isFlaw(err) {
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
