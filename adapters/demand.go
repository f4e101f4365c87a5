package adapters

import (
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// Demand is what a task needs at whichever site it runs. Zero means no need.
type Demand struct {
	Nodes, Cores, CoresPerNode int64
	Memory, MemoryPerNode      int64 // bytes
	Exclusive                  bool  // shares no node
	Resources                  []agreement.Resource
	Prefer                     []string // nodes to take before others
	Spare                      int64    // as in a Claim
	// CoresPerProcess, if set, is how many of its Cores must be together on a node, for each of its processes.
	CoresPerProcess int64
	// Job is set if all of it is for one batch job, which a scheduler's limits on jobs then bind.
	Job bool
	// Partition, if set, is the only one whose nodes will do.
	Partition string
	// Queued is set if it stands for a job in the site's own queue, which Neighbours may serve too.
	Queued bool
}

// Equal reports whether two demands need the same.
func (d *Demand) Equal(o *Demand) bool {
	return d.Nodes == o.Nodes && d.Cores == o.Cores && d.CoresPerNode == o.CoresPerNode && d.Exclusive == o.Exclusive && d.Spare == o.Spare &&
		d.Memory == o.Memory && d.MemoryPerNode == o.MemoryPerNode && slices.Equal(d.Resources, o.Resources) &&
		d.Job == o.Job && d.CoresPerProcess == o.CoresPerProcess && d.Partition == o.Partition
}

// in returns the demand, confined to one partition.
func (d *Demand) in(partition string) *Demand {
	confined := *d
	confined.Partition = partition
	return &confined
}

// mayShare reports whether a part of one node could serve the demand. To ask for a
// node without saying how many cores of it is to ask for all of it.
func (d *Demand) mayShare() bool {
	return !d.Exclusive && (d.Nodes == 0 || d.Nodes == 1 && d.CoresPerNode > 0)
}

// claim returns the claim that serves the demand with some cores of the given nodes.
func (d *Demand) claim(span slottable.Span, nodes []*Node, cores int64) Claim {
	c := Claim{Span: span, Cores: cores, Hosts: make([]string, len(nodes)), Resources: withAllGPUs(d.Resources)}
	count := int64(len(nodes))
	for i, n := range nodes {
		c.Hosts[i] = n.Name
	}
	if nodes[0].Memory > 0 {
		c.Memory = max(d.Memory, count*d.MemoryPerNode)
	}
	if !d.Job {
		return c
	}
	c.Processes = min(cores, max(count, d.Cores, count*d.CoresPerNode))
	if d.Nodes > 0 && d.Cores == 0 && d.CoresPerNode == 0 {
		c.Processes = cores
	}
	return c
}

// GPUType returns the type in the name of a resource such as "gpus:a100", and whether it has one.
func GPUType(resource string) (string, bool) { return strings.CutPrefix(resource, GPUs+":") }

// IsGPU reports whether a resource is GPUs, of any type or of one.
func IsGPU(resource string) bool {
	_, typed := GPUType(resource)
	return typed || resource == GPUs
}

// CountGPUs returns how many GPUs the resources come to. Those of a type are among the GPUs.
func CountGPUs(resources []agreement.Resource) int64 {
	var all, typed int64
	for _, r := range resources {
		if r.Name == GPUs {
			all = r.Amount
		}
		if _, ok := GPUType(r.Name); ok {
			typed += r.Amount
		}
	}
	return max(all, typed)
}

// withAllGPUs adds the count of GPUs to resources that have only some of a type.
func withAllGPUs(resources []agreement.Resource) []agreement.Resource {
	count := CountGPUs(resources)
	if count == 0 || slices.ContainsFunc(resources, func(r agreement.Resource) bool { return r.Name == GPUs }) {
		return resources
	}
	return append([]agreement.Resource{{Name: GPUs, Amount: count}}, resources...)
}
