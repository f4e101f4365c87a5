package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

const (
	// How long what seldom changes is used before it is read again.
	keepAccounting = 30 * time.Second
	keepSetAside   = 10 * time.Minute
)

// layout is what the cluster has and allows, as one survey found it. It never changes.
type layout struct {
	settings   settings
	records    map[string]record // of the partitions
	nodes      []*node
	byName     map[string]*node
	offered    []partition
	accounting *accounting // nil if the cluster enforces none
	// unread says what could not be read. Bookings go on without it, and a job that is kept waiting says why.
	unread     []string
	startDelay int64
	bootTime   int64 // zero for Slurm's ResumeTimeout
}

// memo keeps the result of a read that is slow, or that may fail.
type memo[T any] struct {
	mu    sync.Mutex
	value T
	err   error
	at    time.Time
	boot  int64
}

// get reads again if the controller has restarted, or the result is older than
// keep. After a failure it returns the last good value, with the error.
func (m *memo[T]) get(boot int64, keep time.Duration, read func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil && m.boot == boot && time.Since(m.at) < keep {
		return m.value, nil
	}
	value, err := read()
	m.err = err
	if err == nil {
		m.value = value
		m.at = time.Now()
		m.boot = boot
	}
	return m.value, err
}

func (m *memo[T]) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at = time.Time{}
}

// knownLayout returns the layout that the last survey found, or else reads it.
func (c *Cluster) knownLayout(ctx context.Context) (*layout, error) {
	if known := c.layout.Load(); known != nil {
		return known, nil
	}
	s, err := c.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	return c.readLayout(ctx, s)
}

// layoutFor returns a layout that has a run's nodes. A process that has made no survey,
// and exists only to launch the run, reads just those and the run's user.
func (c *Cluster) layoutFor(ctx context.Context, r *adapters.Run) (*layout, error) {
	if known := c.layout.Load(); known != nil {
		return known, nil
	}
	s, err := c.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	narrow := &Cluster{config: c.config, tools: c.tools}
	narrow.config.Users = map[string]adapters.User{r.User.Name: r.User}
	return narrow.readLayout(ctx, s, r.Claim.Hosts...)
}

