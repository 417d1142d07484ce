package daemon

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// generation is every remote of one config at one instant. It never changes.
// A request resolves one and uses it throughout.
type generation struct {
	deploy.Revision
	fileserver *view.Fileserver
	// pillar has the remotes of each block.
	pillar [][]view.PillarRemote
	// name is what the shelf calls it, once it is there.
	name       atomic.Pointer[string]
	rechecks   int64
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
		s.generation.Store(s.newGeneration(s.withPins(s.daemon.deployments.Pins.Current())))
	}
	return s.generation.Load()
}

func (s *session) isCurrent(g *generation) bool {
	if g == nil || g.Pins != s.daemon.deployments.Pins.Current() || g.rechecks != s.deployer.Rechecks() {
		return false
	}
	for i, remote := range s.deployer.Remotes {
		if remote.Mirror.Manifest() != g.Manifests[i] {
			return false
		}
	}
	return true
}

// withPins describes a generation of the newest manifests.
func (s *session) withPins(pins *pin.Set) revision.Inputs {
	return revision.Inputs{Decided: revision.Decided{Pins: pins, Instead: s.deployer.Instead(pins)}}
}

// nameOf puts a generation on the shelf, where a lease can refer to it.
func (s *session) nameOf(g *generation) string {
	shelf, now := s.daemon.holds.shelf, time.Now()
	if name := g.name.Load(); name != nil && shelf.Get(*name, now) != nil {
		return *name
	}
	manifests := map[string]*store.Manifest{}
	for i, remote := range s.deployer.Remotes {
		manifests[remote.Mirror.Key] = g.Manifests[i]
	}
	name, err := shelf.Keep(revision.Inputs{Manifests: manifests, Decided: revision.Decided{Pins: g.Pins, Instead: g.Instead}}, now)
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
func (s *session) newGeneration(held revision.Inputs) *generation {
	g, earlier := &generation{Revision: deploy.Revision{Pins: held.Pins, Instead: held.Instead}}, s.generation.Load()
	g.rechecks = s.deployer.Rechecks()
	hasSamePins := earlier != nil && earlier.Pins == g.Pins && earlier.rechecks == g.rechecks
	g.Envs = sync.OnceValue(g.knownEnvs)
	// Entries on one store must see one manifest, even if a fetch lands meanwhile.
	byStore := map[string]*store.Manifest{}
	maps.Copy(byStore, held.Manifests)
	repoOf := func(remote *config.Remote) *view.Repo {
		mirror, index := s.mirrors[remote], len(g.Manifests)
		if _, seen := byStore[mirror.Key]; !seen {
			byStore[mirror.Key] = mirror.Manifest()
		}
		manifest := byStore[mirror.Key]
		var repo *view.Repo
		if hasSamePins && earlier.Manifests[index] == manifest && maps.Equal(earlier.Instead[remote.ID], g.Instead[remote.ID]) {
			repo = earlier.Repos[index]
		} else {
			repo = s.deployer.NewRepo(index, manifest, &g.Revision)
		}
		g.Manifests, g.Repos = append(g.Manifests, manifest), append(g.Repos, repo)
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
		g.Entries = append(g.Entries, g.fileserver.Entry(i))
	}
	for _, block := range s.config.Pillar {
		var remotes []view.PillarRemote
		for _, remote := range block.Remotes {
			remotes = append(remotes, view.PillarRemote{PillarRemote: remote, Repo: repoOf(&remote.Remote)})
			g.Entries = append(g.Entries, remotes[len(remotes)-1].Entry())
		}
		g.pillar = append(g.pillar, remotes)
	}
	return g
}

// knownEnvs lists the environments of both halves and of the pins, sorted.
func (g *generation) knownEnvs() []string {
	envs := slices.Concat(g.fileserver.Envs(), []string{config.BaseEnv}, slices.Collect(maps.Keys(g.Pins.All())))
	for _, remote := range slices.Concat(g.pillar...) {
		envs = append(envs, remote.Envs()...)
	}
	slices.Sort(envs)
	return slices.Compact(envs)
}

// refuses lists the environments in which the remote at an index fails the fleet. A highstate asks each
// listed environment for its top file, but only a minion that names a stray branch of pillar gets that.
func (g *generation) refuses(index int) []string {
	envs, pillar := append([]string{config.BaseEnv}, slices.Collect(maps.Keys(g.Pins.All()))...), slices.Concat(g.pillar...)
	if files := len(g.Manifests) - len(pillar); index < files {
		envs = append(envs, g.fileserver.Envs()...)
	} else if remote := pillar[index-files]; remote.Ref != config.DynamicEnv {
		envs = append(envs, remote.Envs()...)
	}
	slices.Sort(envs)
	return slices.DeleteFunc(slices.Compact(envs), func(env string) bool { return g.Entries[index].Refusal(env) == nil })
}

// summary takes an index into session.remotes.
func (g *generation) summary(index int) view.Summary {
	pillar := slices.Concat(g.pillar...)
	if files := len(g.Manifests) - len(pillar); index >= files {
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
		if previous != nil && previous.Repos[i] == g.Repos[i] {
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
