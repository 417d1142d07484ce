package worker

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
	"gitsnap/internal/store"
)

// maxSingleWants bounds the commits that are asked for one by one, after a server has refused them together.
const maxSingleWants = 8

var errNoSuchCommit = &Failure{Transient, "its repository has that commit on no branch or tag", "Push the submodule's commit, or point the submodule at one that is there."}

// search looks for commits by one route.
type search struct {
	*gatherer
	route config.Source
	// fetcher has listed the refs and not asked for a pack yet, or is nil.
	fetcher    *fetcher
	advertised *packp.AdvRefs
}

func (g *gatherer) commits(origin Origin) error {
	routes, err := g.router.Routes(origin.URL)
	if err != nil {
		g.failAll(err)
		return nil
	}
	objects, err := g.cache.open(g.Packs, g.Staged...)
	if err = cmp.Or(err, objects.damage); err != nil {
		return err
	}
	g.Haves = slices.DeleteFunc(g.Haves, func(id store.ID) bool {
		_, err := objects.locate(id)
		return err != nil
	})
	return g.byRoutes(origin.URL, routes, func(route config.Source, _ map[Part]error) error {
		s := &search{gatherer: g, route: route}
		defer s.hangUp()
		return s.run()
	})
}

func (g *gatherer) failAll(err error) {
	for _, part := range g.pending {
		g.fail(part, Failure{Transient, "its URL is not allowed: " + err.Error(), "Give it a URL on a server, and push."})
	}
}

// run asks for the commits themselves where the server allows that, and else for every branch and tag.
func (s *search) run() error {
	if err := s.connect(); err != nil {
		return err
	}
	tips, listed := map[store.ID]bool{}, map[store.ID]bool{}
	for name, hash := range s.advertised.References {
		if listed[store.ID(hash)] = true; strings.HasPrefix(name, config.BranchPrefix) || strings.HasPrefix(name, config.TagPrefix) {
			tips[store.ID(hash)] = true
		}
	}
	takesAny := s.advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant)
	askable := func() (ids []store.ID) {
		for _, part := range s.pending {
			if takesAny || listed[part.Commit] {
				ids = append(ids, part.Commit)
			}
		}
		return ids
	}
	wanted, refs := askable(), hashOf(store.ListOf(slices.Collect(maps.Keys(listed))...))

	// An error may only mean that the server lacks one of them.
	err := s.fetch(wanted, wanted, min(s.Source.Depth, 1))
	if isFlaw(err) && len(s.Parts) == 1 || HasReason(err, Damaged) || isSystemError(err) {
		return err
	}
	if len(s.pending) == 0 || refs == s.Searched {
		s.result.Searched = s.Searched
		return errNoSuchCommit
	}
	searchErr := s.fetch(slices.Collect(maps.Keys(tips)), nil, 0)
	if left := askable(); err != nil && len(wanted) > 1 {
		for _, id := range left[:min(len(left), maxSingleWants)] {
			_ = s.fetch([]store.ID{id}, []store.ID{id}, min(s.Source.Depth, 1)) // it then counts as not found
		}
	}
	if searchErr == nil {
		s.result.Searched = refs
	}
	return cmp.Or(searchErr, error(errNoSuchCommit))
}

func (s *search) connect() (err error) {
	f := &fetcher{}
	s.advertised, err = patiently(s.gatherer, func() (*packp.AdvRefs, error) {
		settings, err := s.git.settingsFor(s.route)
		if err == nil && s.route.Address.Transport == giturl.HTTP {
			through := s.newTransport(s.route, &f.lines)
			f.session, err = newHTTPSession(s.route.URL, through, through.closeAll)
		} else if err == nil {
			f.session, err = f.open(s.route, settings)
		}
		if err != nil {
			return nil, err
		}
		return f.advertise(s.Source.Limits)
	})
	if err == nil {
		s.fetcher = f
	}
	return err
}

func (s *search) hangUp() {
	if s.fetcher != nil {
		s.fetcher.hangUp()
		s.fetcher = nil
	}
}

// fetch is to bring the expected commits, or with nil all that are pending. It tries again
// without haves, since compaction keeps a submodule's commits and not their history.
func (s *search) fetch(wants, expected []store.ID, depth int) error {
	if len(wants) == 0 {
		return nil
	}
	isWhole := func() bool {
		return !slices.ContainsFunc(s.pending, func(part Part) bool { return expected == nil || slices.Contains(expected, part.Commit) })
	}
	haves := slices.DeleteFunc(slices.Clone(s.Haves), func(id store.ID) bool { return slices.Contains(wants, id) })
	err := s.fetchOnce(PackRequest{Wants: wants, Haves: haves, Depth: depth})
	if len(haves) > 0 && (HasReason(err, Incomplete) || err == nil && !isWhole()) {
		err = s.fetchOnce(PackRequest{Wants: wants, Depth: depth})
	}
	return err
}

// fetchOnce keeps the pack only if it has made a commit whole.
func (s *search) fetchOnce(request PackRequest) (err error) {
	if s.fetcher == nil {
		if err := s.connect(); err != nil {
			return err
		}
	}
	defer s.hangUp()
	request.Packs = s.Packs
	if request.Staging, err = os.MkdirTemp(s.Staging, ""); err != nil {
		return err
	}
	before := len(s.pending)
	staged, err := s.fetcher.receive(request)
	if staged != "" {
		err = s.takeWhole(staged)
	}
	if len(s.pending) == before {
		_ = os.RemoveAll(request.Staging)
	} else {
		s.result.Staged = append(s.result.Staged, staged)
	}
	return err
}

func (s *search) takeWhole(staged string) error {
	objects, err := s.cache.open(s.Packs, slices.Concat(s.Staged, s.result.Staged, []string{staged})...)
	if err = cmp.Or(err, objects.damage); err != nil {
		return err
	}
	inspector := newInspector(objects, s.Source.Limits, nil)
	for _, part := range s.pending {
		if _, err := inspector.tip(part.Commit); err == nil {
			s.arrived(part)
		} else if !errors.Is(err, errMissing) {
			return err
		}
	}
	return nil
}
