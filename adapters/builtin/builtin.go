// Package builtin is the site that has no scheduler of its own: a pool of cores
// or other counted resources, for which Parley's slot table is the authority.
package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// The limits keep a pool's totals, and sums of them, within 64 bits.
const (
	maxCount  = 1 << 24
	maxMemory = 1 << 60
)

// Site is a built-in site.
type Site struct{ pool adapters.Pool }

// New returns a site with the pool's capacity. Nodes have one core unless the
// pool says otherwise.
func New(pool adapters.Pool) (*Site, error) {
	pool.CoresPerNode = cmp.Or(pool.CoresPerNode, 1)
	switch {
	case pool.Nodes < 0 || pool.Nodes > maxCount:
		return nil, fmt.Errorf("nodes must be from 0 to %d", maxCount)
	case pool.CoresPerNode < 0 || pool.CoresPerNode > maxCount:
		return nil, fmt.Errorf("cores_per_node must be from 1 to %d", maxCount)
	case pool.MemoryPerNode < 0 || pool.MemoryPerNode > maxMemory/max(1, pool.Nodes):
		return nil, errors.New("memory_per_node must come to at most 1 EiB in all")
	case pool.Nodes == 0 && len(pool.Resources) == 0:
		return nil, errors.New("it has nothing to book: give it nodes or resources")
	}
	for name, amount := range pool.Resources {
		if name == api.Cores || name == api.Nodes || name == api.Memory {
			return nil, fmt.Errorf("%q cannot be one of the resources: use nodes, cores_per_node or memory_per_node", name)
		}
		if amount < 1 || amount > maxMemory {
			return nil, fmt.Errorf("the amount of %s must be from 1 to %d", name, maxMemory)
		}
	}
	return &Site{pool}, nil
}

// Survey implements adapters.Site.
func (s *Site) Survey(context.Context) (*adapters.Survey, error) {
	return &adapters.Survey{Pool: &s.pool}, nil
}
