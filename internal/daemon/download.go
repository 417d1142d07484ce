package daemon

import (
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/downloads"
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
func (s *session) find(args bridge.Find) (downloads.Chunk, error) {
	lookUp, chunkSize := func() (*bridge.File, error) { return s.lookUp(args) }, s.config.Fileserver.ChunkSize
	if args.Reader == "" || s.config.FileserverErr != nil {
		file, err := lookUp()
		return downloads.Chunk{File: file, Length: chunkSize}, err
	}
	s.daemon.holds.runs.Touch(args.Minion, time.Now())
	key := downloads.Key{Reader: args.Reader, Env: args.Env, Path: args.Path, IsShared: args.Minion != ""}
	return s.daemon.holds.transfers.Find(downloads.Request{Key: key, Offset: args.Offset, ChunkSize: chunkSize, At: time.Now()}, lookUp)
}
