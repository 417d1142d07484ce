package worker

import (
	"context"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
)

// fetchesPerHost bounds the workers that one host can keep waiting.
const fetchesPerHost = 16

// loginsPerHost takes its place for ssh. With more logins under way, sshd by default drops some.
const loginsPerHost = 10

var errHostSilent = fault.New(fault.TimedOut, "it was not tried, since other fetches from its host got no answer in time",
	"Check the server and the network.")

// Host is a server. It keeps a minion's URLs, and submodules and LFS files, from taking the slots of the config's remotes.
type Host struct {
	transport             giturl.Transport
	name, port            string
	isGuest, isDependency bool
}

func hostOf(source config.Source) Host {
	address := source.Address
	return Host{transport: address.Transport, name: address.Hostname(), port: address.Port, isGuest: source.Guest}
}

// Hosts limits the fetches from each host, so that one that hangs holds up no other.
type Hosts struct {
	// starting spreads out a burst of fetches.
	starting chan struct{}

	mu    sync.Mutex
	inUse map[Host]*hostSlots
}

type hostSlots struct {
	slots chan struct{}
	// users hold a slot or wait for one. answers counts the fetches that did not time out.
	users, answers int
	// silent is closed, and replaced, when a fetch has timed out and none has ended otherwise meanwhile.
	silent chan struct{}
}

func newHosts() Hosts {
	return Hosts{starting: make(chan struct{}, maxFetchers), inUse: map[Host]*hostSlots{}}
}

// DependencyHost returns the Host of a submodule or an LFS server.
func DependencyHost(target config.Source) Host {
	key := hostOf(target)
	key.isDependency = true
	return key
}

// WaitForRemote waits for a slot of the host, and then for one of those that spread out a burst of fetches.
// That frees itself after a moment, so that remotes that hang cannot hold up the others.
func (all *Hosts) WaitForRemote(ctx context.Context, source config.Source) (release func(outcome error), err error) {
	releaseHost, err := all.WaitFor(ctx, hostOf(source))
	if err != nil {
		return nil, err
	}
	select {
	case all.starting <- struct{}{}:
	case <-ctx.Done():
		releaseHost(ctx.Err())
		return nil, ctx.Err()
	}
	free := sync.OnceFunc(func() { <-all.starting })
	timer := time.AfterFunc(time.Second, free)
	return func(outcome error) { timer.Stop(); free(); releaseHost(outcome) }, nil
}

// WaitFor takes a slot. It fails with the fetches ahead of it, or the last of a long queue would
// report a dead host only after many timeouts. Only the first call of release counts.
func (all *Hosts) WaitFor(ctx context.Context, key Host) (release func(outcome error), err error) {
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

func (all *Hosts) record(h *hostSlots, answersBefore int, outcome error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !fault.Is(outcome, fault.TimedOut) {
		h.answers++
	} else if h.answers == answersBefore {
		close(h.silent)
		h.silent = make(chan struct{})
	}
}

func (all *Hosts) join(key Host) (h *hostSlots, silent <-chan struct{}) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.inUse[key] == nil {
		slots := fetchesPerHost
		if key.transport == giturl.SSH {
			slots = loginsPerHost
		}
		all.inUse[key] = &hostSlots{slots: make(chan struct{}, slots), silent: make(chan struct{})}
	}
	h = all.inUse[key]
	h.users++
	return h, h.silent
}

func (all *Hosts) leave(key Host) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.inUse[key].users--
	if all.inUse[key].users == 0 {
		delete(all.inUse, key)
	}
}
