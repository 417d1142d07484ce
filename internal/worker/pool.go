package worker

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/git/transport"
)

// ReadTimeout bounds each Read.
const ReadTimeout = 10 * time.Minute

const (
	maxReaders, maxFetchers = 4, 8
	// maxFetcherAge bounds how long a worker trusts the system's CAs as it first read them.
	maxFetcherAge = 10 * time.Minute
	// maxStarts is how many new workers a Read tries.
	maxStarts = 2
)

// role is what a worker is kept for. One that has read for a request never talks to a
// remote, so no request queues behind the network.
type role struct {
	maxIdle int
	idleFor time.Duration
}

var (
	reader = role{maxReaders, 15 * time.Second}
	// A fetcher outlasts the default interval between polls.
	fetcher = role{maxFetchers, 90 * time.Second}
)

// Pool starts workers as they are needed, and keeps some for a while, since a start costs more than most calls.
type Pool struct {
	Hosts
	socketDir string
	log       *slog.Logger
	reading   chan struct{}
	tokens    appTokens

	mu sync.Mutex
	// idle has the worker that was used last at the end. It is nil once the Pool is closed.
	idle map[role][]*idleWorker
}

type idleWorker struct {
	*Process
	expiry *time.Timer
}

// NewPool takes a private directory with a short path. The log is told of the damage that workers repair on their way.
func NewPool(socketDir string, log *slog.Logger) *Pool {
	return &Pool{
		Hosts: newHosts(), socketDir: socketDir, log: log, reading: make(chan struct{}, maxReaders), idle: map[role][]*idleWorker{},
		tokens: appTokens{byApp: map[config.GitHubApp]transport.AppTokens{}},
	}
}

// Read is for a call that a request waits for. It must be safe to repeat, since a worker may be killed at any time, idle or not.
func (op Op[In, Out]) Read(ctx context.Context, p *Pool, packs git.Packs, args In) (value Out, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, ReadTimeout, errors.New("reading the cache timed out"))
	defer cancel()
	select {
	case p.reading <- struct{}{}:
		defer func() { <-p.reading }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	for started := 0; started < maxStarts; {
		process := p.take(reader)
		if process == nil {
			started++
			if process, err = start(p.socketDir, p.log); err != nil {
				continue
			}
		}
		value, err = op.Call(ctx, process, packs, args)
		if err == nil {
			p.put(reader, process)
			break
		}
		process.kill()
		if !errors.Is(err, errCrashed) {
			break
		}
	}
	return value, err
}

// Alone is for a long or large piece of work, which gets a worker of its own.
func (op Op[In, Out]) Alone(ctx context.Context, p *Pool, packs git.Packs, args In) (Out, error) {
	return op.AloneFor(ctx, p, config.Source{}, packs, args)
}

// WithFetcher lends a worker for a step of a fetch. It serves again only if that ends well
// and leaves nothing behind. A remote that a minion chose gets one of its own.
func (p *Pool) WithFetcher(ctx context.Context, source config.Source, use func(*Process) error) (err error) {
	isFit := func(process *Process) bool {
		isClean, err := hangUp.Call(ctx, process, git.Packs{}, true)
		return isClean && err == nil
	}
	var process *Process
	if !source.Guest {
		process = p.take(fetcher)
	}
	if process != nil && !isFit(process) { // it was killed while it was idle
		process.kill()
		process = nil
	}
	if process == nil {
		if process, err = start(p.socketDir, p.log); err != nil {
			return err
		}
	}
	err = p.withLoan(ctx, process, source, use)
	if err == nil && isFit(process) && !source.Guest && time.Since(process.started) < maxFetcherAge {
		p.put(fetcher, process)
	} else {
		process.kill()
	}
	return err
}

// take returns the worker used last, whose packs are likeliest to be open, or nil.
func (p *Pool) take(as role) *Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[as]
	if len(idle) == 0 {
		return nil
	}
	last := idle[len(idle)-1]
	p.idle[as] = idle[:len(idle)-1]
	last.expiry.Stop()
	return last.Process
}

func (p *Pool) put(as role, process *Process) {
	p.mu.Lock()
	isKept := p.idle != nil && len(p.idle[as]) < as.maxIdle
	if isKept {
		idle := &idleWorker{Process: process}
		idle.expiry = time.AfterFunc(as.idleFor, func() { p.expire(as, idle) })
		p.idle[as] = append(p.idle[as], idle)
	}
	p.mu.Unlock()
	if !isKept {
		process.kill()
	}
}

func (p *Pool) expire(as role, idle *idleWorker) {
	p.mu.Lock()
	i := slices.Index(p.idle[as], idle)
	if i >= 0 {
		p.idle[as] = slices.Delete(p.idle[as], i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		idle.kill()
	}
}

// Close kills the idle workers, and each busy one when its call ends.
func (p *Pool) Close() {
	p.mu.Lock()
	all := slices.Concat(p.idle[reader], p.idle[fetcher])
	p.idle = nil
	p.mu.Unlock()
	for _, idle := range all {
		idle.expiry.Stop()
		idle.kill()
	}
}

// RemoveStaleSockets clears away those of workers that were killed as they started.
func (p *Pool) RemoveStaleSockets() {
	sockets, _ := filepath.Glob(filepath.Join(p.socketDir, "plugin[0-9]*"))
	for _, socket := range sockets {
		if info, err := os.Lstat(socket); err == nil && time.Since(info.ModTime()) > 2*startTimeout {
			_ = os.Remove(socket)
		}
	}
}
