package mirror

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Without lfs: true, a tip keeps its pointers and the content lies beside it in the packs. So one store serves
// entries with lfs: false too, and a file that arrives late reaches every pin, lock and run that holds its commit.

// lfsEntries returns those of some entries whose LFS files are downloaded in that way.
func lfsEntries(entries []*config.Remote) []*config.Remote {
	return slices.DeleteFunc(entries, func(entry *config.Remote) bool { return entry.Source.ForLFS == nil })
}

// servedCommits returns the commits of the refs that one of the entries may serve, less those that are settled.
func servedCommits(entries []*config.Remote, refs iter.Seq2[string, store.Tip], isSettled func(commit store.ID) bool) []store.ID {
	commits := map[store.ID]bool{}
	for name, tip := range refs {
		if !tip.Commit.IsZero() && tip.Flaw == "" && !isSettled(tip.Commit) && anyServes(entries, name) {
			commits[tip.Commit] = true
		}
	}
	return sortedIDs(maps.Keys(commits))
}

// hasUnsearchedCommits is true after an upgrade, or an edit of the config, has made more LFS files count.
func (m *Mirror) hasUnsearchedCommits(entry *config.Remote) bool {
	if entry.Source.ForLFS == nil {
		return false
	}
	refs := m.heldRefs()
	searched := m.lfsQuery(store.ID{}).ledger.Searched // it is then no older than the refs
	return len(servedCommits([]*config.Remote{entry}, refs, func(commit store.ID) bool {
		_, isSearched := searched[commit]
		return isSearched
	})) > 0
}

// searchedIn returns what the ledger knows of commits, unless the packs have been replaced since and may have lost files.
func (r *Repo) searchedIn(packs []string) map[store.ID]store.Searched {
	if ledger := r.ledger(); len(packs) > 0 && packs[0] == ledger.FirstPack {
		return ledger.Searched
	}
	return nil
}

// dueLFS returns the held commits, and the prefixes of named ones, that may lack a file and have not had their chance in this fetch.
func (c *composition) dueLFS() (commits []store.ID, named []string) {
	m, entries := c.mirror, lfsEntries(c.entries())
	manifest := m.Manifest()
	known := m.searchedIn(manifest.Packs)
	isSettled := func(commit store.ID) bool {
		searched, isKnown := known[commit]
		return isKnown && (!searched.Lacking || c.isSearched[commit])
	}
	for _, entry := range entries {
		named = append(named, commitPrefixes(entry.NamedRefs)...)
	}
	named = slices.DeleteFunc(named, func(name string) bool {
		return !manifest.Refs[config.BranchPrefix+name].Object.IsZero() || !manifest.Refs[config.TagPrefix+name].Object.IsZero()
	})
	for commit := range known {
		if len(named) > 0 && isSettled(commit) {
			named = slices.DeleteFunc(named, func(prefix string) bool { return strings.HasPrefix(commit.String(), prefix) })
		}
	}
	return servedCommits(entries, m.heldRefs(), isSettled), named
}

// fetchDownloadedLFS gets the files of the tips that a download has brought, so that no request comes before them.
// After a download afresh, it does so for every commit that is held.
func (c *composition) fetchDownloadedLFS(d *download, scope scope) error {
	m, entries := c.mirror, lfsEntries(c.entries())
	if len(entries) == 0 || len(d.received) == 0 {
		return nil
	}
	isNew, plain := map[store.ID]bool{}, map[store.ID]bool{}
	for _, object := range d.received {
		commit := d.tips[object].Commit
		if m.source.Submodules || d.withLFS[commit] {
			isNew[commit] = true
		} else {
			plain[commit] = true
		}
	}
	c.fetched = d.refs()
	commits := servedCommits(entries, maps.All(c.fetched), func(commit store.ID) bool { return !isNew[commit] })
	if scope == afresh {
		commits = append(commits, servedCommits(entries, m.heldRefs(), func(commit store.ID) bool { return isNew[commit] || plain[commit] })...)
	}
	if m.Manifest() == nil {
		commits = nil // nothing else could be served meanwhile, so retryLacking gets them
	}
	if err := c.fetchLFS(commits, nil); err != nil {
		return err
	}
	for commit := range plain {
		c.searched[commit] = store.Searched{}
	}
	return nil
}

