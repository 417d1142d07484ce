package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/lease"
)

func (s *session) findWithChunk(args bridge.Find) (*bridge.FileWithChunk, error) {
	chunk, err := s.find(args)
	file := chunk.File
	if file == nil || err != nil {
		return nil, err
	}
	found := &bridge.FileWithChunk{File: *file, Length: chunk.Length}
	if args.Offset != nil && *args.Offset < file.Size && file.Size <= args.InlineUpTo {
		if content, err := s.read(bridge.Read{Store: file.Store, Blob: file.Blob, Offset: *args.Offset}); err == nil {
			found.Chunk = content // the client's own read reports an error
		}
	}
	if args.WantsTicket {
		found.Ticket = s.fileTicket(args, *file)
	}
	return found, nil
}

// find keeps a download on one version of its file.
func (s *session) find(args bridge.Find) (chunk lease.Chunk, err error) {
	download := lease.Download{Reader: args.Reader, Env: args.Env, Path: args.Path, IsShared: args.Minion != ""}
	transfers, chunkSize := s.daemon.holds.transfers, s.config.Fileserver.ChunkSize
	switch {
	case args.Reader == "" || s.config.FileserverErr != nil:
		chunk.File, err = s.lookUp(args)
		chunk.Length = chunkSize
	case args.Offset == nil:
		chunk.File, err = s.lookUp(args)
		err = cmp.Or(err, transfers.Hashed(download, chunk.File, chunkSize, time.Now()))
	case *args.Offset == 0:
		chunk, err = s.firstChunk(args, download)
	default:
		chunk, err = s.laterChunk(args, download)
	}
	if errors.Is(err, lease.ErrClash) {
		err = fmt.Errorf("%q: %w", args.Path, err)
	}
	return chunk, err
}

func (s *session) firstChunk(args bridge.Find, download lease.Download) (chunk lease.Chunk, err error) {
	holds := s.daemon.holds
	holds.runs.Touch(args.Minion, time.Now())
	chunk.File = holds.transfers.Promised(download)
	if chunk.File == nil {
		chunk.File, err = s.lookUp(args)
	}
	if err == nil {
		chunk.Length, err = holds.transfers.Begin(download, chunk.File, s.config.Fileserver.ChunkSize, time.Now())
	}
	return chunk, err
}

func (s *session) laterChunk(args bridge.Find, download lease.Download) (lease.Chunk, error) {
	holds := s.daemon.holds
	holds.runs.Touch(args.Minion, time.Now())
	if chunk, isKnown := holds.transfers.Continue(download, *args.Offset, time.Now()); isKnown {
		return chunk, nil
	}
	if download.IsShared {
		return lease.Chunk{}, fmt.Errorf("%q: it is not known which version the earlier chunks came from. Run the job again", args.Path)
	}
	// A program on the master may read from any offset, but a minion always begins at the top.
	file, err := s.lookUp(args)
	return lease.Chunk{File: file, Length: s.config.Fileserver.ChunkSize}, err
}
