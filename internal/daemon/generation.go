package daemon

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/lease"
	"gitsnap/internal/pin"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// generation is every remote of one config at one instant. It never changes.
// A request resolves one and uses it throughout.
type generation struct {
	// manifests, their keys on the shelf, their repos and entries are in the order of session.remotes.
	manifests  []*store.Manifest
	keys       []string
	repos      []*view.Repo
	entries    []view.Entry
	pins       *pin.Set
	fileserver *view.Fileserver
	// pillar has the remotes of each block.
	pillar [][]view.PillarRemote
	// name is what the shelf calls it, once it is there.
	name  atomic.Pointer[string]
	terms func() *lease.Terms
	// envs is knownEnvs, worked out once.
	envs       func() []string
	isReviewed atomic.Bool
}

// current is latest, after its problems are logged. Work in the background leaves that
// to a request, so that a salt-call has the lines before it exits.
func (s *session) current() *generation {
	g := s.latest()
	if !g.isReviewed.Load() && !g.isReviewed.Swap(true) {
		s.review(g)
	}
	return g
}

// latest compares against the stores on every call, so a request that starts
// after a fetch was published sees it.
func (s *session) latest() *generation {
	if g := s.generation.Load(); s.isCurrent(g) {
		return g
	}
	s.generationMu.Lock()
	defer s.generationMu.Unlock()
	if !s.isCurrent(s.generation.Load()) {
		s.generation.Store(s.newGeneration(lease.Generation{Pins: s.daemon.pins.Current()}))
	}
	return s.generation.Load()
}

func (s *session) isCurrent(g *generation) bool {
	if g == nil || g.pins != s.daemon.pins.Current() {
		return false
	}
	for i := range s.remotes {
		if manifest, _ := s.newest(i); manifest != g.manifests[i] {
			return false
		}
	}
	return true
}

// newest returns the manifest that the remote at an index is to serve now.
func (s *session) newest(index int) (manifest *store.Manifest, isLocked bool) {
	if locked := s.lockOn(index); locked != nil {
		return locked.Manifest, true
	}
	return s.mirrorAt[index].Manifest(), false
}

// nameOf puts a generation on the shelf, where a lease can refer to it.
func (s *session) nameOf(g *generation) string {
	shelf, now := s.daemon.holds.shelf, time.Now()
	if name := g.name.Load(); name != nil && shelf.Get(*name, now) != nil {
		return *name
	}
	manifests := map[string]*store.Manifest{}
	for i, key := range g.keys {
		manifests[key] = g.manifests[i]
	}
	name, err := shelf.Keep(lease.Generation{Manifests: manifests, Pins: g.pins}, now)
	s.daemon.warnUnrecorded(err)
	g.name.Store(&name)
	s.shelved.Add(name, g)
	return name
}

// named returns a generation from the shelf, or nil.
func (s *session) named(name string) *generation {
	if newest := s.current(); s.nameOf(newest) == name {
		return newest
	}
	held := s.daemon.holds.shelf.Get(name, time.Now())
	if held == nil {
		return nil
	}
	g, cached := s.shelved.Get(name)
	if !cached {
		g = s.newGeneration(*held)
		g.name.Store(&name)
		s.shelved.Add(name, g)
	}
	return g
}

// newGeneration takes the newest manifest of each store that held lacks.
func (s *session) newGeneration(held lease.Generation) *generation {
	g, earlier := &generation{pins: held.Pins}, s.generation.Load()
	g.envs = sync.OnceValue(g.knownEnvs)
	g.terms = sync.OnceValue(func() *lease.Terms { return s.termsOf(g) })
	// Entries on one store must see one manifest, even if a fetch lands meanwhile.
	byStore := map[string]*store.Manifest{}
	maps.Copy(byStore, held.Manifests)
	repoOf := func(remote *config.Remote) *view.Repo {
		mirror, index := s.mirrors[remote], len(g.manifests)
		manifest, isLocked := s.newest(index)
		// Pillar may be on the same store, and ahead of a locked fileserver.
		key, lockedKey := mirror.Key, mirror.Key+lockedSuffix
		_, isHeld := held.Manifests[key]
		if _, wasLocked := held.Manifests[lockedKey]; s.isFileRemote(index) && (wasLocked || isLocked && !isHeld) {
			key = lockedKey
		}
		if _, seen := byStore[key]; !seen {
			byStore[key] = manifest
		}
		manifest = byStore[key]
		var repo *view.Repo
		if earlier != nil && earlier.manifests[index] == manifest && earlier.pins == g.pins {
			repo = earlier.repos[index]
		} else {
			repo = s.newRepo(index, manifest, g.pins)
		}
		g.manifests, g.keys, g.repos = append(g.manifests, manifest), append(g.keys, key), append(g.repos, repo)
		return repo
	}

	var files []view.FileRemote
	for _, remote := range s.config.Fileserver.Remotes {
		files = append(files, view.FileRemote{FileRemote: remote, Repo: repoOf(&remote.Remote)})
	}
	if earlier == nil {
		g.fileserver = view.NewFileserver(files, nil)
	} else {
		g.fileserver = view.NewFileserver(files, earlier.fileserver)
	}
	for i := range files {
		g.entries = append(g.entries, g.fileserver.Entry(i))
	}
	for _, block := range s.config.Pillar {
		var remotes []view.PillarRemote
		for _, remote := range block.Remotes {
			remotes = append(remotes, view.PillarRemote{PillarRemote: remote, Repo: repoOf(&remote.Remote)})
			g.entries = append(g.entries, remotes[len(remotes)-1].Entry())
		}
		g.pillar = append(g.pillar, remotes)
	}
	return g
}

// summary takes an index into session.remotes.
func (g *generation) summary(index int) view.Summary {
	pillar := slices.Concat(g.pillar...)
	if files := len(g.manifests) - len(pillar); index >= files {
		return pillar[index-files].Summary()
	}
	return g.fileserver.Summary(index)
}

// review logs what is newly wrong with the refs of the remotes that changed.
func (s *session) review(g *generation) {
	s.reviewMu.Lock()
	defer s.reviewMu.Unlock()
	previous := s.reviewed
	s.reviewed = g
	for i, remote := range s.remotes {
		if previous != nil && previous.repos[i] == g.repos[i] {
			continue
		}
		summary := g.summary(i)
		for _, problem := range summary.Problems {
			if !slices.Contains(s.reported[remote], problem) {
				s.daemon.log.Error(problem)
			}
		}
		s.reported[remote] = summary.Problems
		if summary.Advice != "" {
			s.daemon.warnOnce(summary.Advice)
		}
	}
}
