package mirror

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Unpublished is a commit that is about to be served, and the means to read it.
type Unpublished struct {
	Tip     store.Tip
	Objects *snapshot.Objects
	// BlobOf is as Repo.BlobOf.
	BlobOf func(commit store.ID, file snapshot.Place) (store.ID, error)
}

// BeforeServing has write called for the new commit of each ref that is in use and that an acquired
// entry may serve. If it fails for want of space, so does the fetch. Any other error is left for the request that meets it.
func (r *Repo) BeforeServing(entry *config.Remote, write func(Unpublished) error) {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	r.writers[entry] = write
}

// preparation writes out the new versions of what has been read, before a fetch is published.
// So a disk that has room for the pack alone fails the update, and not the requests after it.
type preparation struct {
	*Mirror
	packs  worker.Packs
	staged []string
	ledger store.Ledger
	// objects reads the staged pack too, and written lists what it has extracted.
	objects *snapshot.Objects
	written []store.ID
}

// prepare gives the space back if it fails.
func (c *composition) prepare(fetched store.Fetched) error {
	m, before := c.mirror, c.mirror.Manifest()
	if before == nil {
		return nil
	}
	p := &preparation{Mirror: m, packs: worker.Packs{Dir: m.store.Dir, Names: fetched.Keep}, ledger: c.ledger}
	if p.ledger.Files == nil {
		p.ledger = m.ledger()
	}
	if fetched.Staged != "" {
		p.staged = []string{fetched.Staged}
	}
	p.objects = m.Objects.WithExtractor(p.extract)
	for name, old := range before.Tips() {
		tip := fetched.Refs[name]
		if tip == before.Refs[name] || tip.Commit.IsZero() || tip.Flaw != "" || tip.Tree == old.Tree || !p.objects.IsExtracted(old.Tree) {
			continue
		}
		if err := p.replace(name, old, tip); worker.IsCacheFull(err) {
			m.Objects.Remove(p.written)
			return worker.AsFailure(err)
		}
	}
	return nil
}

func (p *preparation) extract(kind snapshot.Kind, ids []store.ID) error {
	p.written = append(p.written, ids...)
	return p.registry.readers.Extract(p.ctx, worker.ExtractRequest{Packs: p.packs, Staged: p.staged, Kind: kind, IDs: ids})
}

func (p *preparation) replace(ref string, old, tip store.Tip) error {
	entries := slices.DeleteFunc(p.entries(), func(entry *config.Remote) bool { return !entry.MayServe(ref) || tip.Refusal(entry.Policy) != "" })
	if len(entries) == 0 {
		return nil
	}
	blobs, err := p.objects.Successors(old.Tree, tip.Tree)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if content, isPointer := p.ledger.Pointers[blob]; isPointer {
			blobs = append(blobs, content)
		}
	}
	if err := p.objects.ExtractMissing(sortedIDs(slices.Values(blobs))); err != nil {
		return err
	}

	p.registry.mu.Lock()
	writers := maps.Clone(p.writers)
	p.registry.mu.Unlock()
	next := Unpublished{Tip: tip, Objects: p.objects, BlobOf: p.blobsOf(tip.Commit)}
	for _, entry := range entries {
		if write := writers[entry]; write != nil {
			if err := write(next); worker.IsCacheFull(err) {
				return err
			}
		}
	}
	return nil
}

// blobsOf takes the pointer for a file that is not here, so that the rest has its room.
func (p *preparation) blobsOf(commit store.ID) func(store.ID, snapshot.Place) (store.ID, error) {
	list := sync.OnceValues(func() (worker.LFSFiles, error) {
		return p.registry.readers.ListLFS(p.ctx, worker.ComposeRequest{
			Source: p.source, Packs: p.packs, Staged: p.staged, Commits: []store.ID{commit}, Files: p.ledger.Files,
		})
	})
	return func(_ store.ID, file snapshot.Place) (store.ID, error) {
		found, err := lookUpLFS(p.objects, file, list)
		return cmp.Or(found.Content, file.ID), err
	}
}
