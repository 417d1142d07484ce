// Package repo is the daemon's way to the packs of one store, which any number may read while one at a time
// changes them. It does not decide what is fetched, what may be served or what is kept.
package repo

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Shared is what all Repos of a daemon use.
type Shared struct {
	// Ctx ends with the daemon.
	Ctx     context.Context
	Workers *worker.Pool
	Cache   *snapshot.Cache
	Log     *slog.Logger
	// ColdWait bounds how long a reader waits for a fetch.
	ColdWait time.Duration
}

// Repo is a store, and the means to read it.
type Repo struct {
	*Shared
	Key     string
	Store   *store.Store
	Objects *snapshot.Objects
	// Preparing keeps a collection from the files of commits that are about to be published.
	Preparing sync.Mutex

	// turn admits one change of the packs at a time, and guards known.
	turn      chan struct{}
	known     knownTrees
	distances *lru.Cache[git.Range, git.Listed]
	repair    repair
	lfs       lfsLists

	mu    sync.Mutex
	users []user
}

// user is an entry of a config that is served from the store.
type user struct {
	entry   *config.Remote
	fetcher Fetcher
	// write is from BeforeServing, or nil.
	write func(Unpublished) error
}

// New does not touch the disk.
func New(shared *Shared, key string, opened *store.Store) *Repo {
	r := &Repo{Shared: shared, Key: key, Store: opened, turn: make(chan struct{}, 1)}
	r.distances, _ = lru.New[git.Range, git.Listed](256) // New fails only for a size below one
	r.lfs.cache, _ = lru.New[lfsQuery, compose.LFSFiles](16)
	r.SetFailed(nil)
	r.Objects = snapshot.NewObjects(opened.Dir, shared.Cache, r.extract, r.Warn)
	return r
}

// Manifest returns what is published, or nil before the first fetch.
func (r *Repo) Manifest() *store.Manifest { return r.Store.Current() }

// Lineage is that of the store.
func (r *Repo) Lineage() string { return r.Store.Lineage() }

// URL is empty before the first fetch.
func (r *Repo) URL() string {
	if manifest := r.Manifest(); manifest != nil {
		return manifest.URL
	}
	return ""
}

// Warn logs a message about the remote.
func (r *Repo) Warn(message string) { r.Log.Warn(fmt.Sprintf("remote %s: %s", r.URL(), message)) }

// AddEntry has the store keep last good commits for an entry. That holds in memory even if it fails.
func (r *Repo) AddEntry(entry *config.Remote, fetcher Fetcher) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users = append(r.users, user{entry: entry, fetcher: fetcher})
	return r.Store.Keep(entry.Policy, entry.KeptRefs)
}

// RemoveEntry leaves the entry's last good commits, since its config may come back.
func (r *Repo) RemoveEntry(entry *config.Remote) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users = slices.DeleteFunc(r.users, func(u user) bool { return u.entry == entry })
}

// ForgetOldEntries drops the last good commits and named refs of configs that have been edited since.
func (r *Repo) ForgetOldEntries() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	named := map[config.Policy][]string{}
	for _, u := range r.users {
		named[u.entry.Policy] = append(named[u.entry.Policy], u.entry.KeptRefs...)
	}
	return r.Store.KeepOnly(named)
}

// Entries returns those of all configs that use the store.
func (r *Repo) Entries() (entries []*config.Remote) {
	for _, u := range r.allUsers() {
		entries = append(entries, u.entry)
	}
	return entries
}

func (r *Repo) allUsers() []user {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.users)
}
