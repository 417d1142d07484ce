package mirror

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// composition puts commits together with their submodules and LFS files, and fetches those that it needs. It works in the Repo's turn.
type composition struct {
	mirror *Mirror
	// isAsked is set if someone waits for it, who may have just pushed a part. Then no failure's pause counts.
	isAsked, isOffline bool
	// pinner is the entry whose pin it works for, or nil. fetched holds the refs that are yet to be published.
	pinner  *config.Remote
	fetched map[string]store.Tip

	base     worker.Packs
	staged   []string
	staging  staging
	complete snapshot.Extents

	surveyed snapshot.Extents
	ledger   store.Ledger
	// Each part is tried once. isComposed holds the commits that have had that chance.
	tried      map[worker.Part]bool
	failed     map[worker.Part]worker.Failure
	isComposed map[store.ID]bool

	// lfsCommits and lfsNamed are further commits for which publish calls fetchLFS. searched is
	// what that has found, or nil, and isSearched holds the commits that have had their chance.
	lfsCommits []store.ID
	lfsNamed   []string
	searched   map[store.ID]store.Searched
	isSearched map[store.ID]bool
}

func (m *Mirror) newComposition() *composition {
	return &composition{
		mirror: m, staging: staging{store: m.store.Dir},
		tried: map[worker.Part]bool{}, failed: map[worker.Part]worker.Failure{}, isComposed: map[store.ID]bool{},
		isSearched: map[store.ID]bool{},
	}
}

// begin sets the packs to build on, and forgets what an earlier try has not published.
func (c *composition) begin(base worker.Packs, staged []string, complete snapshot.Extents) {
	c.base, c.staged, c.complete, c.ledger, c.searched = base, staged, complete, store.Ledger{}, nil
}

// openLedger gives the composition a copy to change.
func (c *composition) openLedger() {
	if c.ledger.Files != nil {
		return
	}
	c.ledger = c.mirror.ledger()
	c.ledger.Files, c.ledger.Submodules = maps.Clone(c.ledger.Files), maps.Clone(c.ledger.Submodules)
	c.ledger.Pointers, c.ledger.Named = maps.Clone(c.ledger.Pointers), c.mirror.namedTips()
}

// dropFiles takes the keys of LFS files that the packs no longer have.
func (c *composition) dropFiles(keys []string) {
	isDropped := map[store.ID]bool{}
	for _, key := range keys {
		isDropped[c.ledger.Files[key]] = true
		delete(c.ledger.Files, key)
	}
	maps.DeleteFunc(c.ledger.Pointers, func(_, content store.ID) bool { return isDropped[content] })
}

// run returns tips by their commits, less those that the packs do not hold. named holds prefixes of ids.
// It adds to staged, and changes nothing else until that is published by publishFetched.
func (c *composition) run(commits []store.ID, named []string) (map[store.ID]store.Tip, error) {
	m := c.mirror
	if len(commits)+len(named) == 0 {
		return nil, nil
	}
	c.openLedger()
	ctx, cancel := withTimeout(m.ctx, m.source.Timeout, "it did not arrive")
	defer cancel()
	gathering := c.newGathering(m.source)
	for {
		composed, err := c.compose(commits, named)
		if err != nil {
			return nil, err
		}
		if len(composed.Needed) == 0 {
			c.take(composed)
		}
		if len(composed.Needed) == 0 || c.isOffline {
			return composed.Tips, nil
		}
		if err := gathering.fetch(ctx, composed.Needed); err != nil {
			return nil, err
		}
	}
}

// afterParts gives what needs no network a time limit of its own, since a part's server may have used up the fetch's.
func (m *Mirror) afterParts() (context.Context, context.CancelFunc) {
	return withTimeout(m.ctx, max(m.source.Timeout, time.Minute), "putting the commits together did not finish")
}

