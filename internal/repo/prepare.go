package repo

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Unpublished is a commit that is about to be served, and the means to read it.
type Unpublished struct {
	Ref     string
	Tip     store.Tip
	Objects *snapshot.Objects
	// BlobOf is as Repo.BlobOf.
	BlobOf func(commit store.ID, file snapshot.Place) (store.ID, error)
}

// BeforeServing has write called for the new commit of each ref that is in use and that an
// entry may serve. If it fails for want of space, so does the fetch. Any other error is left for the request that meets it.
func (r *Repo) BeforeServing(entry *config.Remote, write func(Unpublished) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.users {
		if r.users[i].entry == entry {
			r.users[i].write = write
		}
	}
}

// preparation writes out the new versions of what has been read, before a fetch is published.
// So a disk that has room for the pack alone fails the update, and not the requests after it.
type preparation struct {
	*Repo
	ctx          context.Context
	source       config.Source
	packs        git.Packs
	dependencies *store.Dependencies
	// objects reads the staged pack too, and written lists what it has extracted.
	objects *snapshot.Objects
	written []store.ID
}

// prepare gives the space back if it fails.
func (r *Repo) prepare(ctx context.Context, source config.Source, c *Change) error {
	before := r.Manifest()
	if before == nil {
		return nil
	}
	p := &preparation{Repo: r, ctx: ctx, source: source, packs: c.Packs, dependencies: cmp.Or(c.Dependencies, r.Store.Dependencies())}
	p.objects = r.Objects.WithExtractor(p.extract)
	for name, old := range before.Tips() {
		tip := c.Refs[name]
		if tip == before.Refs[name] || tip.Commit.IsZero() || tip.Fault != "" || tip.Tree == old.Tree || !p.objects.IsExtracted(old.Tree) {
			continue
		}
		if err := p.replace(name, old, tip); fault.Is(err, fault.CannotWrite) {
			r.Objects.Remove(p.written)
			return fault.Of(err)
		}
	}
	return nil
}

func (p *preparation) extract(kind snapshot.Kind, ids []store.ID) error {
	p.written = append(p.written, ids...)
	_, err := worker.Extract.Read(p.ctx, p.Workers, p.packs, git.ExtractRequest{Kind: kind, IDs: ids})
	return err
}

func (p *preparation) replace(ref string, old, tip store.Tip) error {
	users := slices.DeleteFunc(p.allUsers(), func(u user) bool { return !u.entry.MayServe(ref) || tip.Refusal(u.entry.Policy) != "" })
	if len(users) == 0 {
		return nil
	}
	blobs, err := p.objects.Successors(old.Tree, tip.Tree)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if content, isPointer := p.dependencies.Pointers[blob]; isPointer {
			blobs = append(blobs, content)
		}
	}
	if err := p.objects.ExtractMissing(store.Sorted(slices.Values(blobs))); err != nil {
		return err
	}

	next := Unpublished{Ref: ref, Tip: tip, Objects: p.objects, BlobOf: p.blobsOf(tip.Commit)}
	for _, u := range users {
		if u.write != nil {
			if err := u.write(next); fault.Is(err, fault.CannotWrite) {
				return err
			}
		}
	}
	return nil
}

// blobsOf takes the pointer for a file that is not here, so that the rest has its room.
func (p *preparation) blobsOf(commit store.ID) func(store.ID, snapshot.Place) (store.ID, error) {
	list := sync.OnceValues(func() (compose.LFSFiles, error) {
		return worker.ListLFS.Read(p.ctx, p.Workers, p.packs, compose.Request{Source: p.source, Commits: []store.ID{commit}, Files: p.dependencies.Files})
	})
	return func(_ store.ID, file snapshot.Place) (store.ID, error) {
		found, err := lookUpLFS(p.objects, file, list)
		return cmp.Or(found.Content, file.ID), err
	}
}
