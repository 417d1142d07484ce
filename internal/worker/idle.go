package worker

import (
	"slices"
	"sync"
	"time"
)

// idleWorkers keeps workers for a while, since starting one costs more than most calls.
type idleWorkers struct {
	patience time.Duration
	most     int

	mu      sync.Mutex
	workers []*idleWorker
	closed  bool
}

type idleWorker struct {
	process *Process
	expiry  *time.Timer
}

// take returns the worker used last, whose packs are likeliest to be open, or nil.
func (w *idleWorkers) take() *Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.workers) == 0 {
		return nil
	}
	last := w.workers[len(w.workers)-1]
	w.workers = w.workers[:len(w.workers)-1]
	last.expiry.Stop()
	return last.process
}

func (w *idleWorkers) put(process *Process) {
	w.mu.Lock()
	isKept := !w.closed && len(w.workers) < w.most
	if isKept {
		idle := &idleWorker{process: process}
		idle.expiry = time.AfterFunc(w.patience, func() { w.expire(idle) })
		w.workers = append(w.workers, idle)
	}
	w.mu.Unlock()
	if !isKept {
		process.Kill()
	}
}

func (w *idleWorkers) expire(idle *idleWorker) {
	w.mu.Lock()
	i := slices.Index(w.workers, idle)
	if i >= 0 {
		w.workers = slices.Delete(w.workers, i, i+1)
	}
	w.mu.Unlock()
	if i >= 0 {
		idle.process.Kill()
	}
}

// Close kills the idle workers, and each busy one when its call ends.
func (w *idleWorkers) Close() {
	w.mu.Lock()
	workers := w.workers
	w.workers, w.closed = nil, true
	w.mu.Unlock()
	for _, idle := range workers {
		idle.expiry.Stop()
		idle.process.Kill()
	}
}
