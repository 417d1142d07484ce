// Package bounded has containers with a limit in bytes. It knows nothing of what they hold.
package bounded

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache drops the least recently used values while all together cost more than its budget.
// It keeps the newest whatever that costs. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	cost func(V) int

	mu     sync.Mutex
	values *simplelru.LRU[K, V]
	left   int
}

// New returns an empty Cache. A value's cost must not change.
func New[K comparable, V any](budget int, cost func(V) int) *Cache[K, V] {
	c := &Cache[K, V]{cost: cost, left: budget}
	c.values, _ = simplelru.NewLRU(math.MaxInt, func(_ K, value V) { c.left += cost(value) }) // fails only for a size below one
	return c
}

// Get counts as a use.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Get(key)
}

// Add replaces the key's value.
func (c *Cache[K, V]) Add(key K, value V) {
	cost := c.cost(value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	c.values.Add(key, value)
	c.left -= cost
	for c.left < 0 && c.values.Len() > 1 {
		c.values.RemoveOldest()
	}
}

// Keys returns them from the least to the most recently used.
func (c *Cache[K, V]) Keys() []K {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Keys()
}

// Remove reports whether the key was there.
func (c *Cache[K, V]) Remove(key K) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Remove(key)
}
