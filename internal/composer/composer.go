// Package composer gets commits their submodules and LFS files, which it calls dependencies. It stands beside
// the way of a fetch, and adds to its repo.Change. It never fetches the remote's own refs, or decides when to.
package composer

import (
	"context"
	"maps"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/gc"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxPlain bounds each of a Composer's sets of plain directories.
const maxPlain = 20_000

// Options configures a Composer.
type Options struct {
	Repo      *repo.Repo
	Collector *gc.Collector
	Source    config.Source
	// Interval returns the time between the remote's polls.
	Interval func() time.Duration
	// OnChange is called when refs may have changed between fetches. It must not block.
	OnChange func()
	// OnPauseEnd is called when a host that had asked for a pause may be tried again.
	OnPauseEnd func()
}

// Composer works for one mirror. What it remembers is guarded by the Repo's turn.
type Composer struct {
	Options
	ctx     context.Context
	retries map[compose.Dependency]retry
	pauses  pauses
	// plain and withoutLFS spare the composing and the search for LFS files the directories that a push has not changed.
	plain, withoutLFS map[store.ID]bool
}

// New returns a Composer whose work ends with ctx.
func New(ctx context.Context, options Options) *Composer {
	return &Composer{Options: options, ctx: ctx, retries: map[compose.Dependency]retry{}, pauses: pauses{byHost: map[worker.Host]*fault.Error{}}}
}

// addPlain starts over when known is full.
func addPlain(known, found map[store.ID]bool) map[store.ID]bool {
	if known == nil || len(known)+len(found) > maxPlain {
		known = map[store.ID]bool{}
	}
	if len(found) <= maxPlain {
		maps.Copy(known, found)
	}
	return known
}