// readLayout reads the named nodes or, with no names, all of them.
func (c *Cluster) readLayout(ctx context.Context, s settings, hosts ...string) (*layout, error) {
	l := &layout{settings: s, byName: map[string]*node{}, startDelay: c.startDelay(), bootTime: int64(c.config.BootTime.Seconds())}
	var (
		group                                   errgroup.Group
		defaultPartition                        string
		kept                                    map[string]setAside
		partitionsErr, keptErr, accountingError error
	)
	group.Go(func() (err error) {
		l.nodes, defaultPartition, err = c.readNodes(ctx, hosts...)
		return err
	})
	group.Go(func() error {
		l.records, partitionsErr = c.partitions.get(s.boot(), 0, func() (map[string]record, error) { return c.readPartitions(ctx) })
		kept, keptErr = c.setAside.get(s.boot(), keepSetAside, func() (map[string]setAside, error) { return c.readSetAside(ctx, hosts) })
		return nil
	})
	if s.enforces("associations") {
		l.accounting, accountingError = c.accounting.get(s.boot(), keepAccounting, func() (*accounting, error) { return c.readAccounting(ctx, s["ClusterName"]) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	l.noteUnread("the partitions' limits", partitionsErr)
	l.noteUnread("what the nodes keep for the system", keptErr)
	l.noteUnread("the limits of accounts and QOS", accountingError)
	for _, n := range l.nodes {
		n.cpus = max(1, n.cpus-kept[n.name].cpus)
		n.memory = max(0, n.memory-kept[n.name].memory)
		l.byName[n.name] = n
	}
	names := c.config.Partitions
	if len(names) == 0 {
		names = []string{defaultPartition}
	}
	for _, name := range names {
		if len(hosts) == 0 && l.firstIn(name) == nil {
			return nil, fmt.Errorf("sinfo shows no nodes in the partition %s", cmp.Or(name, "that is the default"))
		}
		l.offered = append(l.offered, l.partition(name))
	}
	c.layout.Store(l)
	return l, nil
}

func (c *Cluster) readPartitions(ctx context.Context) (map[string]record, error) {
	out, err := c.tools.Run(ctx, "scontrol", "--all", "--oneliner", "show", "partition")
	if err != nil {
		return nil, err
	}
	return parsePartitions(out)
}

func (l *layout) noteUnread(what string, err error) {
	if err != nil {
		l.unread = append(l.unread, fmt.Sprintf("Parley cannot read %s (%v)", what, err))
	}
}

func (l *layout) partition(name string) partition {
	return partition{record: l.records[name], name: name, cluster: l.settings}
}

// offering returns the partitions on offer that have all of the hosts.
func (l *layout) offering(hosts ...string) []partition {
	return slices.DeleteFunc(slices.Clone(l.offered), func(p partition) bool {
		return slices.ContainsFunc(hosts, func(host string) bool {
			n := l.byName[host]
			return n == nil || !slices.Contains(n.partitions, p.name)
		})
	})
}

// cpusPerUnit returns how many of a node's CPUs Parley counts as a core: those that
// one task of a job takes.
func (l *layout) cpusPerUnit(n *node) int64 {
	if n != nil && l.settings.oneTaskPerCore() {
		return n.cpusPerCore
	}
	return 1
}

// describe returns a node as the planner sees it, through the given partitions.
func (l *layout) describe(n *node, through []partition) adapters.Node {
	unit := l.cpusPerUnit(n)
	described := adapters.Node{Name: n.name, Resources: n.gpus, Down: n.down(), Grain: n.cpusPerCore / unit, Parts: adapters.Parts{Cores: true}}
	for _, p := range through {
		cpus := min(n.cpus, cmp.Or(optionalNumber(p.get("MaxCPUsPerNode")), n.cpus))
		memory := n.memory
		if perCPU, _ := p.memory("MaxMem"); perCPU > 0 {
			memory = min(memory, cpus*perCPU)
		}
		described.Cores = max(described.Cores, 1, cpus/unit)
		described.Memory = max(described.Memory, memory)
		described.Parts.Cores = described.Parts.Cores && p.sharesReservations()
		if !p.sharesNodes() {
			described.Grain = 0
		}
	}
	described.Grain = min(described.Grain, described.Cores)
	if !described.Parts.Cores {
		return described
	}
	described.Parts.Memory = n.memory == 0 || l.rationsMemory(n)
	if l.settings.reservesGPUs(n.hardware) {
		described.Parts.CoresWithGPUs = described.Grain
		if !n.gpusTied { // Slurm then adds a core of every socket
			described.Parts.CoresWithGPUs = min(described.Cores, described.Grain*n.sockets)
		}
	}
	return described
}

// rationsMemory reports whether no job on a node can take more memory than its CPUs' share.
// Slurm reserves no memory, so nothing else keeps any for a part of the node.
func (l *layout) rationsMemory(n *node) bool {
	return !slices.ContainsFunc(n.partitions, func(name string) bool {
		p := l.partition(name)
		perCPU, _ := p.memory("MaxMem")
		return !p.countsMemory() || perCPU == 0 || perCPU*n.cpus > n.memory
	})
}

// bootSeconds returns how long a node may take until it can run a job, if it is not up.
func (l *layout) bootSeconds(n *node) int64 {
	stopping := strings.ContainsAny(n.state, "%!") || n.state == "powering_down"
	booting := strings.HasSuffix(n.state, "#") || n.state == "powering_up"
	if !stopping && !booting && !n.poweredDown() {
		return 0
	}
	var longest int64
	for _, name := range n.partitions {
		p := l.partition(name)
		seconds := cmp.Or(l.bootTime, p.timeout("ResumeTimeout"))
		if stopping {
			seconds += p.timeout("SuspendTimeout")
		}
		longest = max(longest, seconds)
	}
	return longest
}

// describeAll returns the nodes on offer, and their neighbours in the partitions in which jobs wait.
func (l *layout) describeAll(queued []adapters.Job) (nodes, neighbours []adapters.Node) {
	relevant := map[string]bool{}
	for _, p := range l.offered {
		relevant[p.name] = true
	}
	for _, j := range queued {
		relevant[j.Partition] = true
	}
	var last *node
	var described adapters.Node
	var onOffer bool
	for _, n := range l.nodes {
		if last == nil || !n.resembles(last) { // reading a partition's settings for each of 10,000 nodes would be slow
			last = n
			through := l.offering(n.name)
			onOffer = len(through) > 0
			if !onOffer {
				through = []partition{l.partition(n.partitions[0])}
			}
			described = l.describe(n, through)
			described.Partitions = slices.DeleteFunc(slices.Clone(n.partitions), func(name string) bool { return !relevant[name] })
		}
		one := described
		one.Name = n.name
		one.Down = n.down()
		one.BootSeconds = l.bootSeconds(n)
		if len(relevant) == 1 {
			one.Partitions = nil
		}
		if onOffer {
			nodes = append(nodes, one)
		} else if len(described.Partitions) > 0 {
			neighbours = append(neighbours, one)
		}
	}
	return nodes, neighbours
}

func (n *node) resembles(o *node) bool {
	return n.cpus == o.cpus && n.cpusPerCore == o.cpusPerCore && n.sockets == o.sockets && n.memory == o.memory &&
		n.gpusTied == o.gpusTied && maps.Equal(n.gpus, o.gpus) && slices.Equal(n.partitions, o.partitions)
}

// firstIn returns a node of a partition, or nil.
func (l *layout) firstIn(partition string) *node {
	if i := slices.IndexFunc(l.nodes, func(n *node) bool { return slices.Contains(n.partitions, partition) }); i >= 0 {
		return l.nodes[i]
	}
	return nil
}

// limits returns all that binds a user's jobs in a partition, in Parley's units.
func (l *layout) limits(user adapters.User, p partition) adapters.Limits {
	limits := l.accounting.limits(user, p)
	limits.Closed = cmp.Or(p.closed(), limits.Closed)
	limits.Bounds = l.convert(limits.Bounds, p)
	return limits
}

// convert counts cores as Parley does, and allows for the delay that is added to a program's time.
func (l *layout) convert(bounds []adapters.Bound, p partition) []adapters.Bound {
	for i, b := range bounds {
		switch b.Resource {
		case api.Cores:
			bounds[i].Amount /= l.cpusPerUnit(l.firstIn(p.name))
		case adapters.Seconds:
			bounds[i].Amount += l.startDelay
		}
	}
	return bounds
}

// describePartitions returns the partitions on offer, with the limits of each client.
func (l *layout) describePartitions(users map[string]adapters.User) []adapters.Partition {
	var all []adapters.Partition
	for _, p := range l.offered {
		own := map[string]adapters.Limits{}
		common := l.convert(p.bounds(nil), p)
		for client, user := range users {
			own[client] = l.limits(user, p)
			common = slices.DeleteFunc(common, func(b adapters.Bound) bool { return !slices.Contains(own[client].Bounds, b) })
		}
		for client, limits := range own {
			limits.Bounds = slices.DeleteFunc(limits.Bounds, func(b adapters.Bound) bool { return slices.Contains(common, b) })
			if p.closed() != "" {
				limits.Closed = ""
			}
			own[client] = limits
		}
		maps.DeleteFunc(own, func(_ string, limits adapters.Limits) bool { return limits.Closed == "" && len(limits.Bounds) == 0 })
		all = append(all, adapters.Partition{Name: p.name, Limits: adapters.Limits{Closed: p.closed(), Bounds: common}, Clients: own})
	}
	return all
}

// threadsNote tells users if the cores of the nodes on offer are threads.
func (l *layout) threadsNote(nodes []adapters.Node) string {
	for _, described := range nodes {
		n := l.byName[described.Name]
		if threads := n.cpusPerCore / l.cpusPerUnit(n); threads > 1 {
			return fmt.Sprintf("it counts threads as cores, as Slurm's CPUs do: %d to a physical core", threads)
		}
	}
	return ""
}
