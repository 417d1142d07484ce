package repo

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// lfsLists knows the LFS files of the commits that were lately asked about.
type lfsLists struct {
	// cache is small, since each fetch that changes something outdates it.
	cache   *lru.Cache[lfsQuery, compose.LFSFiles]
	flights singleflight.Group
	// publishing is held from the publication of a fetch until the store's Dependencies have its files.
	publishing sync.RWMutex
	failed     atomic.Pointer[map[compose.Dependency]fault.Error]
}

// SetFailed lets readers say why an LFS file is not here.
func (r *Repo) SetFailed(failed map[compose.Dependency]fault.Error) { r.lfs.failed.Store(&failed) }

// lfsQuery has all that a commit's list of LFS files depends on.
type lfsQuery struct {
	commit       store.ID
	manifest     *store.Manifest
	dependencies *store.Dependencies
}

// BlobOf returns what an entry serves for a file of a commit: the file's own blob, or the content that
// it is an LFS pointer to. It never uses the network, so it fails if that content is not here.
func (r *Repo) BlobOf(entry *config.Remote, commit store.ID, file snapshot.Place) (store.ID, error) {
	found, err := r.LFSFile(entry.Source, commit, file)
	switch {
	case err != nil:
		return store.ID{}, err
	case found.Content.IsZero() && entry.Source.Guest:
		return store.ID{}, fmt.Errorf("%.200q is in Git LFS, which is not fetched for a repository that a minion chose. "+
			"Put the entry in the master's ext_pillar, or add it to gitsnap_on_demand_trust and give no login", file.Path())
	case found.Content.IsZero():
		return store.ID{}, errors.New(found.Explain(file.Path(), *r.lfs.failed.Load()))
	case slices.Contains(r.Manifest().Unvalidated(entry.Policy), found.Pointer):
		return store.ID{}, fmt.Errorf("its LFS file %.200q arrived after the commit was checked, and has not passed validate since. "+
			"Run salt-run gitsnap.update. If the commit is no tip of a ref, first tag it", file.Path())
	}
	return found.Content, nil
}

// LFSFile gives a file that is no tracked pointer its own blob as Content.
func (r *Repo) LFSFile(source config.Source, commit store.ID, file snapshot.Place) (compose.LFSFile, error) {
	return lookUpLFS(r.Objects, file, func() (compose.LFSFiles, error) { return r.ListLFS(source, commit) })
}

// lookUpLFS mostly does without the commit's list.
func lookUpLFS(objects *snapshot.Objects, file snapshot.Place, list func() (compose.LFSFiles, error)) (compose.LFSFile, error) {
	plain := compose.LFSFile{Content: file.ID}
	mayBe, err := objects.MayBeLFS(file)
	if !mayBe {
		return plain, err
	}
	files, err := list()
	if found, isTracked := files.ByPath[file.Path()]; isTracked {
		return found, nil
	}
	if files.Fault != "" {
		return compose.LFSFile{Fault: files.Fault}, nil
	}
	return plain, err
}

func (r *Repo) lfsQuery(commit store.ID) lfsQuery {
	r.lfs.publishing.RLock()
	defer r.lfs.publishing.RUnlock()
	return lfsQuery{commit, r.Manifest(), r.Store.Dependencies()}
}

// Dependencies returns the store's, which are then no older than any manifest that the caller has seen.
func (r *Repo) Dependencies() *store.Dependencies { return r.lfsQuery(store.ID{}).dependencies }

// ListLFS returns the LFS files of a commit.
func (r *Repo) ListLFS(source config.Source, commit store.ID) (compose.LFSFiles, error) {
	query := r.lfsQuery(commit)
	if files, cached := r.lfs.cache.Get(query); cached {
		return files, nil
	}
	// A whole fleet may ask for one file at once.
	files, err, _ := r.lfs.flights.Do(fmt.Sprintf("%s %p %p", commit, query.manifest, query.dependencies), func() (any, error) {
		var files compose.LFSFiles
		err := r.WithSoundPacks(func(packs git.Packs) (err error) {
			query = r.lfsQuery(commit) // a repair brings other packs, and Dependencies to match
			packs.Names = query.manifest.PackNames()
			files, err = worker.ListLFS.Read(r.Ctx, r.Workers, packs, compose.Request{
				Source: source, Commits: []store.ID{commit}, Files: query.dependencies.Files,
			})
			return err
		})
		if err == nil {
			r.lfs.cache.Add(query, files)
		}
		return files, err
	})
	return files.(compose.LFSFiles), err
}
