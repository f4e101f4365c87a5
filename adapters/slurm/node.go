package slurm

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement/api"
)

// node is a node as Slurm has it. Its CPUs are threads, unless slurm.conf counts only cores.
type node struct {
	name       string
	state      string
	partitions []string
	hardware
}

// hardware is what the nodes on one line of sinfo's have in common.
type hardware struct {
	cpus, cpusPerCore, sockets int64
	memory                     int64 // bytes; zero if slurm.conf gives none
	gpus                       api.Amounts
	gpusTied                   bool // to sockets
}

// nodeFormat asks for the names, partition, state, CPUs, memory, generic resources,
// threads of a core, oversubscription, sockets and cores of a socket.
const nodeFormat = "%N|%P|%T|%c|%m|%G|%Z|%h|%X|%Y"

var (
	// A star marks a node that does not answer. All are unknown just after a restart.
	usableState = regexp.MustCompile(`^unknown|^(idle|alloc|mix|comp|resv|reserved|maint|plan|power|blocked)[^*]*$`)
	gpuCount    = regexp.MustCompile(`(?:^|,)gpu(?::([^:,(]+))?:(\d+)(\(S:)?`)
)

func (n *node) down() bool { return !usableState.MatchString(n.state) }

func (n *node) poweredDown() bool {
	return strings.HasSuffix(n.state, "~") || n.state == "powered_down"
}

// readNodes returns the named nodes or, with no names, all of them. Sinfo prints one
// line for all nodes that are alike.
func (c *Cluster) readNodes(ctx context.Context, names ...string) (nodes []*node, defaultPartition string, err error) {
	args := []string{"--noheader", "--all", "--exact", "--format=" + nodeFormat}
	if len(names) > 0 {
		args = append(args, "--nodes="+foldHosts(names))
	}
	out, err := c.tools.Run(ctx, "sinfo", args...)
	if err != nil {
		return nil, "", err
	}
	return parseNodes(out)
}

func parseNodes(out string) (nodes []*node, defaultPartition string, _ error) {
	byName := map[string]*node{}
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) < 8 {
			return nil, "", command.Unreadable("sinfo", line)
		}
		partition, isDefault := strings.CutSuffix(f[1], "*")
		if isDefault {
			defaultPartition = partition
		}
		names, err := expandHosts(f[0])
		kind, readable := parseHardware(f)
		if err != nil || !readable && len(names) > 0 {
			return nil, "", command.Unreadable("sinfo", line)
		}
		for _, name := range names {
			n := byName[name]
			if n == nil {
				n = &node{name: name, state: f[2], hardware: kind}
				byName[name] = n
				nodes = append(nodes, n)
			}
			n.partitions = append(n.partitions, partition)
		}
	}
	if len(nodes) == 0 {
		return nil, "", command.Unreadable("sinfo", out)
	}
	slices.SortFunc(nodes, func(a, b *node) int { return compareHosts(a.name, b.name) })
	return nodes, defaultPartition, nil
}

func parseHardware(f []string) (h hardware, readable bool) {
	var number command.Numbers
	h = hardware{cpus: number.Int(f[3]), cpusPerCore: max(1, number.Int(f[6])), sockets: 1}
	if mebibytes := number.Int(f[4]); mebibytes > 1 { // 1 means not configured
		h.memory = mebibytes << 20
	}
	if len(f) >= 10 {
		h.sockets = max(1, number.Int(f[8]))
		h.cpusPerCore = min(h.cpusPerCore, max(1, h.cpus/(h.sockets*max(1, number.Int(f[9])))))
	}
	for _, found := range gpuCount.FindAllStringSubmatch(f[5], -1) {
		count := number.Int(found[2])
		if count == 0 {
			continue
		}
		if h.gpus == nil {
			h.gpus = api.Amounts{}
		}
		h.gpus[adapters.GPUs] += count
		if found[1] != "" && found[1] != "no_consume" {
			h.gpus[adapters.GPUs+":"+found[1]] += count
		}
		h.gpusTied = h.gpusTied || found[3] != ""
	}
	return h, !number.Failed && h.cpus > 0
}

// compareHosts puts n2 before n10.
func compareHosts(a, b string) int {
	stemA := strings.TrimRight(a, "0123456789")
	stemB := strings.TrimRight(b, "0123456789")
	return cmp.Or(strings.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// setAside is what a node keeps for the system, with CoreSpecCount or MemSpecLimit.
type setAside struct{ cpus, memory int64 }

// readSetAside lists the named nodes, or all of them, in full. That is slow, but sinfo does not show these.
func (c *Cluster) readSetAside(ctx context.Context, names []string) (map[string]setAside, error) {
	args := []string{"--all", "--oneliner", "show", "node"}
	if len(names) > 0 {
		args = append(args, foldHosts(names))
	}
	out, err := c.tools.Run(ctx, "scontrol", args...)
	return parseSetAside(out), err
}

func parseSetAside(out string) map[string]setAside {
	all := map[string]setAside{}
	for line := range strings.Lines(out) {
		r := record(line)
		kept := setAside{memory: optionalNumber(r.get("MemSpecLimit")) << 20}
		if effective := optionalNumber(r.get("CPUEfctv")); effective > 0 {
			kept.cpus = max(0, optionalNumber(r.get("CPUTot"))-effective)
		}
		if kept != (setAside{}) {
			all[r.get("NodeName")] = kept
		}
	}
	return all
}

// oneGPUType reports whether it makes no difference which of its GPUs a reservation gets.
func (h hardware) oneGPUType() bool {
	for _, count := range h.gpus {
		if count != h.gpus[adapters.GPUs] {
			return false
		}
	}
	return true
}

// gpuTRES returns Slurm's names for the node's GPUs: with their type, and without. In
// 24.11 a reservation keeps out only the jobs that ask by a name that it has.
func (h hardware) gpuTRES() []string {
	var names []string
	for _, resource := range slices.Sorted(maps.Keys(h.gpus)) {
		names = append(names, "gres/gpu"+strings.TrimPrefix(resource, adapters.GPUs))
	}
	return names
}
