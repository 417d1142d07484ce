package mirror

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// repairPause keeps damage that no fetch can mend from causing one fetch per request.
const repairPause = time.Minute

var errShallow = errors.New("its history has not been fetched, as it had a depth until now. Run salt-run gitsnap.update")

// Repo is a store, and the means to read it.
type Repo struct {
	Key     string
	Objects *snapshot.Objects

	registry *Registry
	store    *store.Store
	// turn admits one fetch at a time.
	turn    chan struct{}
	commits *lru.Cache[commitQuery, store.Tip]

	damaged    atomic.Bool
	lastDamage atomic.Pointer[time.Time]
}

type commitQuery struct {
	manifest *store.Manifest
	prefix   string
	named    bool
}

func newRepo(registry *Registry, key string, opened *store.Store) *Repo {
	repo := &Repo{Key: key, registry: registry, store: opened, turn: make(chan struct{}, 1)}
	repo.commits, _ = lru.New[commitQuery, store.Tip](256)
	repo.Objects = snapshot.NewObjects(opened.Dir, registry.cache, repo.extract)
	return repo
}

// Manifest returns what is published, or nil before the first fetch.
func (r *Repo) Manifest() *store.Manifest { return r.store.Current() }

// Locked returns what the fileserver is held at, or nil.
func (r *Repo) Locked() *store.Frozen { return r.store.Frozen() }

// Lock holds the fileserver at what is published now, and reports whether that is news.
func (r *Repo) Lock() (bool, error) { return r.store.Freeze() }

// Unlock reports whether there was a lock.
func (r *Repo) Unlock() (bool, error) { return r.store.Thaw() }

func (r *Repo) packs() worker.Packs {
	packs := worker.Packs{Dir: r.store.Dir}
	if manifest := r.Manifest(); manifest != nil {
		packs.Names = manifest.Packs
	}
	return packs
}

func (r *Repo) extract(kind snapshot.Kind, ids []store.ID) error {
	return r.noteDamage(r.registry.readers.Extract(r.registry.ctx, worker.ExtractRequest{Packs: r.packs(), Kind: kind, IDs: ids}))
}

// FindCommit returns the commit whose id starts with prefix, or a zero Tip.
// Unless the config names it, the commit must be in the history of the
// manifest's refs, so that a force-push does take a commit away.
func (r *Repo) FindCommit(manifest *store.Manifest, prefix string, named bool) (store.Tip, error) {
	query := commitQuery{manifest, prefix, named}
	if tip, cached := r.commits.Get(query); cached {
		return tip, nil
	}
	request := worker.CommitRequest{Packs: r.packs(), Prefix: prefix}
	if !named {
		request.Within = commitsOf(manifest.Refs, slices.Collect(maps.Keys(manifest.Refs)))
	}
	tip, err := r.registry.readers.FindCommit(r.registry.ctx, request)
	if err != nil {
		return store.Tip{}, r.noteDamage(err)
	}
	if tip.Commit.IsZero() && manifest.Shallow {
		return tip, errShallow
	}
	r.commits.Add(query, tip)
	return tip, nil
}

// commitsOf returns the distinct commits of the named refs, in their order.
func commitsOf(refs map[string]store.Tip, names []string) []store.ID {
	var commits []store.ID
	seen := map[store.ID]bool{{}: true}
	for _, name := range names {
		if commit := refs[name].Commit; !seen[commit] {
			seen[commit] = true
			commits = append(commits, commit)
		}
	}
	return commits
}

// noteDamage has the packs fetched afresh if err says that they cannot be read.
func (r *Repo) noteDamage(err error) error {
	if last := r.lastDamage.Load(); worker.HasReason(err, worker.Damaged) && (last == nil || time.Since(*last) > repairPause) {
		r.lastDamage.Store(new(time.Now()))
		r.damaged.Store(true)
		r.registry.wakeMirrorsOf(r)
	}
	return err
}
