package slurm

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement/api"
)

// queueFormat asks for nothing that names a job or its owner, but the job's number.
const queueFormat = "State:|,NumNodes:|,NumCPUs:|,NodeList:|,TimeLeft:|,Partition:|,Reservation:|,SubmitTime:|,Reason:|," +
	"tres-alloc:|,OverSubscribe:|,TimeLimit:|,JobID:"

// anyJob is anybody's job, as a survey reads it.
type anyJob struct {
	adapters.Job // its Cores are Slurm's CPUs, and its Partition may be a list
	id           string
	state        string
	reason       string
	memory       int64
	limit        int64
}

func (c *Cluster) readQueue(ctx context.Context) ([]anyJob, error) {
	out, err := c.tools.Run(ctx, "squeue", "--noheader", "--all", "--array", "--sort=-p,i", "--states=all", "--Format="+queueFormat)
	if err != nil {
		return nil, err
	}
	return parseQueue(out)
}

// parseQueue passes over a line that it cannot read, unless it can read none. Slurm
// still refuses a reservation that such a job is in the way of.
func parseQueue(out string) ([]anyJob, error) {
	var jobs []anyJob
	for line := range strings.Lines(out) {
		if j, readable := parseAnyJob(strings.Split(strings.TrimSpace(line), "|")); readable {
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 && strings.TrimSpace(out) != "" {
		return nil, command.Unreadable("squeue", out)
	}
	return jobs, nil
}

func parseAnyJob(f []string) (j anyJob, readable bool) {
	if len(f) < 9 {
		return j, false
	}
	var number command.Numbers
	fewestNodes, _, _ := strings.Cut(f[1], "-")
	hosts, err := expandHosts(f[3])
	j = anyJob{state: f[0], reason: f[8], Job: adapters.Job{
		Nodes: number.Int(fewestNodes), Cores: number.Int(f[2]), Hosts: hosts, Seconds: duration(&number, f[4]),
		Partition: f[5], Reservation: optional(f[6]), Submitted: number.Int(f[7]),
	}}
	if len(f) == 13 {
		resources := parseTRES(f[9])
		j.GPUs = resources[adapters.GPUs]
		j.memory = resources[api.Memory]
		j.Exclusive = f[10] == "NO"
		j.limit = duration(&number, f[11])
		j.id = f[12]
	}
	return j, err == nil && !number.Failed
}

// endSecond is how much longer than its time limit a job holds its cores. Slurm refuses
// to reserve a part of a node from the very second at which a job there is due to end.
const endSecond = 1

var waitsForRoom = regexp.MustCompile(`^(None|Priority|Resources|ReqNodeNotAvail|Nodes required)`)

// sortJobs returns the jobs for a survey's Running and Queued.
func (l *layout) sortJobs(jobs []anyJob, reservations []adapters.Reservation, now int64) (running, queued []adapters.Job) {
	ours := map[string]adapters.Reservation{}
	for _, r := range reservations {
		ours[r.Key] = r
	}
	rivals := l.rivals()
	for _, j := range jobs {
		phase := job{state: j.state}.phase()
		ended := phase == finishing || phase == finished
		switch {
		case adapters.IsKey(j.Reservation):
			shape := l.shape(j, nil)
			shape.Seconds = l.secondsNeeded(j, ours[j.Reservation], now)
			if ended { // in the last few minutes, so its reservation was not idle
				shape.Seconds = 0
			}
			running = append(running, shape)
		case j.Reservation != "" || ended: // one in a reservation is counted with that
		case len(j.Hosts) > 0:
			shape := l.shape(j, l.byName[j.Hosts[0]])
			shape.Seconds += endSecond
			running = append(running, shape)
		case j.state == "PENDING" && len(queued) < command.MaxQueued && waitsForRoom.MatchString(j.reason):
			partitions := list(j.Partition)
			i := slices.IndexFunc(partitions, func(name string) bool { return rivals[name] != nil })
			if i < 0 {
				continue
			}
			shape := l.shape(j, rivals[partitions[i]])
			shape.Partition = partitions[i]
			queued = append(queued, shape)
		}
	}
	return running, queued
}

// rivals returns the partitions whose queued jobs wait for nodes that are on offer, each
// with one such node. It leaves out those of a lower tier, whose jobs wait for everyone.
func (l *layout) rivals() map[string]*node {
	tiers := map[string]int64{}
	for name, r := range l.records {
		tiers[name] = optionalNumber(r.get("PriorityTier"))
	}
	rivals := map[string]*node{}
	for _, offered := range l.offered {
		for _, n := range l.nodes {
			if !slices.Contains(n.partitions, offered.name) {
				continue
			}
			for _, name := range n.partitions {
				if rivals[name] == nil && tiers[name] >= tiers[offered.name] {
					rivals[name] = n
				}
			}
		}
	}
	return rivals
}

// shape returns a job in Parley's units, given a node like those that it takes. Where
// memory is counted, a job takes at least the cores that go with its memory.
func (l *layout) shape(j anyJob, like *node) adapters.Job {
	shape := j.Job
	shape.Partition = ""
	if like == nil && len(j.Hosts) > 0 {
		shape.Cores = ceilDiv(j.Cores, l.cpusPerUnit(l.byName[j.Hosts[0]]))
	}
	if like == nil {
		return shape
	}
	unit := l.cpusPerUnit(like)
	if j.state != "PENDING" { // until then, its CPUs are its tasks
		shape.Cores = ceilDiv(j.Cores, unit)
	}
	if like.memory > 0 && strings.Contains(l.settings["SelectTypeParameters"], "MEMORY") {
		cores := like.cpus / unit
		shape.Cores = max(shape.Cores, min(j.Nodes*cores, j.memory/max(1, like.memory/max(1, cores))))
	}
	return shape
}

// secondsNeeded returns how much longer a job in one of our reservations means to run.
// One with no time limit of its own asks only for what the reservation has.
func (l *layout) secondsNeeded(j anyJob, r adapters.Reservation, now int64) int64 {
	given := defaultMinutes(r.Span, l.startDelay) * minute
	if r.End > now && (j.Seconds >= command.Unlimited-day || j.limit == given) {
		return min(j.Seconds, r.End-now)
	}
	return j.Seconds
}
