package git

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// FetchRequest asks a remote for a pack.
type FetchRequest struct {
	transport.Want
	// Staging is an empty directory for the new pack.
	Staging string
	// Known holds trees that are whole in the packs, so that only what a push has changed is inspected.
	Known snapshot.Extents
}

// Fetched is a pack in which every wanted commit is complete.
type Fetched struct {
	// Staged is the synced pack without its extension. It is empty if no object was needed.
	Staged string
	// Tips is in the order of the wants.
	Tips []store.Tip
	// WithLFS lists those of their commits that may have LFS files.
	WithLFS []store.ID
	// Known holds more such trees as those of the request.
	Known snapshot.Extents
}

// Fetch receives a pack and inspects the wanted tips. Its error is a BadCommit if it broke off at a limit.
func (s Objects) Fetch(conn *transport.Conn, request FetchRequest) (fetched Fetched, err error) {
	fetched.Staged, err = s.Receive(conn, request.Want, request.Staging)
	if fetched.Staged != "" {
		s, err = s.With(fetched.Staged)
	}
	if err := cmp.Or(err, s.Damage); err != nil {
		return Fetched{}, err
	}
	inspector := NewInspector(s, conn.Limits, request.Known)
	for _, id := range request.IDs {
		tip, err := inspector.Tip(id)
		if errors.Is(err, ErrMissing) {
			err = fault.New(fault.Incomplete, fmt.Sprintf("the remote sent %s incomplete (%v)", id.Short(), err), "Run git fsck on the remote.")
		}
		if err != nil {
			return Fetched{}, err
		}
		fetched.Tips = append(fetched.Tips, tip)
		if inspector.Survey.HasLFS(tip.Tree) {
			fetched.WithLFS = append(fetched.WithLFS, tip.Commit)
		}
	}
	fetched.Known = inspector.Survey.WorthKeeping()
	return fetched, nil
}

// Receive indexes a pack as it arrives in the directory staging. It returns "" for an empty one.
func (s Objects) Receive(conn *transport.Conn, want transport.Want, staging string) (staged string, err error) {
	stream, err := conn.Pack(want)
	if err != nil {
		return "", err
	}
	path := filepath.Join(staging, "fetched")
	limited := &limitedPack{stream: stream, limits: conn.Limits}
	switch count, err := pack.Receive(s.Packs.Dir, path, limited, limited); {
	case fault.Is(err, fault.BadCommit):
		return "", err
	case limited.streamErr != nil:
		return "", fault.New(fault.Transient, fmt.Sprintf("cannot receive pack (%v)", limited.streamErr), transport.FixNetwork)
	case fault.IsOfMachine(err):
		return "", err
	case err != nil:
		return "", fault.New(fault.Incomplete, fmt.Sprintf("the remote sent a broken or incomplete pack: %v", err), transport.FixNetwork)
	case count == 0:
		return "", nil
	}
	return path, nil
}