func (c *composition) compose(commits []store.ID, named []string) (composed worker.Composed, err error) {
	m := c.mirror
	dir, err := c.staging.add()
	if err != nil {
		return composed, err
	}
	ctx, cancel := m.afterParts()
	defer cancel()
	err = m.registry.fetchers.With(ctx, m.source, func(process *worker.Process) (err error) {
		composed, err = process.Compose(ctx, worker.ComposeRequest{
			Source: m.source, Packs: c.base, Staged: c.staged, Staging: dir, Commits: commits, Prefixes: named,
			Files: c.ledger.Files, Failed: c.failed, Complete: c.complete, Plain: m.parts.plain, Vouching: c.vouching(c.entries()),
		})
		return err
	})
	m.parts.plain = addPlain(m.parts.plain, composed.Plain)
	return composed, err
}

func (c *composition) take(composed worker.Composed) {
	if c.surveyed = composed.Complete; composed.Staged != "" {
		c.staged = append(c.staged, composed.Staged)
	}
	c.dropFiles(composed.Dropped)
	for commit := range composed.Tips {
		c.isComposed[commit] = true
	}
	for prefix, commit := range composed.Named {
		// What was whole is kept, though a repair may not have reached its servers.
		if tip, known := composed.Tips[commit], c.ledger.Named[prefix]; !tip.Lacking || known.Commit != commit || known.Lacking {
			c.ledger.Named[prefix] = tip
		}
	}
}

// publishFetched publishes what has been staged, and then the ledger that tells of it.
func (c *composition) publishFetched(fetched store.Fetched) error {
	m := c.mirror
	m.preparing.Lock()
	defer m.preparing.Unlock()
	if err := c.prepare(fetched); err != nil {
		return err
	}
	held := m.heldRefs() // this calls into the daemon, whose readers wait for the next lock
	m.parts.publishing.Lock()
	defer m.parts.publishing.Unlock()
	if err := m.store.Publish(fetched); err != nil {
		return cacheFailure(err)
	}
	c.noteSearched(held)
	c.keepLedger()
	return nil
}

func (c *composition) keepLedger() {
	m := c.mirror
	if c.ledger.Files == nil || reflect.DeepEqual(c.ledger, m.ledger()) {
		return
	}
	m.parts.mu.Lock()
	m.parts.ledger = new(c.ledger)
	m.parts.mu.Unlock()
	if !m.registry.OwnsCache() {
		return
	}
	if err := m.store.Dir.WriteLedger(c.ledger); err != nil {
		m.warn(fmt.Sprintf("%s; after a restart, its LFS files may be downloaded again", worker.AsFailure(cacheFailure(err)).Cause))
	}
}

// publish is run for commits that the published packs hold. It also serves each ref that has waited for one of them.
func (c *composition) publish(commits []store.ID, named []string) (map[store.ID]store.Tip, error) {
	m := c.mirror
	defer c.staging.clear()
	manifest := m.Manifest()
	c.begin(m.packsOf(manifest), nil, m.surveyed.of(manifest))
	tips, err := c.run(commits, named)
	if err != nil {
		return nil, err
	}
	fetched := store.Fetched{
		URL: manifest.URL, Head: manifest.Head, Refs: maps.Clone(manifest.Refs), Keep: slices.Clone(manifest.Packs), Shallow: manifest.Shallow,
	}
	for name, waiting := range manifest.Refs {
		if tip, isComposed := tips[waiting.Commit]; waiting.Lacking && isComposed && (!c.isOffline || tip.Flaw == "") {
			tip.Object = waiting.Object
			fetched.Refs[name] = tip
		}
	}
	if !c.isOffline {
		isUnchanged := func(commit store.ID) bool { return tips[commit].Commit.IsZero() }
		completed := servedCommits(lfsEntries(c.entries()), maps.All(fetched.Refs), isUnchanged)
		if err := c.fetchLFS(append(completed, c.lfsCommits...), c.lfsNamed); err != nil {
			return nil, err
		}
	}
	ctx, cancel := m.afterParts()
	defer cancel()
	if fetched.Staged, err = m.repack(ctx, worker.RepackRequest{Join: c.staged, Packs: worker.Packs{Dir: m.store.Dir}}, &c.staging); err != nil {
		return nil, err
	}
	if err := c.publishFetched(fetched); err != nil {
		return nil, err
	}
	if err := m.joinPacks(); err != nil && m.ctx.Err() == nil {
		m.compactionFailed(err)
	}
	return tips, nil
}
