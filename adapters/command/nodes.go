package command

import (
	"fmt"
	"slices"

	"parley.example/parley/adapters"
)

// Named returns the nodes with the given names, or ErrBusy if one is down or gone.
func Named(nodes []adapters.Node, names []string) ([]adapters.Node, error) {
	up := make(map[string]adapters.Node, len(nodes))
	for _, n := range nodes {
		if !n.Down {
			up[n.Name] = n
		}
	}
	named := make([]adapters.Node, len(names))
	for i, name := range names {
		named[i] = up[name]
		if named[i].Name == "" {
			return nil, fmt.Errorf("%w: the node %s is down or gone", adapters.ErrBusy, name)
		}
	}
	return named, nil
}

// Fewest returns how many nodes a job needs if it asks only for cores.
func Fewest(nodes []adapters.Node, cores int64) int64 {
	largest := slices.MaxFunc(nodes, func(a, b adapters.Node) int { return int(a.Cores - b.Cores) }).Cores
	return (cores + largest - 1) / largest
}
