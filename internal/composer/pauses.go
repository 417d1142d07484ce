package composer

import (
	"sync"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/worker"
)

// pauses holds the hosts of dependencies that have asked to be left alone. Unlike a back-off, a pause
// also holds for dependencies that are new, and for the fetch of a webhook.
type pauses struct {
	mu     sync.Mutex
	byHost map[worker.Host]*fault.Error
}

// pause has a fetch follow when it ends, since the next poll may be far off.
func (c *Composer) pause(host worker.Host, why fault.Error, inRow int) {
	p := &c.pauses
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHost[host] != nil {
		return
	}
	p.byHost[host] = &why
	time.AfterFunc(why.Wait(inRow, c.Interval()), func() {
		p.mu.Lock()
		isCurrent := p.byHost[host] == &why
		if isCurrent {
			delete(p.byHost, host)
		}
		p.mu.Unlock()
		if isCurrent {
			c.OnPauseEnd()
		}
	})
}

// of returns nil unless the host is to be left alone.
func (p *pauses) of(host worker.Host) *fault.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byHost[host]
}

// EndPauses lets the next fetch try every host.
func (c *Composer) EndPauses() {
	c.pauses.mu.Lock()
	defer c.pauses.mu.Unlock()
	clear(c.pauses.byHost)
}
