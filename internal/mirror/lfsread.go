package mirror

import (
	"errors"
	"fmt"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// lfsQuery has all that a commit's list of LFS files depends on.
type lfsQuery struct {
	commit   store.ID
	manifest *store.Manifest
	ledger   *store.Ledger
}

// BlobOf returns what an entry serves for a file of a commit: the file's own blob, or the content that
// it is an LFS pointer to. It never uses the network, so it fails if that content is not here.
func (r *Repo) BlobOf(entry *config.Remote, commit store.ID, file snapshot.Place) (store.ID, error) {
	found, err := r.lfsFile(entry.Source, commit, file)
	switch {
	case err != nil:
		return store.ID{}, err
	case found.Content.IsZero() && entry.Source.Guest:
		return store.ID{}, fmt.Errorf("%.200q is in Git LFS, which is not fetched for a repository that a minion chose. "+
			"Put the entry in the master's ext_pillar, or add it to gitsnap_on_demand_trust and give no login", file.Path())
	case found.Content.IsZero():
		r.parts.mu.Lock()
		defer r.parts.mu.Unlock()
		return store.ID{}, errors.New(found.Problem(file.Path(), r.parts.failed))
	case slices.Contains(r.Manifest().Unvalidated(entry.Policy), found.Pointer):
		return store.ID{}, fmt.Errorf("its LFS file %.200q arrived after the commit was checked, and has not passed validate since. "+
			"Run salt-run gitsnap.update. If the commit is no tip of a ref, first tag it", file.Path())
	}
	return found.Content, nil
}

func (r *Repo) lfsFile(source config.Source, commit store.ID, file snapshot.Place) (worker.LFSFile, error) {
	return lookUpLFS(r.Objects, file, func() (worker.LFSFiles, error) { return r.listLFS(source, commit) })
}

// lookUpLFS gives a file that is no tracked pointer its own blob as Content, and mostly does so without the commit's list.
func lookUpLFS(objects *snapshot.Objects, file snapshot.Place, list func() (worker.LFSFiles, error)) (worker.LFSFile, error) {
	plain := worker.LFSFile{Content: file.ID}
	mayBe, err := objects.MayBeLFS(file)
	if !mayBe {
		return plain, err
	}
	files, err := list()
	if found, isTracked := files.ByPath[file.Path()]; isTracked {
		return found, nil
	}
	if files.Flaw != "" {
		return worker.LFSFile{Flaw: files.Flaw}, nil
	}
	return plain, err
}

func (r *Repo) lfsQuery(commit store.ID) lfsQuery {
	r.parts.publishing.RLock()
	defer r.parts.publishing.RUnlock()
	return lfsQuery{commit, r.Manifest(), r.sharedLedger()}
}

func (r *Repo) listLFS(source config.Source, commit store.ID) (worker.LFSFiles, error) {
	query := r.lfsQuery(commit)
	if files, cached := r.lfsLists.Get(query); cached {
		return files, nil
	}
	// A whole fleet may ask for one file at once.
	files, err, _ := r.lfsFlights.Do(fmt.Sprintf("%s %p %p", commit, query.manifest, query.ledger), func() (any, error) {
		var files worker.LFSFiles
		err := r.readOrRepair(func(worker.Packs) (err error) {
			query = r.lfsQuery(commit) // a repair brings other packs, and a ledger to match
			files, err = r.registry.readers.ListLFS(r.registry.ctx, worker.ComposeRequest{
				Source: source, Packs: r.packsOf(query.manifest), Commits: []store.ID{commit}, Files: query.ledger.Files,
			})
			return err
		})
		if err == nil {
			r.lfsLists.Add(query, files)
		}
		return files, err
	})
	return files.(worker.LFSFiles), err
}
