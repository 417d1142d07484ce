// Package warm does, after a push, what the first run would otherwise wait for: it extracts and hashes the
// new versions of what minions have lately read. It is only a speed-up, and leaves any error to that run.
package warm

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/serve"
	"gitsnap/internal/store"
)

const maxFiles, maxLists, maxSize = 4096, 4, 1 << 20

// Warmer works for one config.
type Warmer struct {
	server *serve.Server
	// files holds the blob that was last read at each place.
	files  *lru.Cache[place, string]
	lists  *lru.Cache[string, struct{}]
	warmed *revision.Revision
}

type place struct{ env, path string }

// New returns a Warmer that has noted nothing.
func New(server *serve.Server) *Warmer {
	files, _ := lru.New[place, string](maxFiles) // New fails only for a size below one
	lists, _ := lru.New[string, struct{}](maxLists)
	return &Warmer{server: server, files: files, lists: lists}
}

// NoteFile takes one that was found.
func (w *Warmer) NoteFile(args bridge.Find, file bridge.File) {
	if file.Size <= maxSize {
		w.files.Add(place{args.Env, args.Path}, file.Blob)
	}
}

// NoteList takes an environment that was listed.
func (w *Warmer) NoteList(name string) {
	if env, err := w.server.Revisions.Newest().Fileserver.Catalog(name); err == nil && len(env.Env) > 0 {
		w.lists.Add(name, struct{}{})
	}
}

// Warm is for one goroutine.
func (w *Warmer) Warm() {
	if w.files.Len()+w.lists.Len() == 0 || w.server.Revisions.Newest() == w.warmed {
		return
	}
	w.warmed = w.server.Revisions.Newest()
	options := w.server.Config.Fileserver
	for key, blobs := range w.changed() {
		objects, err := w.server.FileObjects(key)
		if err != nil || objects.ExtractMissing(blobs) != nil {
			continue
		}
		for _, blob := range blobs {
			_, _ = objects.Digest(blob, options.HashType, options.NewHash)
		}
	}
	for _, name := range w.lists.Keys() {
		_, _ = w.server.List(bridge.List{Env: name})
	}
}

// changed returns blobs by the key of their store.
func (w *Warmer) changed() map[string][]store.ID {
	changed := map[string][]store.ID{}
	for _, at := range w.files.Keys() {
		env, err := w.warmed.Fileserver.Catalog(at.env)
		if err != nil {
			continue
		}
		hit, _ := env.Find(at.path)
		if read, _ := w.files.Peek(at); hit != nil && read != hit.Blob.String() {
			changed[hit.Layer.Store()] = append(changed[hit.Layer.Store()], hit.Blob)
		}
	}
	return changed
}
