package daemon

import (
	"fmt"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/lease"
)

func (s *session) findWithChunk(args bridge.Find) (*bridge.FileWithChunk, error) {
	file, err := s.find(args)
	if file == nil || err != nil {
		return nil, err
	}
	found := &bridge.FileWithChunk{File: *file}
	if args.Offset != nil && *args.Offset < file.Size && file.Size <= args.InlineUpTo {
		if chunk, err := s.read(bridge.Read{Store: file.Store, Blob: file.Blob, Offset: *args.Offset}); err == nil {
			found.Chunk = chunk // the client's own read reports an error
		}
	}
	if args.WantsTicket {
		found.Ticket = s.fileTicket(args, *file)
	}
	return found, nil
}

// find keeps a download on one version of its file.
func (s *session) find(args bridge.Find) (*bridge.File, error) {
	download := lease.Download{Reader: args.Reader, Env: args.Env, Path: args.Path}
	switch {
	case args.Reader == "" || s.config.FileserverErr != nil:
		return s.lookUp(args)
	case args.Offset == nil:
		file, err := s.lookUp(args)
		s.daemon.holds.transfers.Hashed(download, file, time.Now())
		return file, err
	}
	s.daemon.holds.runs.Touch(args.Caller.Minion, time.Now())
	if *args.Offset == 0 {
		return s.firstChunk(args, download)
	}
	return s.laterChunk(args, download)
}

func (s *session) firstChunk(args bridge.Find, download lease.Download) (file *bridge.File, err error) {
	transfers := s.daemon.holds.transfers
	if file = transfers.Promised(download); file == nil {
		if file, err = s.lookUp(args); err != nil {
			return nil, err
		}
	}
	if isShared := args.Caller.Minion != ""; isShared && args.Again {
		err = transfers.BeginAgain(download, file, s.config.Fileserver.ChunkSize, time.Now())
	} else {
		err = transfers.Begin(download, file, isShared, time.Now())
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", args.Path, err)
	}
	return file, nil
}

func (s *session) laterChunk(args bridge.Find, download lease.Download) (*bridge.File, error) {
	if file := s.daemon.holds.transfers.Continue(download, *args.Offset, s.config.Fileserver.ChunkSize, time.Now()); file != nil {
		return file, nil
	}
	// A program on the master may read from any offset, but a minion always begins at the top.
	file, err := s.lookUp(args)
	if file != nil && args.Caller.Minion != "" {
		return nil, fmt.Errorf("%q: it is not known which version the earlier chunks came from. Run the job again", args.Path)
	}
	return file, err
}
