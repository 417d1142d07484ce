package mirror

import (
	"context"
	"fmt"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
	"gitsnap/internal/worker"
)

// fetchesPerHost bounds the workers that one host can keep waiting.
const fetchesPerHost = 16

var errHostSilent = &worker.Failure{
	Reason: worker.TimedOut,
	Cause:  fmt.Sprintf("it was not tried, since %d other fetches from its host got no answer in time", fetchesPerHost),
	Fix:    "Check the server and the network.",
}

// hostKey keeps a minion's URLs, and submodules and LFS files, from taking the slots of the config's remotes.
type hostKey struct {
	transport        giturl.Transport
	name, port       string
	isGuest, isParts bool
}

func hostOf(source config.Source) hostKey {
	address := source.Address
	return hostKey{transport: address.Transport, name: address.Hostname(), port: address.Port, isGuest: source.Guest}
}

// hosts limits the fetches from each host, so that one that hangs holds up no other.
type hosts struct {
	mu    sync.Mutex
	inUse map[hostKey]*host
}

type host struct {
	slots chan struct{}
	// users hold a slot or wait for one. answers counts the fetches that did not time out.
	users, answers int
	// silent is closed, and replaced, when a fetch has timed out and none has ended otherwise meanwhile.
	silent chan struct{}
}

// take waits for a slot. It fails with the fetches ahead of it, or the last of a long queue would
// report a dead host only after many timeouts. Only the first call of release counts.
func (all *hosts) take(ctx context.Context, key hostKey) (release func(outcome error), err error) {
	h, silent := all.join(key)
	select {
	case h.slots <- struct{}{}:
	case <-silent:
		all.leave(key)
		return nil, errHostSilent
	case <-ctx.Done():
		all.leave(key)
		return nil, context.Cause(ctx)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	answers := h.answers
	var once sync.Once
	return func(outcome error) {
		once.Do(func() {
			all.record(h, answers, outcome)
			<-h.slots
			all.leave(key)
		})
	}, nil
}

func (all *hosts) record(h *host, answersBefore int, outcome error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !worker.HasReason(outcome, worker.TimedOut) {
		h.answers++
	} else if h.answers == answersBefore {
		close(h.silent)
		h.silent = make(chan struct{})
	}
}

func (all *hosts) join(key hostKey) (h *host, silent <-chan struct{}) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.inUse[key] == nil {
		all.inUse[key] = &host{slots: make(chan struct{}, fetchesPerHost), silent: make(chan struct{})}
	}
	h = all.inUse[key]
	h.users++
	return h, h.silent
}

func (all *hosts) leave(key hostKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.inUse[key].users--
	if all.inUse[key].users == 0 {
		delete(all.inUse, key)
	}
}
