package listener

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
)

// tendInterval is how soon a freed port, a new secret or a new certificate is noticed.
const tendInterval = 500 * time.Millisecond

// Keeper keeps ports open, and knows how each is doing.
type Keeper struct {
	mu     sync.Mutex
	states map[string]bridge.Listener
}

// Keep closes the ports and returns when ctx ends, or goOn is false. It asks that after each look at them.
func (k *Keeper) Keep(ctx context.Context, ports []*Port, log *slog.Logger, goOn func() bool) {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	var states map[string]bridge.Listener
	for ctx.Err() == nil {
		before := states
		states = map[string]bridge.Listener{}
		for _, p := range ports {
			name, now := p.config.Name, stateOf(p.config, p.tend())
			switch {
			case now == before[name]:
			case now.Error != "":
				log.Error(fmt.Sprintf("%s listener: %s", name, now.Error))
			case before[name].Error != "":
				log.Warn(name + " listener: it works again")
			default:
				log.Info(fmt.Sprintf("%s listener: listening on %s", name, now.Address))
			}
			states[name] = now
		}
		k.publish(states)
		if !goOn() {
			break
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	for _, p := range ports {
		p.close()
	}
	k.publish(nil)
}

func stateOf(options config.Listener, err error) bridge.Listener {
	if err != nil {
		return bridge.Listener{State: bridge.StateFailing, Address: options.Address, Error: bridge.ErrorText(err)}
	}
	return bridge.Listener{State: bridge.StateOK, Address: options.Address}
}

func (k *Keeper) publish(states map[string]bridge.Listener) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.states = states
}

// States has the ports that are kept, and any other that a config wants.
func (k *Keeper) States(wanted []config.Listener) map[string]bridge.Listener {
	states := map[string]bridge.Listener{}
	k.mu.Lock()
	maps.Copy(states, k.states)
	k.mu.Unlock()
	for _, options := range wanted {
		if _, isKept := states[options.Name]; options.Err != nil {
			states[options.Name] = stateOf(options, options.Err)
		} else if !isKept {
			states[options.Name] = bridge.Listener{
				State: bridge.StateClosed, Address: options.Address, Error: "no running master has opened it. Start or restart the master",
			}
		}
	}
	return states
}

// Rehearse returns what would be wrong with the next ports if they replaced the running ones, which have these states.
func Rehearse(running, next []*Port, states map[string]bridge.Listener) (faults []error) {
	for _, p := range next {
		isAsBefore := slices.ContainsFunc(running, func(old *Port) bool { return old.config == p.config })
		if isAsBefore && states[p.config.Name].Error != "" {
			continue // it gets no worse
		}
		err := p.Prepare()
		if err == nil && p.config.CertFile != "" {
			err = p.certificate.load(p.config)
		}
		if err == nil {
			err = p.tryAddress(states)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s listener: %w", p.config.Name, err))
		}
	}
	return faults
}

// tryAddress counts a port that the daemon itself holds as free.
func (p *Port) tryAddress(states map[string]bridge.Listener) error {
	socket, err := net.Listen("tcp", p.config.Address)
	if err == nil {
		return socket.Close()
	}
	_, port, _ := net.SplitHostPort(p.config.Address)
	for _, state := range states {
		if errors.Is(err, syscall.EADDRINUSE) && state.State == bridge.StateOK && strings.HasSuffix(state.Address, ":"+port) {
			return nil
		}
	}
	return p.explain(err)
}
