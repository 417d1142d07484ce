package daemon

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

func (s *session) envs(args bridge.Envs) ([]string, error) {
	if err := s.config.FileserverErr; err != nil {
		return nil, err
	}
	s.awaitWarm(s.isFileRemote)
	generations, err := s.generationsFor(args.Caller, func(a, b *generation) bool {
		return args.Step == bridge.StepStart || !slices.Equal(a.fileserver.Envs(), b.fileserver.Envs())
	})
	if err != nil {
		return nil, err
	}
	if args.Step == bridge.StepStart {
		generations = append(generations, s.current()) // its pillar may yet move the run there
	}
	// The minion keeps this list for its run. One that the run's commits lack is merely empty.
	envs := append([]string{}, generations[0].fileserver.Envs()...)
	for _, g := range generations[1:] {
		if g != generations[0] {
			envs = slices.Compact(slices.Sorted(slices.Values(append(envs, g.fileserver.Envs()...))))
		}
	}
	return envs, nil
}

func (s *session) awaitEnv(name string) error {
	s.awaitWarm(func(i int) bool { return s.isFileRemote(i) && s.config.Fileserver.Remotes[i].Filter.Allows(name) })
	return s.config.FileserverErr
}

// generationsOf is generationsFor, for a request that makes its answer of one environment.
func generationsOf[T any](s *session, caller bridge.Caller, name string, answer func(*view.Catalog) (T, error)) ([]*generation, error) {
	if err := s.awaitEnv(name); err != nil {
		return nil, err
	}
	return s.generationsFor(caller, func(a, b *generation) bool {
		envA, errA := a.fileserver.Catalog(name)
		envB, errB := b.fileserver.Catalog(name)
		if errA != nil || errB != nil || envA.ID() == envB.ID() {
			return errA != nil || errB != nil
		}
		answerA, errA := answer(envA)
		answerB, errB := answer(envB)
		return errA != nil || errB != nil || !reflect.DeepEqual(answerA, answerB)
	})
}

func (s *session) lookUp(args bridge.Find) (*bridge.File, error) {
	generations, err := generationsOf(s, args.Caller, args.Env, func(env *view.Catalog) (snapshot.File, error) {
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
	for _, g := range generations {
		env, err := g.fileserver.Catalog(args.Env)
		if err == nil {
			hit, err = env.Find(args.Path)
		}
		if err != nil || hit == nil {
			return nil, err
		}
		s.noteUse(args.Caller, g, bridge.KindFileserver, args.Env, hit.Layer)
	}
	objects, err := s.fileObjects(hit.Layer.Store())
	if err != nil {
		return nil, err
	}
	fileserver := s.config.Fileserver
	digest, err := objects.Digest(hit.Blob, fileserver.HashType, fileserver.NewHash)
	if err != nil {
		return nil, hit.Layer.Wrap(fmt.Errorf("%q: %w", hit.Path, err))
	}
	if digest.Size <= maxWarmedSize {
		s.recent.files.Add(place{args.Env, args.Path}, hit.Blob)
	}
	return &bridge.File{
		Store: hit.Layer.Store(), Blob: hit.Blob.String(), Mode: uint32(hit.Mode),
		Size: digest.Size, Hash: digest.Hex, HashType: fileserver.HashType,
	}, nil
}

func (s *session) blobOf(args bridge.Read) (*snapshot.Objects, store.ID, error) {
	objects, err := s.fileObjects(args.Store)
	if err != nil {
		return nil, store.ID{}, err
	}
	blob, err := store.ParseID(args.Blob)
	return objects, blob, err
}

func (s *session) locate(args bridge.Read) (bridge.Location, error) {
	objects, blob, err := s.blobOf(args)
	if err != nil {
		return bridge.Location{}, err
	}
	path, stamp, err := objects.Locate(blob)
	return bridge.Location{Path: path, Inode: stamp.Inode, Size: stamp.Size, ModTime: stamp.ModTime, ChunkSize: s.config.Fileserver.ChunkSize}, err
}

func (s *session) read(args bridge.Read) ([]byte, error) {
	objects, blob, err := s.blobOf(args)
	if err != nil {
		return nil, err
	}
	if args.Offset < 0 {
		return nil, errors.New("cannot read a file at a negative offset")
	}
	return objects.Read(blob, args.Offset, s.config.Fileserver.ChunkSize)
}

// fileObjects never returns a store that only pillar uses.
func (s *session) fileObjects(key string) (*snapshot.Objects, error) {
	if objects := s.fileStores[key]; objects != nil {
		return objects, nil
	}
	return nil, fmt.Errorf("no entry of gitfs_remotes uses store %q", key)
}

func (s *session) list(args bridge.List) (bridge.Listing, error) {
	generations, err := generationsOf(s, args.Caller, args.Env, s.listing)
	if err != nil {
		return bridge.Listing{}, err
	}
	env, err := generations[0].fileserver.Catalog(args.Env)
	if err != nil {
		return bridge.Listing{}, err
	}
	if len(env.Env) > 0 {
		s.recent.lists.Add(args.Env, struct{}{})
	}
	answer := bridge.Listing{Tag: env.ID()}
	if answer.Tag != args.Have {
		listing, err := s.listing(env)
		if err != nil {
			return bridge.Listing{}, err
		}
		answer.Files, answer.Dirs, answer.Links = listing.Files, listing.Dirs, listing.Links
	}
	if args.WantsTicket {
		answer.Ticket = s.listTicket(args.Env, answer.Tag)
	}
	return answer, nil
}

func (s *session) listing(env *view.Catalog) (view.Listing, error) {
	tag := env.ID()
	if listing, cached := s.daemon.listings.Get(tag); cached {
		return listing, nil
	}
	listing, err := env.List(s.daemon.warnOnce)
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
			s.daemon.warnOnce(module.Collision(loser))
		}
	}
	s.daemon.listings.Add(tag, listing)
	return listing, nil
}
