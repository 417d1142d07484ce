// Package pin keeps the commits at which operators hold environments. One file has
// them all, so states and pillar move together, and a pin outlives a remote's store.
package pin

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/history"
	"gitsnap/internal/store"
)

// Pin holds one environment.
type Pin struct {
	Since time.Time `json:"since"`
	// Serving is keyed by config.Remote.ID. It has the entries that give the environment nothing, too.
	Serving map[string]history.Served `json:"serving"`
	// Until is that of the history.Past that a rollback went to, or 0.
	Until int64 `json:"until,omitempty"`
	// Request tells a client's second try from a second rollback.
	Request string `json:"request,omitempty"`
}

// Set is all pins at one instant. It is never changed, only replaced, and is nil if there are none.
type Set struct {
	Format int            `json:"format"`
	Envs   map[string]Pin `json:"envs"`
}

// All returns the pins by environment.
func (s *Set) All() map[string]Pin {
	if s == nil {
		return nil
	}
	return s.Envs
}

// Tips returns the commits that the store with this key must keep.
func (s *Set) Tips(key string) (tips []store.Tip) {
	for _, pin := range s.All() {
		for _, served := range pin.Serving {
			if served.Store == key {
				tips = append(tips, served.Tip)
			}
		}
	}
	return tips
}

// Board is the pins of one daemon's cache.
type Board struct {
	current  atomic.Pointer[Set]
	mu       sync.Mutex
	file     *store.Record[Set]
	isLoaded bool
}

// NewBoard does not touch the disk. ownsCache is as for store.Open.
func NewBoard(dir store.Dir, ownsCache func() bool) *Board {
	return &Board{file: store.NewRecord[Set](dir, "pins.json", ownsCache)}
}

// Load must succeed before anything is served. It fails if the file and its
// spare are both damaged, since going on would deploy what somebody held back.
func (b *Board) Load() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isLoaded {
		return nil
	}
	set, err := b.file.Read(func(set *Set) bool { return set.Envs != nil })
	if err != nil {
		return fmt.Errorf("cannot read which environments are pinned: %w. Delete that file to serve the newest commits", err)
	}
	b.current.Store(set)
	b.isLoaded = true
	return nil
}

// Current costs a request one atomic load.
func (b *Board) Current() *Set { return b.current.Load() }

// Put takes nil to lift a pin. The change is durable before anyone sees it.
func (b *Board) Put(env string, pin *Pin) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := &Set{Format: store.Format, Envs: map[string]Pin{}}
	maps.Copy(next.Envs, b.Current().All())
	if delete(next.Envs, env); pin != nil {
		next.Envs[env] = *pin
	}
	if len(next.Envs) == 0 {
		next = nil
	}
	if err := b.file.Write(next); err != nil {
		return err
	}
	b.current.Store(next)
	return nil
}

// Mend rewrites the file from memory where the disk differs, and says what it mended.
func (b *Board) Mend() ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.file.Mend()
}
