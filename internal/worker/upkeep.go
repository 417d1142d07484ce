package worker

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

// Roots names what must stay readable.
type Roots struct {
	// Commits may hold annotated tags too, and Prefixes are those of commit ids.
	Commits, Trees, Blobs []store.ID
	Prefixes              []string
	// Submodules holds commits whose history is never needed.
	Submodules []store.ID
	// Pointers is that of the store's Ledger.
	Pointers map[store.ID]store.ID
}

// RepackRequest asks for one pack that holds all of Join, and whatever else Keep needs from Packs.
type RepackRequest struct {
	// Join lists published or staged packs, without their extension.
	Join  []string
	Packs Packs
	Keep  Roots
	// WithHistory also keeps the ancestors of the commits.
	WithHistory bool
	// Salvage leaves out what is damaged, and does not fail.
	Salvage bool
	Staging string
}

// UnusedRequest asks which of Among nothing in Keep needs.
type UnusedRequest struct {
	Packs Packs
	Keep  Roots
	Among []store.ID
}

// Unused is the result of an UnusedRequest.
type Unused struct {
	IDs []store.ID
	// Walked counts the objects that are needed, which is what finding out has cost.
	Walked int
}

// VerifyRequest asks for a check of every object in the packs, and of all under Trees being there.
type VerifyRequest struct {
	Packs Packs
	Trees []store.ID
}

// Verdict is the result of a VerifyRequest.
type Verdict struct {
	Objects int
	// Damaged describes packs. Incomplete is a part of the request's Trees.
	Damaged    []string
	Incomplete []store.ID
}

// Repack returns the synced pack without its extension, or "" if it would be empty.
func (p *Process) Repack(ctx context.Context, request RepackRequest) (string, error) {
	return call[string](ctx, p, "Repack", request)
}

// Unused answers an UnusedRequest.
func (p *Process) Unused(ctx context.Context, request UnusedRequest) (Unused, error) {
	return call[Unused](ctx, p, "Unused", request)
}

// Verify answers a VerifyRequest.
func (p *Process) Verify(ctx context.Context, request VerifyRequest) (Verdict, error) {
	return call[Verdict](ctx, p, "Verify", request)
}

// Repack is the worker's side of Process.Repack.
func (s *Service) Repack(request RepackRequest, result *Result[string]) error {
	value, err := repack(request, &s.packs)
	return answer(s, result, value, err)
}

// Unused is the worker's side of Process.Unused.
func (s *Service) Unused(request UnusedRequest, result *Result[Unused]) error {
	value, err := unused(request, &s.packs)
	return answer(s, result, value, err)
}

// Verify is the worker's side of Process.Verify.
func (s *Service) Verify(request VerifyRequest, result *Result[Verdict]) error {
	value, err := verify(request, &s.packs)
	return answer(s, result, value, err)
}

func repack(request RepackRequest, cache *packCache) (string, error) {
	joined, err := cache.open(Packs{Dir: request.Packs.Dir}, request.Join...)
	if err != nil || joined.damage != nil {
		return "", errors.Join(err, joined.damage)
	}
	all, err := cache.open(request.Packs, request.Join...)
	if err != nil {
		return "", err
	}
	isLacking := func(id store.ID) bool {
		return !slices.ContainsFunc(joined.packs, func(p *pack.Pack) bool { return p.Has(id) })
	}
	needed := newReach(all)
	if needed.salvages = request.Salvage; request.WithHistory {
		needed.takesParent = isLacking
	}
	if err := needed.walk(request.Keep); err != nil {
		return "", err
	}
	var lacking []store.ID
	for id := range needed.found {
		if isLacking(id) && id != emptyTree {
			lacking = append(lacking, id)
		}
	}
	if len(lacking) == 0 && len(request.Join) < 2 {
		return append(request.Join, "")[0], nil
	}

	path := filepath.Join(request.Staging, "joined")
	writer, err := pack.Create(all.dir, path)
	if err != nil {
		return "", err
	}
	defer writer.Close()
	for _, whole := range joined.packs {
		if err := writer.AddPack(whole); err != nil {
			return "", packError(err)
		}
	}
	for _, id := range lacking {
		if err := needed.tolerate(carry(writer, all, id, needed.found[id])); err != nil {
			return "", err
		}
	}
	return path, writer.Finish()
}

// carry falls back on the extracted file, which may be the last sound copy anywhere.
func carry(writer *pack.Writer, from objectSet, id store.ID, kind pack.Kind) error {
	err := writer.AddObject(id, func(sink pack.Sink) error { return from.copy(id, kind, sink) })
	if err == nil || isSystemError(err) {
		return err
	}
	fallback := writer.AddObject(id, func(sink pack.Sink) error {
		return snapshot.CopyExtracted(from.dir, snapshot.Kind(kind.String()), id, func(size int64) (io.Writer, error) { return sink(kind, size) })
	})
	if fallback == nil || isSystemError(fallback) {
		return fallback
	}
	return err
}

func unused(request UnusedRequest, cache *packCache) (Unused, error) {
	objects, err := cache.open(request.Packs)
	if err != nil || objects.damage != nil {
		return Unused{}, errors.Join(err, objects.damage)
	}
	needed := newReach(objects)
	if err := needed.walk(request.Keep); err != nil {
		return Unused{}, err
	}
	ids := slices.DeleteFunc(request.Among, func(id store.ID) bool {
		_, isNeeded := needed.found[id]
		return isNeeded
	})
	return Unused{ids, len(needed.found)}, nil
}

func verify(request VerifyRequest, cache *packCache) (Verdict, error) {
	var verdict Verdict
	for _, name := range request.Packs.Names {
		count, err := cache.verify(request.Packs.Dir, request.Packs.Dir.Pack(name))
		if isSystemError(err) {
			return verdict, err
		}
		if verdict.Objects += count; err != nil {
			verdict.Damaged = append(verdict.Damaged, err.Error())
		}
	}
	if len(verdict.Damaged) > 0 {
		return verdict, nil
	}
	objects, err := cache.open(request.Packs)
	if err != nil {
		return verdict, err
	}
	present := newReach(objects)
	err = present.walk(Roots{Trees: request.Trees})
	verdict.Incomplete = slices.DeleteFunc(request.Trees, func(id store.ID) bool { return !present.incomplete[id] })
	return verdict, err
}
