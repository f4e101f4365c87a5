package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/passwd"
	"parley.example/parley/agreement/api"
)

// partition is one of the cluster's partitions, with the settings that it inherits.
type partition struct {
	record
	name    string
	cluster settings
}

func parsePartitions(out string) (map[string]record, error) {
	records := map[string]record{}
	for line := range strings.Lines(out) {
		if name := record(line).get("PartitionName"); name != "" {
			records[name] = record(line)
		}
	}
	if len(records) == 0 {
		return nil, command.Unreadable("scontrol show partition", out)
	}
	return records, nil
}

func (p partition) selectParameters() string {
	if own := p.get("SelectTypeParameters"); own != "" && own != "NONE" {
		return own
	}
	return p.cluster["SelectTypeParameters"]
}

// sharesNodes reports whether jobs are given cores, and not whole nodes or sockets.
func (p partition) sharesNodes() bool {
	parameters := p.selectParameters()
	byCore := slices.ContainsFunc(list(parameters), func(word string) bool {
		return slices.Contains([]string{"CR_CORE", "CR_CORE_MEMORY", "CR_CPU", "CR_CPU_MEMORY"}, word)
	})
	exclusive := p.get("OverSubscribe") == "EXCLUSIVE" || p.get("ExclusiveTopo") == "YES" || p.get("Exclusive") == "NODE" || p.get("Exclusive") == "TOPO"
	return strings.HasPrefix(p.cluster["SelectType"], "select/cons_") && byCore && !exclusive
}

// countsMemory reports whether a job waits until its node has the memory for it.
func (p partition) countsMemory() bool { return strings.Contains(p.selectParameters(), "MEMORY") }

// memory returns the bytes in a setting such as MaxMem: for each CPU or for a node,
// of which at most one is set. The partition's own replaces the cluster's.
func (p partition) memory(setting string) (perCPU, perNode int64) {
	perCPU = optionalNumber(p.get(setting + "PerCPU"))
	perNode = optionalNumber(p.get(setting + "PerNode"))
	if perCPU+perNode == 0 {
		perCPU = p.cluster.number(setting + "PerCPU")
		perNode = p.cluster.number(setting + "PerNode")
	}
	return perCPU << 20, perNode << 20
}

// sharesReservations reports whether a job can count on starting in a part of a node.
// It cannot if other users' jobs keep it out, or take all the memory unless told otherwise.
func (p partition) sharesReservations() bool {
	defaultPerCPU, _ := p.memory("DefMem")
	mostPerCPU, _ := p.memory("MaxMem")
	oneUser := p.get("ExclusiveUser") == "YES" || p.get("Exclusive") == "USER"
	return p.sharesNodes() && !oneUser && (!p.countsMemory() || defaultPerCPU > 0 || mostPerCPU > 0)
}

// timeout returns ResumeTimeout or SuspendTimeout, in seconds.
func (p partition) timeout(key string) int64 {
	return cmp.Or(optionalNumber(p.get(key)), p.cluster.number(key))
}

func (p partition) rule(key string) string {
	return fmt.Sprintf("%s=%s of the partition %s", key, p.get(key), p.name)
}

func (p partition) has(key string) string {
	return fmt.Sprintf("the partition %s has %s=%.100s", p.name, key, p.get(key))
}

// closed returns why the partition runs nobody's jobs, or "".
func (p partition) closed() string {
	if state := p.get("State"); state != "" && state != "UP" {
		return p.has("State")
	}
	return ""
}

// bounds returns the partition's limits on a job, but for those that the flags of
// the job's QOS lift. Its cores are Slurm's CPUs.
func (p partition) bounds(qosFlags []string) []adapters.Bound {
	var all []adapters.Bound
	add := func(key, liftedBy string, scope adapters.Scope, resource string, amount int64) {
		if amount > 0 && !slices.Contains(qosFlags, liftedBy) {
			all = append(all, adapters.Bound{Rule: p.rule(key), Scope: scope, Resource: resource, Amount: amount})
		}
	}
	var number command.Numbers
	if seconds := duration(&number, p.get("MaxTime")); !number.Failed && p.get("MaxTime") != "UNLIMITED" {
		add("MaxTime", "PartitionTimeLimit", adapters.MostPerJob, adapters.Seconds, seconds)
	}
	add("MaxNodes", "PartitionMaxNodes", adapters.MostPerJob, api.Nodes, optionalNumber(p.get("MaxNodes")))
	if least := optionalNumber(p.get("MinNodes")); least > 1 {
		add("MinNodes", "PartitionMinNodes", adapters.LeastPerJob, api.Nodes, least)
	}
	add("MaxCPUsPerNode", "", adapters.MostPerNode, api.Cores, optionalNumber(p.get("MaxCPUsPerNode")))
	if _, perNode := p.memory("MaxMem"); perNode > 0 {
		rule := fmt.Sprintf("MaxMemPerNode=%d in the partition %s", perNode>>20, p.name)
		all = append(all, adapters.Bound{Rule: rule, Scope: adapters.MostPerNode, Resource: api.Memory, Amount: perNode})
	}
	return all
}

// excludes returns why the partition refuses a user's jobs, or "". Lineage is the jobs'
// account and those above it, and qos is their QOS. Either may be unknown.
func (p partition) excludes(user adapters.User, lineage []string, qos string) string {
	names := func(key string, values ...string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return slices.Contains(list(p.get(key)), value) })
	}
	restricts := func(key string) bool { return p.get(key) != "" && p.get(key) != "ALL" }
	switch {
	case user.Name == "root" && p.get("DisableRootJobs") == "YES":
		return p.has("DisableRootJobs")
	case user.Name != "root" && p.get("RootOnly") == "YES":
		return p.has("RootOnly")
	case user.Name != "root" && restricts("AllowGroups") && !inAnyGroup(user, list(p.get("AllowGroups"))):
		return fmt.Sprintf("%s, and %s is not a member", p.has("AllowGroups"), user.Name)
	case len(lineage) > 0 && restricts("AllowAccounts") && !names("AllowAccounts", lineage...):
		return fmt.Sprintf("%s, not %s", p.has("AllowAccounts"), lineage[0])
	case len(lineage) > 0 && names("DenyAccounts", lineage[0]):
		return p.has("DenyAccounts")
	case qos != "" && restricts("AllowQos") && !names("AllowQos", qos):
		return fmt.Sprintf("%s, not %s", p.has("AllowQos"), qos)
	case names("DenyQos", qos):
		return p.has("DenyQos")
	}
	return ""
}

// inAnyGroup is true also if that cannot be found out. A job that then waits says why.
func inAnyGroup(user adapters.User, groups []string) bool {
	if user.Name == "" {
		return true
	}
	account, err := passwd.Lookup(user.Name)
	if err != nil {
		return true
	}
	return slices.ContainsFunc(groups, func(group string) bool {
		member, err := account.InGroup(group)
		return member || err != nil
	})
}
