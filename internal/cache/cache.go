// Package cache keeps recently used values whose sizes differ widely, such as
// parsed offers. It bounds their total weight instead of their number.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache drops its least recently used values once they weigh too much together.
// It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit int

	mu      sync.Mutex
	entries *simplelru.LRU[K, entry[V]]
	weight  int
}

type entry[V any] struct {
	value  V
	weight int
}

// New returns a cache whose values weigh at most limit together. The newest value
// is kept even if it alone weighs more.
func New[K comparable, V any](limit int) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit}
	// NewLRU fails only for a size that is not positive.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, dropped entry[V]) { c.weight -= dropped.weight })
	return c
}

// Get returns the value of a key, if it is kept.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.entries.Get(key)
	return found.value, ok
}

// Put keeps a value in place of any that the key had.
func (c *Cache[K, V]) Put(key K, value V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, entry[V]{value, weight})
	c.weight += weight
	for c.weight > c.limit && c.entries.Len() > 1 {
		c.entries.RemoveOldest()
	}
}

// Remove drops the value of a key, if it is kept.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
