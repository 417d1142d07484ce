package daemon

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/mirror"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

const (
	maxWarmedFiles, maxWarmedLists = 4096, 4
	maxWarmedSize                  = 1 << 20
)

// recent is what minions have lately read, and so are likely to read after the next push.
type recent struct {
	files *lru.Cache[place, store.ID]
	lists *lru.Cache[string, struct{}]
	// warmed is the generation that was last prepared.
	warmed *generation
}

type place struct{ env, path string }

func newRecent() recent {
	files, _ := lru.New[place, store.ID](maxWarmedFiles) // New fails only for a size below one
	lists, _ := lru.New[string, struct{}](maxWarmedLists)
	return recent{files: files, lists: lists}
}

func (d *daemon) warmAfterFetches() {
	for {
		select {
		case <-d.ctx.Done():
			return
		case <-d.fetched:
		}
		for _, s := range d.sessions.list() {
			if s.recent.files.Len()+s.recent.lists.Len() > 0 {
				s.warm()
			}
		}
	}
}

// exportBeforeServing has each fetch write the pillar directories of its commits, so that it fails if there is no room for them.
func (s *session) exportBeforeServing() {
	for _, block := range s.config.Pillar {
		for _, remote := range block.Remotes {
			m := s.mirrors[&remote.Remote]
			m.BeforeServing(&remote.Remote, func(next mirror.Unpublished) error {
				repo := &view.Repo{Key: m.Key, Objects: next.Objects}
				if remote.Source.ResolvesLFS() {
					repo.BlobOf = next.BlobOf
				}
				layer := view.PillarRemote{PillarRemote: remote, Repo: repo}.Entry().At("", next.Tip)
				content, err := layer.Content(func(string) {}) // the request gives the warnings
				if err == nil {
					_, err = next.Objects.Export(next.Tip.Tree, content.Files)
				}
				return err
			})
		}
	}
}

// warm does ahead of time what the first run after a push would wait for. That run reports any error.
func (s *session) warm() {
	g, files, config := s.current(), s.recent.files, s.config.Fileserver
	if g == s.recent.warmed {
		return
	}
	s.recent.warmed = g
	changed := map[*snapshot.Objects][]store.ID{}
	for _, at := range files.Keys() {
		env, err := g.fileserver.Catalog(at.env)
		if err != nil {
			continue
		}
		if hit, _ := env.Find(at.path); hit != nil {
			if read, _ := files.Peek(at); read != hit.Blob {
				objects := s.fileStores[hit.Layer.Store()]
				changed[objects] = append(changed[objects], hit.Blob)
			}
		}
	}
	for objects, blobs := range changed {
		if objects.ExtractMissing(blobs) != nil {
			continue
		}
		for _, blob := range blobs {
			_, _ = objects.Digest(blob, config.HashType, config.NewHash)
		}
	}
	for _, name := range s.recent.lists.Keys() {
		if env, err := g.fileserver.Catalog(name); err == nil {
			_, _ = s.listing(env)
		}
	}
}
