package worker

import (
	"context"
	"errors"
	"time"

	"gitsnap/internal/store"
)

const (
	maxReaders     = 4
	maxStarts      = 2
	readerIdleTime = 15 * time.Second
)

// ReadTimeout bounds each call to a Pool.
const ReadTimeout = 10 * time.Minute

// Pool holds the workers that read packs for requests. Fetches never use
// them, so no request queues behind the network.
type Pool struct {
	idleWorkers
	socketDir string
	mended    func(what string)
	slots     chan struct{}
}

// NewPool returns a Pool that starts workers as they are needed.
func NewPool(socketDir string, mended func(what string)) *Pool {
	return &Pool{idleWorkers{patience: readerIdleTime, most: maxReaders}, socketDir, mended, make(chan struct{}, maxReaders)}
}

// Extract writes objects to their files.
func (p *Pool) Extract(ctx context.Context, request ExtractRequest) error {
	_, err := read[bool](ctx, p, "Extract", request)
	return err
}

// FindCommit returns a zero Tip if there is no such commit.
func (p *Pool) FindCommit(ctx context.Context, request CommitRequest) (store.Tip, error) {
	return read[store.Tip](ctx, p, "FindCommit", request)
}

func read[T any](ctx context.Context, p *Pool, method string, args any) (value T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, ReadTimeout, errors.New("reading the cache timed out"))
	defer cancel()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	// Reads are safe to repeat, and a worker may be killed at any time, idle or not.
	for started := 0; started < maxStarts; {
		process := p.take()
		if process == nil {
			started++
			if process, err = Start(p.socketDir, p.mended); err != nil {
				continue
			}
		}
		if value, err = call[T](ctx, process, method, args); err == nil {
			p.put(process)
			break
		}
		if process.Kill(); !errors.Is(err, errCrashed) {
			break
		}
	}
	return value, err
}