// fetchLFS stages the files that some commits lack. One that cannot be had is no error. Like run, it changes nothing until that is published.
func (c *composition) fetchLFS(commits []store.ID, named []string) error {
	m, entries := c.mirror, lfsEntries(c.entries())
	if len(entries) == 0 {
		return nil
	}
	c.openLedger()
	c.searched = map[store.ID]store.Searched{}
	if len(commits)+len(named) == 0 {
		return nil
	}
	source := m.source.ForLFS
	if source == nil {
		source = entries[0].Source.ForLFS
	}
	ctx, cancel := withTimeout(m.ctx, m.source.Timeout, "it did not arrive")
	defer cancel()
	gathering := c.newGathering(*source)
	for {
		found, err := c.findLFS(worker.ComposeRequest{Source: *source, Commits: commits, Prefixes: named, Vouching: c.vouching(entries)})
		if err != nil {
			return err
		}
		if len(found.Needed) == 0 {
			c.dropFiles(found.Dropped)
			maps.Copy(c.ledger.Pointers, found.Pointers)
			maps.Copy(c.searched, found.Searched)
			return nil
		}
		if err := gathering.fetch(ctx, found.Needed); err != nil {
			return err
		}
	}
}

func (c *composition) findLFS(request worker.ComposeRequest) (found worker.LFSFound, err error) {
	m := c.mirror
	request.Packs, request.Staged, request.Complete = c.base, c.staged, c.complete
	request.Files, request.Failed, request.Plain = c.ledger.Files, c.failed, m.parts.withoutLFS
	ctx, cancel := m.afterParts()
	defer cancel()
	err = m.registry.fetchers.With(ctx, m.source, func(process *worker.Process) (err error) {
		found, err = process.FindLFS(ctx, request)
		return err
	})
	m.parts.withoutLFS = addPlain(m.parts.withoutLFS, found.Plain)
	return found, err
}

// noteSearched adds what fetchLFS has found to the ledger, drops the commits that nothing holds, and logs what is news.
func (c *composition) noteSearched(held iter.Seq2[string, store.Tip]) {
	m := c.mirror
	packs, earlier := m.Manifest().Packs, m.ledger().Searched
	if c.searched == nil || len(packs) == 0 {
		return
	}
	known, kept := m.searchedIn(packs), maps.Clone(c.searched)
	keep := func(commit store.ID) {
		_, isKept := kept[commit]
		if searched, isKnown := known[commit]; isKnown && !isKept {
			kept[commit] = searched
		}
	}
	for _, tip := range held {
		keep(tip.Commit)
	}
	for _, prefix := range commitPrefixes(m.store.Named()) {
		for commit := range known {
			if strings.HasPrefix(commit.String(), prefix) {
				keep(commit)
			}
		}
	}
	c.ledger.Searched, c.ledger.FirstPack = kept, packs[0]

	logged := map[string]bool{"": true}
	for commit, searched := range c.searched {
		c.isSearched[commit] = true
		if problem := searched.Problem; problem != earlier[commit].Problem && !logged[problem] {
			logged[problem] = true
			m.warn(lfsWarning(commit, problem))
		}
	}
}

func lfsWarning(commit store.ID, problem string) string {
	return fmt.Sprintf("commit %s is served, but requests for some of its LFS files fail: %s", commit.Short(), problem)
}

// LFSWarning is about the first of some commits that has an LFS file which cannot be had, or is empty.
func (r *Repo) LFSWarning(commits iter.Seq[store.ID]) string {
	searched := r.ledger().Searched
	for _, commit := range sortedIDs(commits) {
		if problem := searched[commit].Problem; problem != "" {
			return lfsWarning(commit, problem)
		}
	}
	return ""
}

// FetchLFS downloads what a commit lacks that an entry is about to pin. If that fails, the
// requests for those files say why, and each fetch tries again while the pin lasts.
func (m *Mirror) FetchLFS(entry *config.Remote, commit store.ID) {
	searched, isKnown := m.searchedIn(m.Manifest().Packs)[commit]
	if entry.Source.ForLFS == nil || isKnown && !searched.Lacking {
		return
	}
	files, err := m.listLFS(entry.Source, commit)
	isLacking := func(file worker.LFSFile) bool { return file.Content.IsZero() && file.Flaw == "" }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(files.ByPath)), isLacking) {
		return
	}
	wait, cancel := context.WithTimeout(m.ctx, turnPatience) // a rollback must not wait for a remote that hangs
	defer cancel()
	c := m.newComposition()
	c.isAsked, c.pinner, c.lfsCommits = true, entry, []store.ID{commit}
	_ = m.inTurn(wait, func() error {
		_, err := c.publish(nil, nil)
		return err
	})
}
