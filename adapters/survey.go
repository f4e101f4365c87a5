package adapters

import (
	"slices"

	"parley.example/parley/agreement/api"
)

// Survey is the state of a site at one moment. It has a Pool or Nodes.
type Survey struct {
	Pool  *Pool  `json:"pool,omitzero"`
	Nodes []Node `json:"nodes,omitempty"`
	// Partitions are the queues on offer. A job runs within one of them.
	Partitions []Partition `json:"partitions,omitempty"`
	// Neighbours are nodes that are not on offer, but may take some of the Queued jobs.
	Neighbours []Node `json:"neighbours,omitempty"`
	// Cluster identifies the scheduler. Sites with the same one may have nodes in common.
	Cluster string `json:"cluster,omitzero"`

	Reservations []Reservation `json:"reservations,omitempty"`
	// Floating reservations keep a fixed time ahead of now. Nothing new can be booked
	// where they are, but they never begin, and so displace nothing.
	Floating []Claim `json:"floating,omitempty"`
	Running  []Job   `json:"running,omitempty"` // and those that wait in one of our reservations
	Queued   []Job   `json:"queued,omitempty"`  // those that wait only for room, next to start first

	// Boot is when the scheduler last started, and Forgets is how many seconds
	// of answered calls it may lose in a crash.
	Boot    int64 `json:"boot,omitzero"`
	Forgets int64 `json:"forgets,omitzero"`
	// Gap is how many seconds it keeps free between two bookings of a node.
	Gap int64 `json:"gap,omitzero"`
	// Notes tell the site's users what its numbers do not, such as that its cores are threads.
	Notes []string `json:"notes,omitempty"`

	// Policy and Clients are set by a site that enforces its own: only those
	// clients may book there, and Reserve is given their names as the User.
	Policy  *Policy  `json:"policy,omitzero"`
	Clients []string `json:"clients,omitempty"`
	// LeasesOnly is set by another Parley that lets us book only what we have leased.
	LeasesOnly bool `json:"-"`
	// Skew is how many seconds the site's clock is ahead of ours.
	Skew int64 `json:"skew,omitzero"`
}

// Pool is capacity that is only counted: no task is tied to a node.
type Pool struct {
	Nodes         int64       `json:"nodes,omitzero"`
	CoresPerNode  int64       `json:"cores_per_node,omitzero"`
	MemoryPerNode int64       `json:"memory_per_node,omitzero"` // bytes; zero if memory is not counted
	Resources     api.Amounts `json:"resources,omitempty"`
}

// GPUs is the resource that counts GPUs of any type. Those of one type are also
// counted under a name such as "gpus:a100".
const GPUs = "gpus"

// Node is a machine that is reserved by name. Its amounts are those that jobs may use.
type Node struct {
	Name      string      `json:"name,omitzero"`
	Cores     int64       `json:"cores,omitzero"`
	Memory    int64       `json:"memory,omitzero"` // bytes; zero if unknown
	Resources api.Amounts `json:"resources,omitempty"`
	Down      bool        `json:"down,omitzero"`
	// BootSeconds is how long it may take to come up, if it is powered down or booting.
	BootSeconds int64 `json:"boot_seconds,omitzero"`
	// Grain is how many cores a job is given at a time, or zero if it gets them all.
	Grain int64 `json:"grain,omitzero"`
	// Parts says what a reservation can have a part of. The zero value is for a node that is reserved whole.
	Parts Parts `json:"parts,omitzero"`
	// Partitions names those that it is in. It is empty at a site that has only one.
	Partitions []string `json:"partitions,omitempty"`
	// Clients and Wages are for a node that has an owner of its own: whom it works
	// for, where "*" is anyone, and who is paid what for it.
	Clients []string `json:"-"`
	Wages   []Wage   `json:"-"`

	neighbour bool // it is one of a survey's Neighbours
}

// Parts is what a scheduler can keep for one reservation while others use the same node.
type Parts struct {
	// Cores is set if cores can be reserved, a Grain at a time.
	Cores bool `json:"cores,omitzero"`
	// Memory is set if no job can take more memory than is in proportion to its cores.
	Memory bool `json:"memory,omitzero"`
	// CoresWithGPUs is the fewest cores that are reserved with any GPU. It is zero if
	// GPUs cannot be reserved.
	CoresWithGPUs int64 `json:"cores_with_gpus,omitzero"`
}

// in reports whether the node is in a partition. Every node is in "".
func (n *Node) in(partition string) bool {
	return partition == "" || len(n.Partitions) == 0 || slices.Contains(n.Partitions, partition)
}

// Wage is what somebody is paid for an hour.
type Wage struct {
	Payee  string    `json:"payee"`
	Hourly api.Money `json:"hourly"`
}

// Names returns the names of nodes.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

// Job is the shape of somebody's batch job.
type Job struct {
	Nodes     int64    `json:"nodes,omitzero"`
	Cores     int64    `json:"cores,omitzero"`
	GPUs      int64    `json:"gpus,omitzero"`
	Exclusive bool     `json:"exclusive,omitzero"` // it shares no node
	Seconds   int64    `json:"seconds,omitzero"`   // its time limit or, once it runs, what is left of that
	Hosts     []string `json:"hosts,omitempty"`    // where it runs
	Partition string   `json:"partition,omitzero"` // where it waits
	Submitted int64    `json:"submitted,omitzero"`
	// Reservation is the key of the one that it is in, with which it is counted.
	Reservation string `json:"reservation,omitzero"`
}
