package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
)

// per is what an amount is counted for.
type per int

const (
	perJob per = iota
	perNode
	perRank
	perCore
	perGPU
)

// share is an amount for each of something.
type share struct {
	amount int64
	per    per
}

type gpuShare struct {
	share
	model string // empty for any
}

// gpuResource returns the name of the resource for GPUs of a model, which may be empty.
func gpuResource(model string) string {
	if model == "" {
		return adapters.GPUs
	}
	return adapters.GPUs + ":" + model
}

// shape is a job's size as a script states it. Zero is what it leaves unsaid.
type shape struct {
	nodes, ranks, ranksPerNode, ranksPerGPU      int64
	coresPerRank, coresPerGPU, leastCoresPerNode int64
	memory                                       share
	gpus                                         []gpuShare
	exclusive, overcommit                        bool
}

// counter returns the field that one of sbatch's options sets to a plain number, or nil.
func (s *shape) counter(option string) *int64 {
	return map[string]*int64{
		"ntasks": &s.ranks, "ntasks-per-node": &s.ranksPerNode, "tasks-per-node": &s.ranksPerNode, "ntasks-per-gpu": &s.ranksPerGPU,
		"cpus-per-task": &s.coresPerRank, "cpus-per-gpu": &s.coresPerGPU, "mincpus": &s.leastCoresPerNode,
	}[option]
}

// setGPUs replaces the GPUs that are counted in one way.
func (s *shape) setGPUs(scope per, gpus []gpuShare) {
	s.gpus = slices.DeleteFunc(s.gpus, func(g gpuShare) bool { return g.per == scope })
	for _, g := range gpus {
		if g.amount > 0 {
			s.gpus = append(s.gpus, g)
		}
	}
}

// gpusPer returns how many GPUs are stated for each of something.
func (s *shape) gpusPer(scope per) (n int64) {
	for _, g := range s.gpus {
		if g.per == scope {
			n += g.amount
		}
	}
	return n
}

// statesCores reports whether the script says anything of its nodes or its cores.
func (s *shape) statesCores() bool {
	return s.nodes+s.ranks+s.ranksPerNode+s.ranksPerGPU+s.coresPerRank+s.coresPerGPU+s.leastCoresPerNode > 0
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// times multiplies, and keeps an absurd product absurd without overflowing.
func times(a, b int64) int64 {
	if b > 0 && a > 2*workflow.MaxBytes/b {
		return 2 * workflow.MaxBytes
	}
	return a * b
}

// resize overrides the script's size with a task's own, as options on sbatch's command line
// would. A script of one rank keeps one rank, which gets the cores.
func (s *shape) resize(nodes, cores, coresPerNode int64) {
	oneRank := s.ranks <= 1 && s.ranksPerNode <= 1 && s.coresPerRank > 1
	if nodes > 0 {
		s.nodes = nodes
		if s.ranksPerNode > 0 || s.ranks < nodes {
			s.ranks = 0
		}
	}
	if cores+coresPerNode == 0 {
		return
	}
	s.ranksPerGPU = 0
	s.coresPerGPU = 0
	s.leastCoresPerNode = coresPerNode
	divisible := cmp.Or(coresPerNode, max(1, cores/max(1, nodes)))
	if oneRank || s.coresPerRank > divisible {
		s.coresPerRank = divisible
	}
	s.ranks = ceilDiv(cores, max(1, s.coresPerRank))
	s.ranksPerNode = coresPerNode / max(1, s.coresPerRank)
	if cores > 0 {
		s.nodes = nodes
	}
}

// complete works out the ranks and nodes that follow from the rest, by sbatch's rules. The nodes
// stay zero if the ranks may go anywhere. It returns a note if it had to assume something.
func (s *shape) complete() (note string, err error) {
	total, onEachNode := s.gpusPer(perJob), s.gpusPer(perNode)
	if s.nodes == 0 && total > 0 && onEachNode > 0 {
		s.nodes = ceilDiv(total, onEachNode)
	}
	if s.ranks == 0 && s.ranksPerNode == 0 {
		gpus := max(total, onEachNode*max(1, s.nodes))
		s.ranks = times(gpus, s.ranksPerGPU)
		if each := s.gpusPer(perRank); each > 0 {
			s.ranks = gpus / each
		}
	}
	switch {
	case s.nodes > 0 && s.ranks > 0:
		s.nodes = min(s.nodes, s.ranks)
	case s.nodes > 0:
	case s.ranksPerNode > 0:
		s.nodes = max(1, ceilDiv(s.ranks, s.ranksPerNode))
	case s.ranks <= 1 || s.overcommit:
		s.nodes = 1
	case onEachNode > 0 || s.leastCoresPerNode > 0:
		s.nodes = 1
		note = "the script asks for something on each node, and not for a number of nodes, so one is reserved"
	}
	if s.ranks > 0 && s.ranksPerNode > 0 {
		if s.ranks > s.nodes*s.ranksPerNode {
			return "", fmt.Errorf("%d nodes with %d ranks on each do not make %d ranks", s.nodes, s.ranksPerNode, s.ranks)
		}
		s.ranksPerNode = ceilDiv(s.ranks, s.nodes)
	}
	if s.coresPerGPU > 0 {
		if s.coresPerRank > 0 {
			return "", errors.New("only one of --cpus-per-task and --cpus-per-gpu may be given")
		}
		s.coresPerRank = ceilDiv(times(s.allGPUs(), s.coresPerGPU), s.allRanks())
	}
	if s.leastCoresPerNode > 0 {
		s.coresPerRank = max(s.coresPerRank, s.leastCoresPerNode/ceilDiv(s.allRanks(), s.nodes))
	}
	return note, nil
}

// The rest is for a shape that is complete.

func (s *shape) allRanks() int64 { return cmp.Or(s.ranks, s.nodes*max(1, s.ranksPerNode)) }

func (s *shape) allCores() int64 {
	if s.overcommit {
		return s.nodes * s.coresPerNode()
	}
	return max(times(s.allRanks(), max(1, s.coresPerRank)), s.nodes*s.leastCoresPerNode)
}

// coresPerNode is for the node with the most ranks.
func (s *shape) coresPerNode() int64 {
	ranks := ceilDiv(s.allRanks(), s.nodes)
	if s.overcommit {
		ranks = 1
	}
	return max(times(ranks, max(1, s.coresPerRank)), s.leastCoresPerNode)
}

// gpusByResource takes the larger where a script counts its GPUs in two ways.
func (s *shape) gpusByResource() map[string]count {
	all := map[string]count{}
	for _, g := range s.gpus {
		name := gpuResource(g.model)
		all[name] = max(all[name], count(s.total(g.share)))
	}
	return all
}

func (s *shape) allGPUs() int64 {
	var typed int64
	byResource := s.gpusByResource()
	for name, n := range byResource {
		if name != adapters.GPUs {
			typed += int64(n)
		}
	}
	return max(typed, int64(byResource[adapters.GPUs]))
}

func (s *shape) total(each share) int64 {
	switch each.per {
	case perNode:
		return times(each.amount, s.nodes)
	case perRank:
		return times(each.amount, s.allRanks())
	case perCore:
		return times(each.amount, s.allCores())
	case perGPU:
		return times(each.amount, s.allGPUs())
	}
	return each.amount
}
