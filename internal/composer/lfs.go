package composer

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Without lfs: true, a tip keeps its pointers and the content lies beside it in the packs. So one store serves
// entries with lfs: false too, and a file that arrives late reaches every pin, lock and run that holds its commit.

// lfsEntries returns those of the job's entries whose LFS files are fetched in that way.
func (j *Job) lfsEntries() []*config.Remote {
	return slices.DeleteFunc(j.entries(), func(entry *config.Remote) bool { return entry.Source.ForLFS == nil })
}

// servedCommits returns the commits of the refs that one of the entries may serve, less those that are settled.
func servedCommits(entries []*config.Remote, refs iter.Seq2[string, store.Tip], isSettled func(commit store.ID) bool) []store.ID {
	commits := map[store.ID]bool{}
	for name, tip := range refs {
		if !tip.Commit.IsZero() && tip.Fault == "" && !isSettled(tip.Commit) && anyServes(entries, name) {
			commits[tip.Commit] = true
		}
	}
	return store.Sorted(maps.Keys(commits))
}

// HasUnsearchedCommits is true after an upgrade, or an edit of the config, has made more LFS files count.
func (c *Composer) HasUnsearchedCommits(entry *config.Remote) bool {
	if entry.Source.ForLFS == nil {
		return false
	}
	refs := c.Collector.ServedRefs()
	searched := c.Repo.Dependencies().Searched
	return len(servedCommits([]*config.Remote{entry}, refs, func(commit store.ID) bool {
		_, isSearched := searched[commit]
		return isSearched
	})) > 0
}

// dueLFS returns the served and named commits that may lack a file and have not had their chance in this job.
func (j *Job) dueLFS() commits {
	entries, manifest := j.lfsEntries(), j.Repo.Manifest()
	known := j.Repo.Store.Dependencies().SearchedIn(manifest.Packs)
	isSettled := func(commit store.ID) bool {
		searched, isKnown := known[commit]
		return isKnown && (!searched.Lacking || j.isSearched[commit])
	}
	var named []string
	for _, entry := range entries {
		named = append(named, entry.NamedRefs...)
	}
	named = commitPrefixes(named, manifest.Refs)
	for commit := range known {
		if len(named) > 0 && isSettled(commit) {
			named = slices.DeleteFunc(named, func(prefix string) bool { return strings.HasPrefix(commit.String(), prefix) })
		}
	}
	return commits{servedCommits(entries, j.Collector.ServedRefs(), isSettled), named}
}

// addFetchedLFS gets the files of the new tips, so that no request comes before them.
// After a fetch afresh, it does so for every commit that is served.
func (j *Job) addFetchedLFS(fetched Fetched) error {
	entries := j.lfsEntries()
	if len(entries) == 0 || len(fetched.Tips) == 0 {
		return nil
	}
	isNew, mayHaveLFS := map[store.ID]bool{}, map[store.ID]bool{}
	for _, tip := range fetched.Tips {
		isNew[tip.Commit], mayHaveLFS[tip.Commit] = true, j.Source.Submodules || fetched.WithLFS[tip.Commit]
	}
	ids := servedCommits(entries, maps.All(j.change.Refs), func(commit store.ID) bool { return !mayHaveLFS[commit] })
	if fetched.IsAfresh {
		ids = append(ids, servedCommits(entries, j.Collector.ServedRefs(), func(commit store.ID) bool { return isNew[commit] })...)
	}
	if j.Repo.Manifest() == nil {
		ids = nil // nothing else could be served meanwhile, so Retry gets them
	}
	searched, err := j.addLFS(entries, commits{ids: ids})
	for commit, may := range mayHaveLFS {
		if !may {
			searched[commit] = store.Searched{}
		}
	}
	return err
}

// addLFS stages the files that some commits lack. One that cannot be had is no error.
// What the returned map holds when the change is published is recorded with it.
func (j *Job) addLFS(entries []*config.Remote, wanted commits) (searched map[store.ID]store.Searched, err error) {
	searched, dependencies := map[store.ID]store.Searched{}, j.dependencies()
	if !wanted.isEmpty() {
		source := cmp.Or(j.Source.ForLFS, entries[0].Source.ForLFS)
		request := compose.Request{Source: *source, Commits: wanted.ids, Prefixes: wanted.prefixes}
		found, err := untilNothingIsNeeded(j, worker.FindLFS, request, entries, &j.withoutLFS)
		if err != nil {
			return searched, err
		}
		maps.Copy(dependencies.Pointers, found.Pointers)
		maps.Copy(searched, found.Searched)
	}
	served := j.Collector.ServedRefs() // this calls into the daemon, whose readers wait for OnPublish
	j.change.OnPublish = func() { j.recordSearched(searched, served) }
	return searched, nil
}

// recordSearched also drops the commits that are no longer served, and logs what is new.
func (j *Job) recordSearched(found map[store.ID]store.Searched, served iter.Seq2[string, store.Tip]) {
	packs, before := j.Repo.Manifest().Packs, j.Repo.Store.Dependencies()
	if len(packs) == 0 {
		return
	}
	known, kept := before.SearchedIn(packs), map[store.ID]store.Searched{}
	for _, tip := range served {
		if searched, isKnown := known[tip.Commit]; isKnown {
			kept[tip.Commit] = searched
		}
	}
	for _, prefix := range config.CommitPrefixes(j.Repo.Store.Named()) {
		for commit, searched := range known {
			if strings.HasPrefix(commit.String(), prefix) {
				kept[commit] = searched
			}
		}
	}
	maps.Copy(kept, found)
	j.dependencies().Searched, j.dependencies().FirstPack = kept, packs[0]

	logged := map[string]bool{"": true}
	for commit, searched := range found {
		j.isSearched[commit] = true
		if searched.Fault != before.Searched[commit].Fault && !logged[searched.Fault] {
			logged[searched.Fault] = true
			j.Repo.Warn(lfsWarning(commit, searched.Fault))
		}
	}
}

func lfsWarning(commit store.ID, why string) string {
	return fmt.Sprintf("commit %s is served, but requests for some of its LFS files fail: %s", commit.Short(), why)
}

// LFSWarning is about the first of some commits that has an LFS file which cannot be had, or is empty.
func (c *Composer) LFSWarning(commits iter.Seq[store.ID]) string {
	searched := c.Repo.Store.Dependencies().Searched
	for _, commit := range store.Sorted(commits) {
		if why := searched[commit].Fault; why != "" {
			return lfsWarning(commit, why)
		}
	}
	return ""
}
