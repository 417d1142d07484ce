package serve

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/downloads"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/view"
)

// Envs lists the environments.
func (s *Server) Envs(args bridge.Envs) ([]string, error) {
	if err := s.Config.FileserverErr; err != nil {
		return nil, err
	}
	s.remotes.Await(func(r *remotes.Remote) bool { return r.File != nil })
	revisions, err := s.revisionFor(args.Caller, func(a, b *revision.Revision) bool {
		return args.Step == bridge.StepStart || !slices.Equal(a.Fileserver.Envs(), b.Fileserver.Envs())
	})
	if err != nil {
		return nil, err
	}
	if args.Step == bridge.StepStart {
		revisions = append(revisions, s.withTrials(s.newest(), args.Caller)) // its pillar may yet move the run there
	}
	// The minion keeps this list for its run. One that the run's commits lack is merely empty.
	envs := append([]string{}, revisions[0].Fileserver.Envs()...)
	for _, rev := range revisions[1:] {
		if rev != revisions[0] {
			envs = slices.Compact(slices.Sorted(slices.Values(append(envs, rev.Fileserver.Envs()...))))
		}
	}
	return envs, nil
}

// revisionForEnv is revisionFor, for a request that makes its answer of one environment.
func revisionForEnv[T any](s *Server, caller bridge.Caller, name string, answer func(*view.Catalog) (T, error)) ([]*revision.Revision, error) {
	if err := s.remotes.AwaitEnv(name); err != nil {
		return nil, err
	}
	return s.revisionFor(caller, func(a, b *revision.Revision) bool {
		envA, errA := a.Fileserver.Catalog(name)
		envB, errB := b.Fileserver.Catalog(name)
		if errA != nil || errB != nil || envA.ID() == envB.ID() {
			return errA != nil || errB != nil
		}
		answerA, errA := answer(envA)
		answerB, errB := answer(envB)
		return errA != nil || errB != nil || !reflect.DeepEqual(answerA, answerB)
	})
}

// Find returns nil for a file that git does not have. A download stays on one version of its file.
func (s *Server) Find(args bridge.Find) (*bridge.FileWithChunk, error) {
	lookUp := func() (*bridge.File, error) { return s.lookUp(args) }
	chunk, err := downloads.Chunk{Length: s.Config.Fileserver.ChunkSize}, error(nil)
	if args.Reader == "" || s.Config.FileserverErr != nil {
		chunk.File, err = lookUp()
	} else {
		s.Runs.Touch(args.Minion, time.Now())
		key := downloads.Key{Reader: args.Reader, Env: args.Env, Path: args.Path, IsShared: args.Minion != ""}
		chunk, err = s.Downloads.Find(downloads.Request{Key: key, Offset: args.Offset, ChunkSize: chunk.Length, At: time.Now()}, lookUp)
	}
	if chunk.File == nil || err != nil {
		return nil, err
	}
	found := &bridge.FileWithChunk{File: *chunk.File, Length: chunk.Length}
	if args.IsLocal && args.Caller != (bridge.Caller{}) && !s.isEveryones(args, found.File) {
		found.Apart = revision.NameOf([]string{args.Path, found.Blob})
	}
	if args.Offset != nil && *args.Offset < found.Size && found.Size <= args.InlineUpTo {
		if content, err := s.Read(bridge.Read{Store: found.Store, Blob: found.Blob, Offset: *args.Offset}); err == nil {
			found.Chunk = content // the client's own read reports an error
		}
	}
	return found, nil
}

// isEveryones reports whether a reader that nothing holds would get the same content.
func (s *Server) isEveryones(args bridge.Find, file bridge.File) bool {
	env, err := s.newest().Fileserver.Catalog(args.Env)
	if err != nil {
		return false
	}
	hit, _ := env.Find(args.Path)
	return hit != nil && hit.Blob.String() == file.Blob
}

func (s *Server) lookUp(args bridge.Find) (*bridge.File, error) {
	revisions, err := revisionForEnv(s, args.Caller, args.Env, func(env *view.Catalog) (snapshot.File, error) {
		hit, err := env.Find(args.Path)
		if hit == nil {
			return snapshot.File{}, err
		}
		return hit.File, nil
	})
	if err != nil {
		return nil, err
	}
	var hit *view.Hit
	for _, rev := range revisions {
		env, err := rev.Fileserver.Catalog(args.Env)
		if err == nil {
			hit, err = env.Find(args.Path)
		}
		if err != nil || hit == nil {
			return nil, err
		}
		s.noteUse(args.Caller, rev, hit.Layer, runs.Read{Kind: bridge.KindFileserver, Key: args.Env, Env: args.Env, Path: args.Path})
	}
	objects, err := s.FileObjects(hit.Layer.Store())
	if err != nil {
		return nil, err
	}
	fileserver := s.Config.Fileserver
	digest, err := objects.Digest(hit.Blob, fileserver.HashType, fileserver.NewHash)
	if err != nil {
		return nil, hit.Layer.Wrap(fmt.Errorf("%q: %w", hit.Path, err))
	}
	return &bridge.File{
		Store: hit.Layer.Store(), Blob: hit.Blob.String(), Mode: uint32(hit.Mode),
		Size: digest.Size, Hash: digest.Hex, HashType: fileserver.HashType,
	}, nil
}

// List returns an environment's paths, unless the client has them.
func (s *Server) List(args bridge.List) (bridge.Listing, error) {
	revisions, err := revisionForEnv(s, args.Caller, args.Env, s.listing)
	if err != nil {
		return bridge.Listing{}, err
	}
	env, err := revisions[0].Fileserver.Catalog(args.Env)
	if err != nil {
		return bridge.Listing{}, err
	}
	answer := bridge.Listing{Tag: env.ID()}
	if answer.Tag != args.Have {
		listing, err := s.listing(env)
		if err != nil {
			return bridge.Listing{}, err
		}
		answer.Files, answer.Dirs, answer.Links = listing.Files, listing.Dirs, listing.Links
	}
	return answer, nil
}

func (s *Server) listing(env *view.Catalog) (view.Listing, error) {
	tag := env.ID()
	if listing, cached := s.listings.Get(tag); cached {
		return listing, nil
	}
	listing, err := env.List(s.Log.WarnOnce)
	if err != nil {
		return view.Listing{}, err
	}
	// Every sync begins with a list, so this is when a collision starts to matter.
	modules, err := env.Modules(config.ModuleTypes)
	if err != nil {
		return view.Listing{}, err
	}
	for _, module := range modules {
		for _, loser := range module.Shadows {
			s.Log.WarnOnce(module.Collision(loser))
		}
	}
	s.listings.Add(tag, listing)
	return listing, nil
}
