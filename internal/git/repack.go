package git

import (
	"cmp"
	"io"
	"maps"
	"path/filepath"

	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// RepackRequest asks for one pack that holds all of the staged packs, and whatever else Keep needs from the published ones.
type RepackRequest struct {
	Keep Keep
	// WithHistory also keeps the ancestors of the commits.
	WithHistory bool
	// Salvage leaves out what is damaged, and does not fail.
	Salvage bool
	// Staging is an empty directory for the new pack.
	Staging string
}

// Repack returns the synced pack without its extension, or "" if it would be empty.
func (s Objects) Repack(request RepackRequest) (string, error) {
	var joined []*pack.Pack
	for _, path := range s.Packs.Staged {
		opened := s.cache.known[path]
		if opened.damage != nil {
			return "", opened.damage
		}
		joined = append(joined, opened.Pack)
	}
	isLacking := func(id store.ID) bool { return !Objects{packs: joined}.Has(id) }
	needed := newReach(s)
	needed.salvages = request.Salvage
	if request.WithHistory {
		needed.takesParent = isLacking
	}
	if err := needed.walk(request.Keep); err != nil {
		return "", err
	}
	maps.DeleteFunc(needed.found, func(id store.ID, _ pack.Kind) bool { return !isLacking(id) })
	if len(needed.found) == 0 && len(joined) < 2 {
		return cmp.Or(s.Packs.Staged...), nil
	}

	path := filepath.Join(request.Staging, "joined")
	writer, err := pack.Create(s.Packs.Dir, path)
	if err != nil {
		return "", err
	}
	defer writer.Close()
	for _, whole := range joined {
		if err := writer.AddPack(whole); err != nil {
			return "", packError(err)
		}
	}
	for id, kind := range needed.found {
		if err := needed.tolerate(carry(writer, s, id, kind)); err != nil {
			return "", err
		}
	}
	return path, writer.Finish()
}

// carry falls back on the extracted file, which may be the last sound copy anywhere.
func carry(writer *pack.Writer, from Objects, id store.ID, kind pack.Kind) error {
	err := writer.AddObject(id, func(sink pack.Sink) error { return from.copy(id, kind, sink) })
	if err == nil || fault.IsOfMachine(err) {
		return err
	}
	fallback := writer.AddObject(id, func(sink pack.Sink) error {
		return snapshot.CopyExtracted(from.Packs.Dir, snapshot.Kind(kind.String()), id, func(size int64) (io.Writer, error) { return sink(kind, size) })
	})
	if fallback == nil || fault.IsOfMachine(fallback) {
		return fallback
	}
	return err
}
