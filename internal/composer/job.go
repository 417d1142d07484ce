package composer

import (
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Job is a Composer's work for one fetch or one request, in which each dependency is tried once.
type Job struct {
	*Composer
	// isAsked is set if someone waits for it, who may have just pushed a dependency. Then no back-off counts.
	isAsked, isOffline bool
	// pinner is the entry whose pin it works for, or nil.
	pinner *config.Remote
	change *repo.Change

	tried  map[compose.Dependency]bool
	failed map[compose.Dependency]fault.Error
	// These hold the commits that have had their chance.
	isComposed, isSearched map[store.ID]bool
}

// commits names some by their ids, and more by the start of their ids.
type commits struct {
	ids      []store.ID
	prefixes []string
}

func (c commits) isEmpty() bool { return len(c.ids)+len(c.prefixes) == 0 }

// NewJob does no work yet.
func (c *Composer) NewJob(isAsked bool) *Job {
	return &Job{
		Composer: c, isAsked: isAsked, tried: map[compose.Dependency]bool{}, failed: map[compose.Dependency]fault.Error{},
		isComposed: map[store.ID]bool{}, isSearched: map[store.ID]bool{},
	}
}

// Fetched is what a fetch has brought.
type Fetched struct {
	// Tips holds those that are new, and WithLFS those of their commits that may have LFS files.
	Tips    []store.Tip
	WithLFS map[store.ID]bool
	// IsAfresh says that all packs are being replaced. The sound objects of every served tip must be staged by then.
	IsAfresh bool
}

// Add gives the new tips of a change their dependencies. It is called in the Repo's turn.
func (j *Job) Add(change *repo.Change, fetched Fetched) error {
	j.change = change
	if fetched.IsAfresh {
		clear(j.tried) // what an earlier try has staged is gone
	}
	if j.Source.IsComposed() {
		if err := j.composeFetched(fetched); err != nil {
			return err
		}
	}
	return j.addFetchedLFS(fetched)
}

// Retry returns the work of giving older commits what they still lack, or nil if there is none.
// That follows a fetch, so that a server that is down for an old tag delays no push.
func (j *Job) Retry() (work func() error) {
	isDue := func(tip store.Tip, _ bool) bool { return tip.Lacking && !j.isComposed[tip.Commit] }
	var lacking commits
	if j.Source.IsComposed() {
		lacking.prefixes = j.namedCommits(nil, isDue)
	}
	for _, tip := range j.Repo.Manifest().Refs {
		if isDue(tip, true) {
			lacking.ids = append(lacking.ids, tip.Commit)
		}
	}
	lacking.ids = store.Sorted(slices.Values(lacking.ids))
	lackingLFS := j.dueLFS()
	if lacking.isEmpty() && lackingLFS.isEmpty() {
		return nil
	}
	return func() error {
		return j.Repo.InTurn(j.ctx, func() error {
			_, err := j.publish(lacking, lackingLFS)
			return err
		})
	}
}

// publish composes some commits that the published packs hold, and gets the LFS files of others.
// It also serves each ref that has waited for one of them. It is called in the Repo's turn.
func (j *Job) publish(toCompose, forLFS commits) (map[store.ID]store.Tip, error) {
	j.change = j.Repo.NewChange()
	defer j.change.Discard()
	tips, err := j.compose(toCompose)
	if err != nil {
		return nil, err
	}
	for name, waiting := range j.change.Refs {
		if tip, isComposed := tips[waiting.Commit]; waiting.Lacking && isComposed && (!j.isOffline || tip.Fault == "") {
			tip.Object = waiting.Object
			j.change.Refs[name] = tip
		}
	}
	if entries := j.lfsEntries(); len(entries) > 0 && !j.isOffline {
		isUnchanged := func(commit store.ID) bool { return tips[commit].Commit.IsZero() }
		forLFS.ids = append(servedCommits(entries, maps.All(j.change.Refs), isUnchanged), forLFS.ids...)
		if _, err := j.addLFS(entries, forLFS); err != nil {
			return nil, err
		}
	}
	if err := j.Repo.Publish(j.ctx, j.Source, j.change); err != nil {
		return nil, err
	}
	j.Collector.JoinPacks(j.ctx)
	return tips, nil
}

// entries returns those for which the job works.
func (j *Job) entries() []*config.Remote {
	if j.pinner != nil {
		return []*config.Remote{j.pinner}
	}
	return j.Repo.Entries()
}

// dependencies returns the change's own copy of the store's.
func (j *Job) dependencies() *store.Dependencies {
	if j.change.Dependencies == nil {
		j.change.Dependencies = j.Repo.Store.Dependencies().Clone()
		j.change.Dependencies.Named = j.Repo.Store.NamedTips()
	}
	return j.change.Dependencies
}

// untilNothingIsNeeded has a worker search some commits, and fetches what that needs, in turns.
// A submodule that arrives may name more.
func untilNothingIsNeeded[Result interface{ Found() compose.Search }](
	j *Job, op worker.Op[compose.Request, Result], request compose.Request, entries []*config.Remote, plain *map[store.ID]bool,
) (result Result, err error) {
	ctx, cancel := worker.WithTimeout(j.ctx, j.Source.Timeout, "it did not arrive")
	defer cancel()
	fetch := j.newFetch(request.Source)
	request.Files, request.Failed, request.Known = j.dependencies().Files, j.failed, j.change.Known
	for {
		request.Plain, request.Signed = *plain, j.signed(entries)
		searching, cancel := repo.OfflineTimeout(j.ctx, j.Source)
		err := j.Repo.Workers.WithFetcher(searching, j.Source, func(process *worker.Process) (err error) {
			result, err = op.Call(searching, process, j.change.Packs, request)
			return err
		})
		cancel()
		if err != nil {
			return result, err
		}
		found := result.Found()
		*plain = addPlain(*plain, found.Plain)
		if len(found.Needed) == 0 || j.isOffline {
			j.dependencies().DropFiles(found.Dropped)
			return result, nil
		}
		if err := fetch.all(ctx, found.Needed); err != nil {
			return result, err
		}
	}
}
