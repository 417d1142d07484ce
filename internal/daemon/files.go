package daemon

import (
	"errors"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

func (s *session) envs() ([]string, error) {
	for _, remote := range s.config.Fileserver.Remotes {
		s.mirrors[&remote.Remote].AwaitWarm()
	}
	return append([]string{}, s.current().fileserver.Envs()...), s.config.FileserverErr
}

func (s *session) env(name string) (view.Env, error) {
	if err := s.config.FileserverErr; err != nil {
		return nil, err
	}
	for _, remote := range s.config.Fileserver.Remotes {
		if remote.Filter.Allows(name) {
			s.mirrors[&remote.Remote].AwaitWarm()
		}
	}
	return s.current().fileserver.Env(name)
}

func (s *session) find(args bridge.Find) (*bridge.File, error) {
	env, err := s.env(args.Env)
	if err != nil {
		return nil, err
	}
	hit, err := env.Find(args.Path)
	if hit == nil {
		return nil, err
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
	return &bridge.File{
		Store: hit.Layer.Store(), Blob: hit.Blob.String(), Mode: uint32(hit.Mode),
		Size: digest.Size, Hash: digest.Hex, HashType: fileserver.HashType,
	}, nil
}

func (s *session) read(args bridge.Read) ([]byte, error) {
	objects, err := s.fileObjects(args.Store)
	if err != nil {
		return nil, err
	}
	blob, err := store.ParseID(args.Blob)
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
	for _, remote := range s.config.Fileserver.Remotes {
		if mirror := s.mirrors[&remote.Remote]; mirror.Key == key {
			return mirror.Objects, nil
		}
	}
	return nil, fmt.Errorf("no entry of gitfs_remotes uses store %q", key)
}

func (s *session) list(args bridge.List) (bridge.Listing, error) {
	env, err := s.env(args.Env)
	if err != nil {
		return bridge.Listing{}, err
	}
	tag := env.ID()
	if tag == args.Have {
		return bridge.Listing{Tag: tag}, nil
	}
	listing, cached := s.daemon.listings.Get(tag)
	if !cached {
		if listing, err = env.List(s.daemon.warnOnce); err != nil {
			return bridge.Listing{}, err
		}
		s.daemon.listings.Add(tag, listing)
	}
	return bridge.Listing{Tag: tag, Files: listing.Files, Dirs: listing.Dirs, Links: listing.Links}, nil
}
