package worker

import (
	"context"
	"strings"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/lfs"
)

// Origin is where parts come from.
type Origin struct {
	// URL is that of a repository. With IsLFS, its large files are meant, and Server is what its .lfsconfig names, if anything.
	URL    string
	IsLFS  bool
	Server string
}

// Part is a submodule's commit, or the content of an LFS file.
type Part struct {
	Origin
	Commit store.ID
	File   lfs.Pointer
}

// MaxFilesAtOnce bounds the LFS files in a PartsRequest.
const MaxFilesAtOnce = lfs.MaxBatch

// ComposeRequest asks for tips whose trees have their parts in place. It needs no network.
type ComposeRequest struct {
	Source config.Source
	Packs  Packs
	// Staged lists more packs. Staging is an empty directory for the new trees, or "" if none may be written.
	Staged  []string
	Staging string
	// Prefixes names more commits, by the start of their ids.
	Commits  []store.ID
	Prefixes []string
	// Files is that of the store's Ledger.
	Files map[string]store.ID
	// Failed says why parts could not be fetched.
	Failed   map[Part]Failure
	Vouching Vouching
	// Complete is as in a PackRequest. Plain holds what earlier calls have found to be without parts.
	Complete snapshot.Extents
	Plain    map[store.ID]bool
}

// Composed is the result of a ComposeRequest.
type Composed struct {
	// Needed lists the parts that are neither here nor failed. If there are any, each commit that
	// has one has a Lacking tip that says which, and no tip has a tree.
	Needed []Part
	// NeedsStaging is set, and nothing else, if there are new trees and no place for them.
	NeedsStaging bool
	// Tips leaves out a commit that the packs do not hold whole.
	Tips map[store.ID]store.Tip
	// Named holds each of the prefixes that is of exactly one of them.
	Named map[string]store.ID
	// Staged is the synced pack of new trees without its extension, or empty.
	Staged string
	// Dropped lists the keys of Files whose blobs the packs no longer have.
	Dropped  []string
	Complete snapshot.Extents
	Plain    map[store.ID]bool
}

// PartsRequest asks for parts of one origin.
type PartsRequest struct {
	Source  config.Source
	Packs   Packs
	Staged  []string
	Staging string
	Parts   []Part
	// Haves holds earlier commits of a submodule. Searched is from an earlier result, if that was for all these parts.
	Haves    []store.ID
	Searched store.ID
	// Patience is how long a server may stay silent.
	Patience time.Duration
}

// Gathered is the result of a PartsRequest.
type Gathered struct {
	// Staged lists synced packs without their extension.
	Staged []string
	// Files holds entries for the store's Ledger.
	Files  map[string]store.ID
	Failed map[Part]Failure
	// Searched stands for a submodule's refs, none of which has the commits that failed.
	Searched store.ID
}

// IsOfHost reports whether the host would answer the same for any other repository.
func (f *Failure) IsOfHost() bool {
	return strings.HasPrefix(f.Cause, causeBadLogin) || strings.HasPrefix(f.Cause, causeSilent)
}

// Compose answers a ComposeRequest.
func (p *Process) Compose(ctx context.Context, request ComposeRequest) (Composed, error) {
	return call[Composed](ctx, p, "Compose", request)
}

// Compose answers a ComposeRequest that has no Staging.
func (p *Pool) Compose(ctx context.Context, request ComposeRequest) (Composed, error) {
	return read[Composed](ctx, p, "Compose", request)
}

// Gather fetches parts. Its error is about the master, and never a server. The worker can take no other call.
func (p *Process) Gather(ctx context.Context, request PartsRequest) (Gathered, error) {
	return call[Gathered](ctx, p, "Gather", request)
}

// Compose is the worker's side of Process.Compose.
func (s *Service) Compose(request ComposeRequest, result *Result[Composed]) error {
	value, err := compose(request, &s.packs)
	return answer(s, result, value, err)
}

// Gather is the worker's side of Process.Gather.
func (s *Service) Gather(request PartsRequest, result *Result[Gathered]) error {
	value, err := gather(request, &s.fetch, &s.packs)
	return answer(s, result, value, err)
}
