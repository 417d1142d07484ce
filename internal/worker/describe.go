package worker

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/store"
)

// Description is what a log shows of a commit. Each is cut at 200 characters.
type Description struct{ Subject, Author string }

// Describe is for the commits of the request's Of. It leaves out those that it cannot read.
func (p *Pool) Describe(ctx context.Context, request AncestryRequest) (map[store.ID]Description, error) {
	return read[map[store.ID]Description](ctx, p, "Describe", request)
}

// Describe is the worker's side of Pool.Describe.
func (s *Service) Describe(request AncestryRequest, result *Result[map[store.ID]Description]) error {
	described := map[store.ID]Description{}
	objects, err := s.packs.open(request.Packs)
	for _, id := range request.Of {
		var commit object.Commit
		if err == nil && objects.decode(id, plumbing.CommitObject, &commit) == nil {
			subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
			described[id] = Description{fmt.Sprintf("%.200s", strings.TrimSpace(subject)), fmt.Sprintf("%.200s", commit.Author.Name)}
		}
	}
	return answer(s, result, described, err)
}
