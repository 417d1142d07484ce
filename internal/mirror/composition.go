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
}

func (m *Mirror) newComposition() *composition {
	return &composition{
		mirror: m, staging: staging{store: m.store.Dir},
		tried: map[worker.Part]bool{}, failed: map[worker.Part]worker.Failure{}, isComposed: map[store.ID]bool{},
	}
}

// run returns tips by their commits, less those that the packs do not hold. named holds prefixes of ids.
// It adds to staged, and changes nothing else until that is published and keepLedger is called.
func (c *composition) run(commits []store.ID, named []string) (map[store.ID]store.Tip, error) {
	m := c.mirror
	if len(commits)+len(named) == 0 {
		return nil, nil
	}
	ledger := m.ledger()
	c.ledger = store.Ledger{Files: maps.Clone(ledger.Files), Submodules: maps.Clone(ledger.Submodules), Named: m.namedTips()}
	maps.DeleteFunc(m.setbacks, func(_ worker.Part, s setback) bool { return time.Since(s.retryAt) > forgetSetback })
	for part, setback := range m.setbacks {
		if !c.isAsked && !c.isOffline && time.Now().Before(setback.retryAt) {
			c.failed[part] = setback.failure
		}
	}
	ctx, cancel := withTimeout(m.ctx, m.source.Timeout, "it did not arrive")
	defer cancel()
	gathering := &gathering{composition: c, retries: map[failing]time.Time{}}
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
	if len(composed.Plain) > 0 {
		if m.parts.plain == nil || len(m.parts.plain)+len(composed.Plain) > maxSurveyed {
			m.parts.plain = map[store.ID]bool{}
		}
		if len(composed.Plain) <= maxSurveyed {
			maps.Copy(m.parts.plain, composed.Plain)
		}
	}
	return composed, err
}

func (c *composition) take(composed worker.Composed) {
	if c.surveyed = composed.Complete; composed.Staged != "" {
		c.staged = append(c.staged, composed.Staged)
	}
	for _, key := range composed.Dropped {
		delete(c.ledger.Files, key)
	}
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

// keepLedger follows the publication of what run has staged.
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
	c.base, c.staged, c.complete = m.packsOf(manifest), nil, m.surveyed.of(manifest)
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
	ctx, cancel := m.afterParts()
	defer cancel()
	if fetched.Staged, err = m.repack(ctx, worker.RepackRequest{Join: c.staged, Packs: worker.Packs{Dir: m.store.Dir}}, &c.staging); err != nil {
		return nil, err
	}
	if err := m.store.Publish(fetched); err != nil {
		return nil, cacheFailure(err)
	}
	c.keepLedger()
	if err := m.joinPacks(); err != nil && m.ctx.Err() == nil {
		m.compactionFailed(err)
	}
	return tips, nil
}
