package daemon

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/lease"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// generation is every remote of one config at one instant. It never changes.
// A request resolves one and uses it throughout.
type generation struct {
	// manifests, their keys on the shelf and their repos are in the order of session.remotes.
	manifests  []*store.Manifest
	keys       []string
	repos      []*view.Repo
	fileserver *view.Fileserver
	// pillar has the remotes of each block.
	pillar [][]view.PillarRemote
	// name is what the shelf calls it, once it is there.
	name  atomic.Pointer[string]
	terms func() *lease.Terms
}

// current compares against the stores on every call, so a request that starts
// after a fetch was published sees it.
func (s *session) current() *generation {
	if g := s.generation.Load(); s.isCurrent(g) {
		return g
	}
	s.generationMu.Lock()
	previous := s.generation.Load()
	g := previous
	if !s.isCurrent(previous) {
		g = s.newGeneration(nil)
		s.generation.Store(g)
	}
	s.generationMu.Unlock()
	if g != previous {
		s.review(previous, g)
	}
	return g
}

func (s *session) isCurrent(g *generation) bool {
	if g == nil {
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
	manifests := lease.Generation{}
	for i, key := range g.keys {
		manifests[key] = g.manifests[i]
	}
	name, err := shelf.Keep(manifests, now)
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
	manifests := s.daemon.holds.shelf.Get(name, time.Now())
	if manifests == nil {
		return nil
	}
	g, cached := s.shelved.Get(name)
	if !cached {
		g = s.newGeneration(manifests)
		g.name.Store(&name)
		s.shelved.Add(name, g)
	}
	return g
}

// newGeneration takes the newest manifest of each store that held lacks.
func (s *session) newGeneration(held lease.Generation) *generation {
	g, earlier := &generation{}, s.generation.Load()
	g.terms = sync.OnceValue(func() *lease.Terms { return s.termsOf(g) })
	// Entries on one store must see one manifest, even if a fetch lands meanwhile.
	byStore := lease.Generation{}
	maps.Copy(byStore, held)
	repoOf := func(remote *config.Remote) *view.Repo {
		mirror, index := s.mirrors[remote], len(g.manifests)
		manifest, isLocked := s.newest(index)
		// Pillar may be on the same store, and ahead of a locked fileserver.
		key, lockedKey := mirror.Key, mirror.Key+lockedSuffix
		_, isHeld := held[key]
		if _, wasLocked := held[lockedKey]; s.isFileRemote(index) && (wasLocked || isLocked && !isHeld) {
			key = lockedKey
		}
		if _, seen := byStore[key]; !seen {
			byStore[key] = manifest
		}
		manifest = byStore[key]
		var repo *view.Repo
		if earlier != nil && earlier.manifests[index] == manifest {
			repo = earlier.repos[index]
		} else {
			repo = newRepo(remote, mirror, manifest)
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
	for _, block := range s.config.Pillar {
		var remotes []view.PillarRemote
		for _, remote := range block.Remotes {
			remotes = append(remotes, view.PillarRemote{PillarRemote: remote, Repo: repoOf(&remote.Remote)})
		}
		g.pillar = append(g.pillar, remotes)
	}
	return g
}

func newRepo(remote *config.Remote, m *mirror.Mirror, manifest *store.Manifest) *view.Repo {
	repo := &view.Repo{Key: m.Key, Objects: m.Objects, Unavailable: m.Unavailable}
	if manifest != nil {
		repo.Refs, repo.Head = manifest.Served(remote.Policy, remote.KeptRefs), manifest.Head
		repo.FindCommit = func(prefix string, named bool) (store.Tip, error) {
			return m.FindCommit(manifest, prefix, named, remote.Source.Limits)
		}
	}
	return repo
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
func (s *session) review(previous, g *generation) {
	s.reviewMu.Lock()
	defer s.reviewMu.Unlock()
	for i, remote := range s.remotes {
		if previous != nil && previous.manifests[i] == g.manifests[i] {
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
