package slurm

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// listed is a reservation as scontrol lists it. Its nodes are read only when they
// are needed, since a cluster may have thousands of wide ones.
type listed struct {
	record
	name string
	slottable.Span
	repeat *adapters.Recurrence
}

func (c *Cluster) readReservations(ctx context.Context) ([]listed, error) {
	out, err := c.tools.Run(ctx, "scontrol", "-o", "show", "reservation")
	if err != nil {
		return nil, err
	}
	return parseReservations(out, c.config.Zone)
}

// parseReservations passes over what it cannot read, such as the rest of a comment
// that has several lines, unless that is one of Parley's. Slurm says so when there are
// no reservations, so output without any is an error.
func parseReservations(out, zone string) ([]listed, error) {
	if strings.HasPrefix(out, "No reservations") {
		return nil, nil
	}
	var all []listed
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "ReservationName=") {
			continue
		}
		fields, _, _ := strings.Cut(line, " Comment=")
		r := listed{record: record(fields), name: record(fields).get("ReservationName")}
		if seen[r.name] {
			continue
		}
		seen[r.name] = true
		var number command.Numbers
		r.Start = number.Int(r.get("StartTime"))
		r.End = number.Int(r.get("EndTime"))
		readable := !number.Failed && 0 < r.Start && r.Start <= r.End
		if !readable && adapters.IsKey(r.name) {
			return nil, command.Unreadable("scontrol", line)
		}
		if !readable {
			continue
		}
		for _, period := range adapters.Periods {
			if r.flagged(strings.ToUpper(string(period))) {
				r.repeat = &adapters.Recurrence{Every: period, Zone: zone}
			}
		}
		all = append(all, r)
	}
	if len(seen) == 0 {
		return nil, command.Unreadable("scontrol show reservation", out)
	}
	return all, nil
}

func (r listed) flagged(flag string) bool { return slices.Contains(list(r.get("Flags")), flag) }

// during reports whether the reservation takes any of a span.
func (r listed) during(span slottable.Span) bool {
	for range (adapters.Claim{Span: r.Span, Repeat: r.repeat}).Occurrences(span) {
		return true
	}
	return false
}

var coreList = regexp.MustCompile(` NodeName=(\S+) CoreIDs=(\S+)`)

// coreIDs returns the cores that it has of each node. It is empty for whole nodes and,
// in 22.05, for the first seconds of a reservation of cores.
func (r listed) coreIDs() map[string][]string {
	ids := map[string][]string{}
	for _, found := range coreList.FindAllStringSubmatch(string(r.record), -1) {
		ids[found[1]], _ = expandHosts("[" + found[2] + "]") // what cannot be read counts as not listed
	}
	return ids
}

// claims returns what a reservation holds: one claim for whole nodes, or one for each
// node of which it has a part.
func (l *layout) claims(r listed) ([]adapters.Claim, error) {
	hosts, err := expandHosts(r.get("Nodes"))
	if err != nil {
		return nil, command.Unreadable("scontrol", string(r.record))
	}
	held := parseTRES(r.get("TRES"))
	part := func(n *node, cpus int64) adapters.Claim {
		c := adapters.Claim{Span: r.Span, Repeat: r.repeat, Hosts: []string{n.name}, Shared: true, Cores: cpus / l.cpusPerUnit(n)}
		if gpus := min(held[adapters.GPUs], n.gpus[adapters.GPUs]); gpus > 0 {
			c.Resources = []agreement.Resource{{Name: adapters.GPUs, Amount: gpus}}
		}
		return c
	}
	if len(hosts) == 1 {
		if n := l.byName[hosts[0]]; n != nil && 0 < held[api.Cores] && held[api.Cores] < n.cpus {
			return []adapters.Claim{part(n, held[api.Cores])}, nil
		}
	}
	if n := l.byName[r.get("Nodes")]; n != nil && adapters.IsKey(r.name) { // it may be more than the part that was asked for
		return []adapters.Claim{{Span: r.Span, Repeat: r.repeat, Hosts: hosts, Cores: l.describe(n, l.offering(n.name)).Cores}}, nil
	}
	ids := r.coreIDs()
	if len(hosts) == 1 || len(ids) != len(hosts) || adapters.IsKey(r.name) {
		return []adapters.Claim{{Span: r.Span, Repeat: r.repeat, Hosts: hosts}}, nil
	}
	var parts []adapters.Claim
	for _, host := range hosts {
		if n := l.byName[host]; n != nil {
			parts = append(parts, part(n, int64(len(ids[host]))*n.cpusPerCore))
		}
	}
	return parts, nil
}

// byCore reports whether Slurm holds a reservation by its cores. It then lets whole-node
// reservations be made on top of it, and does not check a change of its times.
func (l *layout) byCore(r listed, hosts []string) bool {
	var cpus int64
	for _, host := range hosts {
		if n := l.byName[host]; n != nil {
			cpus += n.cpus
		}
	}
	held := parseTRES(r.get("TRES"))[api.Cores]
	return 0 < held && held < cpus || strings.Contains(string(r.record), " CoreIDs=")
}

// neighbour is another reservation on some of the same nodes.
type neighbour struct {
	listed
	byCore bool
}

// neighbours returns the other reservations that are on a wanted one's nodes during its time.
func (l *layout) neighbours(all []listed, want adapters.Reservation) []neighbour {
	wanted := map[string]bool{}
	for _, host := range want.Hosts {
		wanted[host] = true
	}
	var found []neighbour
	for _, r := range all {
		if r.name == want.Key || !r.during(want.Span) {
			continue
		}
		hosts, _ := expandHosts(r.get("Nodes")) // what cannot be read is left to Slurm's own check
		if slices.ContainsFunc(hosts, func(host string) bool { return wanted[host] }) {
			found = append(found, neighbour{r, l.byCore(r, hosts)})
		}
	}
	return found
}

// mayCollide reports whether one of our reservations of cores could have a core or a
// GPU in common with a neighbour. Slurm does not list which GPUs a reservation has.
func (r listed) mayCollide(other neighbour, host string) bool {
	if other.during(r.Span) && other.byCore { // Slurm chose them side by side
		return false
	}
	ours := r.coreIDs()[host]
	theirs := other.coreIDs()[host]
	bothHaveGPUs := parseTRES(r.get("TRES"))[adapters.GPUs] > 0 && parseTRES(other.get("TRES"))[adapters.GPUs] > 0
	return len(ours) == 0 || len(theirs) == 0 || bothHaveGPUs || slices.ContainsFunc(ours, func(id string) bool { return slices.Contains(theirs, id) })
}

// owners returns scontrol's settings for those who may use the reservation.
func (r listed) owners() []string {
	var settings []string
	for _, key := range []string{"Users", "Groups", "Accounts"} {
		if value := r.get(key); value != "" {
			settings = append(settings, key+"="+value)
		}
	}
	return settings
}
