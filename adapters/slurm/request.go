package slurm

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// request is what a run's job asks Slurm for. A job gets only what it asks for, even
// in a reservation of whole nodes.
type request struct {
	*adapters.Run
	layout    *layout
	partition partition
	limits    adapters.Limits
	nodes     []adapters.Node
}

// requestFor takes the first partition whose limits allow the job, or else the first that has its nodes.
func (l *layout) requestFor(r *adapters.Run) (request, error) {
	partitions := l.offering(r.Claim.Hosts...)
	if len(partitions) == 0 || len(r.Claim.Hosts) == 0 {
		return request{}, fmt.Errorf("no partition on offer has the nodes %s", foldHosts(r.Claim.Hosts))
	}
	partitions = namedPartition(r, partitions)
	allows := func(p partition) bool { return l.limits(r.User, p).Check(r.Claim) == nil }
	chosen := partitions[max(0, slices.IndexFunc(partitions, allows))]
	q := request{Run: r, layout: l, partition: chosen, limits: l.limits(r.User, chosen)}
	for _, host := range r.Claim.Hosts {
		q.nodes = append(q.nodes, l.describe(l.byName[host], []partition{chosen}))
	}
	return q, nil
}

// args returns sbatch's arguments. The time limit stops short of the deadline, and
// Poll raises it once the job runs.
func (q request) args(now int64) []string {
	minutes := min(defaultMinutes(slottable.Span{Start: now, End: q.Deadline}, q.layout.startDelay), q.layout.mostMinutes(q.limits))
	args := []string{
		"--job-name=" + q.Key, "--reservation=" + q.Reservation, "--no-requeue", "--chdir=/", "--output=/dev/null",
		"--nodelist=" + foldHosts(q.Claim.Hosts), fmt.Sprint("--nodes=", len(q.nodes)), fmt.Sprint("--time=", minutes),
		"--ignore-pbs", // sbatch would take a #PBS line for an option, even inside the client's quoted text
	}
	if script := scriptOf(q.Run); script != nil {
		return slices.Concat(args, q.scriptArgs(script), q.memoryArgs(), q.gpuArgs())
	}
	return slices.Concat(args, q.shapeArgs(), q.memoryArgs(), q.gpuArgs())
}

// mostMinutes returns the longest time limit that Slurm allows.
func (l *layout) mostMinutes(limits adapters.Limits) int64 {
	most := int64(math.MaxInt64)
	for _, b := range limits.Bounds {
		if b.Resource == adapters.Seconds {
			most = min(most, max(1, (b.Amount-l.startDelay)/minute))
		}
	}
	return most
}

func (q request) limited(resource string) bool {
	return slices.ContainsFunc(q.limits.Bounds, func(b adapters.Bound) bool { return b.Resource == resource && b.Scope != adapters.LeastPerJob })
}

// cores returns the cores of all of the job's nodes, and of the smallest.
func (q request) cores() (all, fewest int64) {
	fewest = q.nodes[0].Cores
	for _, n := range q.nodes {
		all += n.Cores
		fewest = min(fewest, n.Cores)
	}
	return all, fewest
}

// shapeArgs asks for a task for each core that the client asked for. If the claim has
// more cores than that, the tasks share them out, unless a limit counts them.
func (q request) shapeArgs() []string {
	all, fewest := q.cores()
	nodes := int64(len(q.nodes))
	held := min(all, cmp.Or(q.Claim.Cores, all))
	tasks := max(nodes, min(held, cmp.Or(q.Claim.Processes, held)))
	cpusPerTask := int64(1)
	if !q.limited(api.Cores) {
		cpusPerTask = max(1, min(fewest, held/nodes)/ceilDiv(tasks, nodes))
	}
	// Naming the CPUs of a task also overrides DefCpuPerGPU, which could ask for more than is reserved.
	args := []string{fmt.Sprint("--ntasks=", tasks), fmt.Sprint("--cpus-per-task=", cpusPerTask)}
	if nodes > 1 && tasks%nodes == 0 && tasks/nodes <= fewest {
		args = append(args, fmt.Sprint("--ntasks-per-node=", tasks/nodes))
	}
	return args
}

// memoryArgs asks for the memory that was agreed. With none agreed, a job on whole nodes
// asks for all of theirs, and one on a part of a node leaves others their share.
func (q request) memoryArgs() []string {
	least := slices.MinFunc(q.nodes, func(a, b adapters.Node) int { return cmp.Compare(a.Memory, b.Memory) }).Memory
	each := ceilDiv(q.Claim.Memory, int64(len(q.nodes)))
	all, _ := q.cores()
	whole := q.Claim.Cores >= all
	defaultPerCPU, _ := q.partition.memory("DefMem")
	switch {
	case least == 0: // slurm.conf gives none, so Slurm would refuse any amount
		return nil
	case 0 < each && each <= least:
		return []string{fmt.Sprintf("--mem=%dM", min(least>>20, ceilDiv(each, 1<<20)))}
	case each > least || whole && !q.limited(api.Memory):
		return []string{"--mem=0"}
	case whole || defaultPerCPU > 0 || !q.partition.countsMemory():
		return nil
	}
	return []string{fmt.Sprintf("--mem=%dM", max(1, least/all*q.Claim.Cores>>20))}
}

// gpuArgs asks for the same GPUs on each node if it can, since only cons_tres takes a total.
func (q request) gpuArgs() []string {
	nodes := int64(len(q.nodes))
	wanted := map[string]int64{"": adapters.CountGPUs(q.Claim.Resources)} // by type
	types := []string{""}
	for _, r := range q.Claim.Resources {
		if gpuType, typed := adapters.GPUType(r.Name); typed {
			wanted[gpuType] = r.Amount
			wanted[""] -= r.Amount
			types = append(types, gpuType)
		}
	}
	var perNode, totals []string
	even := true
	for _, gpuType := range types {
		count := wanted[gpuType]
		if count == 0 {
			continue
		}
		each := ceilDiv(count, nodes)
		resource := strings.TrimSuffix(adapters.GPUs+":"+gpuType, ":")
		lacks := func(n adapters.Node) bool { return n.Resources[resource] < each }
		even = even && (count%nodes == 0 || count < nodes) && !slices.ContainsFunc(q.nodes, lacks)
		amount := func(n int64) string { return strings.TrimPrefix(fmt.Sprint(gpuType, ":", n), ":") }
		perNode = append(perNode, "gpu:"+amount(each))
		totals = append(totals, amount(count))
	}
	switch {
	case len(totals) == 0:
		return nil
	case even:
		return []string{"--gres=" + strings.Join(perNode, ",")}
	}
	return []string{"--gpus=" + strings.Join(totals, ",")}
}
