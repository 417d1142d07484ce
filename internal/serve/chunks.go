package serve

import (
	"errors"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/remotes"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

func (s *Server) blobOf(args bridge.Read) (*snapshot.Objects, store.ID, error) {
	objects, err := s.FileObjects(args.Store)
	if err != nil {
		return nil, store.ID{}, err
	}
	blob, err := store.ParseID(args.Blob)
	return objects, blob, err
}

// Locate says where a client can read a file that Find has named.
func (s *Server) Locate(args bridge.Read) (bridge.Location, error) {
	objects, blob, err := s.blobOf(args)
	if err != nil {
		return bridge.Location{}, err
	}
	path, stamp, err := objects.Locate(blob)
	return bridge.Location{Path: path, Inode: stamp.Inode, Size: stamp.Size, ModTime: stamp.ModTime, ChunkSize: s.Config.Fileserver.ChunkSize}, err
}

// Read returns a chunk of a file that Find has named.
func (s *Server) Read(args bridge.Read) ([]byte, error) {
	objects, blob, err := s.blobOf(args)
	if err != nil {
		return nil, err
	}
	if args.Offset < 0 {
		return nil, errors.New("cannot read a file at a negative offset")
	}
	return objects.Read(blob, args.Offset, s.Config.Fileserver.ChunkSize)
}

// FileObjects never returns a store that only pillar uses.
func (s *Server) FileObjects(key string) (*snapshot.Objects, error) {
	if objects := objectsIn(s.remotes, key); objects != nil {
		return objects, nil
	}
	// A run or a download may have begun before a reload.
	for _, replaced := range s.Revisions.Replaced() {
		if objects := objectsIn(replaced.Remotes, key); objects != nil {
			return objects, nil
		}
	}
	return nil, fmt.Errorf("no entry of gitfs_remotes uses store %q", key)
}

func objectsIn(set *remotes.Set, key string) *snapshot.Objects {
	for _, remote := range set.Files {
		if remote.Mirror.Key == key {
			return remote.Mirror.Objects
		}
	}
	return nil
}
