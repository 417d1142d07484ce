package webhook

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// pacer bounds how often hooks have one remote fetched. What is over the rate is merged into one
// later fetch, and never dropped.
type pacer struct {
	fetch   func()
	limiter *rate.Limiter

	mu        sync.Mutex
	isPending bool
}

func newPacer(perMinute int, fetch func()) *pacer {
	return &pacer{fetch: fetch, limiter: rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)}
}

// ask reports whether the fetch was asked for at once.
func (p *pacer) ask() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isPending {
		return false
	}
	wait := p.limiter.Reserve().Delay()
	if wait == 0 {
		p.fetch()
		return true
	}
	p.isPending = true
	time.AfterFunc(wait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isPending = false
		p.fetch()
	})
	return false
}
