package git

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// CommitRequest asks for a commit by a prefix of its id.
type CommitRequest struct {
	Prefix string
	// Within, unless empty, accepts only these commits and their ancestors.
	Within []store.ID
	// Limits are for FindCommit.
	Limits config.Limits
}

// FindCommit returns a zero Tip if there is no such commit.
func (s Objects) FindCommit(request CommitRequest) (store.Tip, error) {
	id, err := s.FindID(request)
	if id.IsZero() {
		return store.Tip{}, err
	}
	return NewInspector(s, request.Limits, nil).Tip(id)
}

// FindID is FindCommit without a look at the commit's files.
func (s Objects) FindID(request CommitRequest) (store.ID, error) {
	matches, err := s.commitsWithPrefix(request.Prefix)
	err = cmp.Or(err, s.Damage) // with a pack left out, no answer is sure
	if err == nil && len(request.Within) > 0 {
		matches, err = s.reachable(matches, request.Within)
	}
	switch {
	case err != nil || len(matches) == 0:
		return store.ID{}, err
	case len(matches) > 1:
		return store.ID{}, fmt.Errorf("%d commits start with %s; give more digits", len(matches), request.Prefix)
	}
	return matches[0], nil
}

// Resolve returns the commit of each prefix that is of exactly one.
func (s Objects) Resolve(prefixes []string) (map[string]store.ID, error) {
	commits := map[string]store.ID{}
	for _, prefix := range prefixes {
		matches, err := s.commitsWithPrefix(prefix)
		if err != nil {
			return nil, err
		}
		if len(matches) == 1 {
			commits[prefix] = matches[0]
		}
	}
	return commits, nil
}

func (s Objects) commitsWithPrefix(prefix string) ([]store.ID, error) {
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

// Description is what a log shows of a commit. Each is cut at 200 characters.
type Description struct{ Subject, Author string }

// Describe leaves out the commits that it cannot read.
func (s Objects) Describe(commits []store.ID) (map[store.ID]Description, error) {
	described := map[store.ID]Description{}
	for _, id := range commits {
		var commit object.Commit
		if s.decode(id, plumbing.CommitObject, &commit) == nil {
			subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
			described[id] = Description{fmt.Sprintf("%.200s", strings.TrimSpace(subject)), fmt.Sprintf("%.200s", commit.Author.Name)}
		}
	}
	return described, nil
}
