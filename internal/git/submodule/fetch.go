package submodule

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/store"
)

// maxSingleWants bounds the commits that are asked for one by one, after a server has refused them together.
const maxSingleWants = 8

var errNoSuchCommit = fault.New(fault.Transient, "its repository has that commit on no branch or tag", "Push the submodule's commit, or point the submodule at one that is there.")

// Request asks for commits of one repository.
type Request struct {
	URL     string
	Commits []store.ID
	// Haves holds earlier commits of it. Searched is from an earlier Result, if that was for all these commits.
	Haves    []store.ID
	Searched store.ID
	// Staging is an empty directory for the new packs.
	Staging string
}

// Result says what became of a Request.
type Result struct {
	// Staged lists synced packs without their extension.
	Staged []string
	Failed map[store.ID]fault.Error
	// Searched stands for the repository's refs, none of which has the commits that failed.
	Searched store.ID
}

// search looks for the commits of a Request.
type search struct {
	Request
	*transport.Wanted[store.ID]
	objects git.Objects
	result  Result

	route config.Source
	// conn is to the route and has not been asked for a pack yet, or is nil.
	conn *transport.Conn
}

// Fetch leaves each commit either staged or failed. Its error is about the master, and never a server.
func Fetch(router *transport.Router, objects git.Objects, request Request) (Result, error) {
	s := &search{Request: request, Wanted: transport.NewWanted(router, request.Commits), objects: objects}
	s.result.Failed = s.Failed
	routes, err := router.Routes(request.URL)
	if err != nil {
		s.Forbid(err)
		return s.result, nil
	}
	if objects.Damage != nil {
		return Result{}, objects.Damage
	}
	s.Haves = slices.DeleteFunc(s.Haves, func(id store.ID) bool { return !objects.Has(id) })
	err = s.ByRoutes(request.URL, routes, func(route config.Source, _ map[store.ID]error) error {
		s.route = route
		defer s.hangUp()
		return s.run()
	})
	return s.result, err
}

// run asks for the commits themselves where the server allows that, and else for every branch and tag.
func (s *search) run() error {
	if err := s.connect(); err != nil {
		return err
	}
	conn := s.conn
	listing, err := transport.InTime(s.Router, func() (transport.Listing, error) { return conn.Refs(config.BranchPrefix, config.TagPrefix) })
	if err != nil {
		s.conn = nil // it may still be in use
		return err
	}
	tips, listed := map[store.ID]bool{}, map[store.ID]bool{}
	for name, id := range listing.Refs {
		listed[id] = true
		if strings.HasPrefix(name, config.BranchPrefix) || strings.HasPrefix(name, config.TagPrefix) {
			tips[id] = true
		}
	}
	takesAny := s.conn.TakesAnyCommit()
	askable := func() []store.ID {
		return slices.DeleteFunc(slices.Clone(s.Pending), func(id store.ID) bool { return !takesAny && !listed[id] })
	}
	wanted, refs := askable(), store.ID(sha1.Sum([]byte(store.ListOf(slices.Collect(maps.Keys(listed))...))))

	// An error may only mean that the server lacks one of them.
	err = s.fetch(wanted, wanted, min(s.Entry.Depth, 1))
	if fault.Is(err, fault.BadCommit) && len(s.Commits) == 1 || fault.Is(err, fault.Damaged) || fault.IsOfMachine(err) {
		return err
	}
	if len(s.Pending) == 0 || refs == s.Searched {
		s.result.Searched = s.Searched
		return errNoSuchCommit
	}
	searchErr := s.fetch(slices.Collect(maps.Keys(tips)), nil, 0)
	if err != nil && len(wanted) > 1 {
		left := askable()
		for _, id := range left[:min(len(left), maxSingleWants)] {
			_ = s.fetch([]store.ID{id}, []store.ID{id}, min(s.Entry.Depth, 1)) // it then counts as not found
		}
	}
	if searchErr == nil {
		s.result.Searched = refs
	}
	return cmp.Or(searchErr, error(errNoSuchCommit))
}

func (s *search) connect() (err error) {
	if s.conn == nil {
		s.conn, err = s.Connect(s.route)
	}
	return err
}

func (s *search) hangUp() {
	if s.conn != nil {
		s.conn.HangUp()
		s.conn = nil
	}
}

// fetch is to bring the expected commits, or with nil all that are pending. It tries again
// without haves, since compaction keeps a submodule's commits and not their history.
func (s *search) fetch(wants, expected []store.ID, depth int) error {
	if len(wants) == 0 {
		return nil
	}
	isWhole := func() bool {
		return !slices.ContainsFunc(s.Pending, func(id store.ID) bool { return expected == nil || slices.Contains(expected, id) })
	}
	haves := slices.DeleteFunc(slices.Clone(s.Haves), func(id store.ID) bool { return slices.Contains(wants, id) })
	err := s.fetchOnce(transport.Want{IDs: wants, Haves: haves, Depth: depth})
	if len(haves) > 0 && (fault.Is(err, fault.Incomplete) || err == nil && !isWhole()) {
		err = s.fetchOnce(transport.Want{IDs: wants, Depth: depth})
	}
	return err
}

// fetchOnce keeps the pack only if it has made a commit whole.
func (s *search) fetchOnce(want transport.Want) error {
	if err := s.connect(); err != nil {
		return err
	}
	defer s.hangUp()
	staging, err := os.MkdirTemp(s.Staging, "")
	if err != nil {
		return err
	}
	before := len(s.Pending)
	staged, err := s.objects.Receive(s.conn, want, staging)
	if staged != "" {
		err = s.takeWhole(staged)
	}
	if len(s.Pending) == before {
		_ = os.RemoveAll(staging)
	} else {
		s.result.Staged = append(s.result.Staged, staged)
	}
	return err
}

func (s *search) takeWhole(staged string) error {
	objects, err := s.objects.With(append(slices.Clone(s.result.Staged), staged)...)
	if err != nil {
		return err
	}
	inspector := git.NewInspector(objects, s.Entry.Limits, nil)
	for _, id := range s.Pending {
		if _, err := inspector.Tip(id); err == nil {
			s.Arrived(id)
		} else if !errors.Is(err, git.ErrMissing) {
			return err
		}
	}
	return nil
}
