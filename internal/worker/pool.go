package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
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
	socketDir string
	mended    func(what string)
	slots     chan struct{}

	mu     sync.Mutex
	idle   []*idleReader
	closed bool
}

type idleReader struct {
	process *Process
	expiry  *time.Timer
}

// NewPool returns a Pool that starts workers as they are needed.
func NewPool(socketDir string, mended func(what string)) *Pool {
	return &Pool{socketDir: socketDir, mended: mended, slots: make(chan struct{}, maxReaders)}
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

// Close kills the idle workers, and each busy one when its call ends.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, reader := range idle {
		reader.expiry.Stop()
		reader.process.Kill()
	}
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
		process := p.takeIdle()
		if process == nil {
			started++
			if process, err = Start(p.socketDir, p.mended); err != nil {
				continue
			}
		}
		if value, err = call[T](ctx, process, method, args); err == nil {
			p.putIdle(process)
			break
		}
		if process.Kill(); !errors.Is(err, errCrashed) {
			break
		}
	}
	return value, err
}

// takeIdle returns the worker used last, whose packs are likeliest to be open.
func (p *Pool) takeIdle() *Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	reader := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	reader.expiry.Stop()
	return reader.process
}

func (p *Pool) putIdle(process *Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		process.Kill()
		return
	}
	reader := &idleReader{process: process}
	reader.expiry = time.AfterFunc(readerIdleTime, func() { p.expire(reader) })
	p.idle = append(p.idle, reader)
}

func (p *Pool) expire(reader *idleReader) {
	p.mu.Lock()
	i := slices.Index(p.idle, reader)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		reader.process.Kill()
	}
}
