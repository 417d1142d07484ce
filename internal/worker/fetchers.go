package worker

import (
	"context"
	"time"

	"gitsnap/internal/config"
)

const (
	// fetcherIdleTime outlasts the default interval between polls.
	fetcherIdleTime = 90 * time.Second
	// maxFetcherAge bounds how long a worker trusts the system's CAs as it first read them.
	maxFetcherAge = 10 * time.Minute
)

// Fetchers holds the workers that talk to remotes. One serves again only after a fetch that ended well and left nothing behind.
type Fetchers struct {
	idleWorkers
	socketDir string
	mended    func(what string)
}

// NewFetchers keeps at most this many workers idle.
func NewFetchers(socketDir string, most int, mended func(what string)) *Fetchers {
	return &Fetchers{idleWorkers{patience: fetcherIdleTime, most: most}, socketDir, mended}
}

// With lends a worker for one List, and the Pack that may follow. A remote that a minion chose gets one of its own.
func (f *Fetchers) With(ctx context.Context, source config.Source, use func(*Process) error) (err error) {
	var process *Process
	if !source.Guest {
		process = f.takeLive(ctx)
	}
	if process == nil {
		if process, err = Start(f.socketDir, f.mended); err != nil {
			return err
		}
	}
	if err = use(process); err == nil && process.hangUp(ctx) && !source.Guest && time.Since(process.started) < maxFetcherAge {
		f.put(process)
	} else {
		process.Kill()
	}
	return err
}

// takeLive passes over a worker that was killed while it was idle.
func (f *Fetchers) takeLive(ctx context.Context) *Process {
	process := f.take()
	if process != nil && !process.hangUp(ctx) {
		process.Kill()
		return nil
	}
	return process
}
