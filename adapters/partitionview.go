package adapters

import (
	"cmp"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// partitionView shows a demand only the partitions whose limits let it run.
type partitionView struct {
	View
	queues []queue
	// closed is the code of the Fault for a partition that is closed.
	closed agreement.Code
}

// queue is a partition with one set of its limits.
type queue struct {
	name   string
	limits Limits
	// atOnce are those of the limits that bind jobs together, and running counts them.
	atOnce  []Bound
	running *slottable.Table
}

func newQueue(name string, limits Limits) queue {
	q := queue{name: name, limits: limits}
	var capacity []int64
	for _, b := range limits.Bounds {
		if b.Scope == MostAtOnce {
			q.atOnce = append(q.atOnce, b)
			capacity = append(capacity, b.Amount)
		}
	}
	if len(capacity) > 0 {
		q.running = slottable.New(capacity...)
	}
	return q
}

func (q *queue) amounts(c Claim) slottable.Amounts {
	amounts := make(slottable.Amounts, len(q.atOnce))
	for i, b := range q.atOnce {
		amounts[i] = c.jobAmount(b.Resource)
	}
	return amounts
}

// partitioned applies the limits that bind everyone.
func (s *Survey) partitioned(view View) View {
	v := &partitionView{View: view, closed: agreement.Unavailable}
	for _, p := range s.Partitions {
		v.queues = append(v.queues, newQueue(p.Name, p.Limits))
	}
	if len(v.queues) < 2 && !v.limited() {
		return view
	}
	return v
}

// For narrows a view of the site to what the scheduler would run for one client,
// whose claims there are held. The view must count those already. A nil survey has no limits.
func (s *Survey) For(view View, client string, held []Claim) View {
	if s == nil || view == nil {
		return view
	}
	v := &partitionView{View: view, closed: agreement.Forbidden}
	for _, p := range s.Partitions {
		v.queues = append(v.queues, newQueue(p.Name, p.Clients[client]))
	}
	if !v.limited() {
		return view
	}
	for _, c := range held {
		v.count(c, (*slottable.Table).Occupy)
	}
	return v
}

// RulesAtOnce names the limits on what a client's jobs have together. If there are
// none, For has no use for the client's claims. The survey may be nil.
func (s *Survey) RulesAtOnce(client string) []string {
	if s == nil {
		return nil
	}
	var rules []string
	for _, p := range s.Partitions {
		for _, b := range p.Clients[client].Bounds {
			if b.Scope == MostAtOnce && !slices.Contains(rules, b.Rule) {
				rules = append(rules, b.Rule)
			}
		}
	}
	return rules
}

func (v *partitionView) limited() bool {
	return slices.ContainsFunc(v.queues, func(q queue) bool { return q.limits.Closed != "" || len(q.limits.Bounds) > 0 })
}

// excludes returns why a queue's limits keep a demand out, or nil.
func (v *partitionView) excludes(q *queue, d *Demand, length int64) error {
	if q.limits.Closed != "" {
		return v.closed.Fault("would run no job: %s", q.limits.Closed)
	}
	if len(q.limits.Bounds) == 0 {
		return nil
	}
	if !d.Job {
		// Its owner may run many small jobs, but cannot use more at once than the scheduler allows.
		asked := Claim{Cores: max(d.Cores, d.Nodes*d.CoresPerNode), Hosts: make([]string, d.Nodes), Memory: d.Memory, Resources: withAllGPUs(d.Resources)}
		return Limits{Bounds: q.atOnce}.Check(asked)
	}
	c, fits := v.View.Pick(d, slottable.Span{Start: Idle, End: Idle + length})
	if !fits { // the view below has a reason of its own
		return nil
	}
	return q.limits.Check(c)
}

// open returns the queues that would take a demand.
func (v *partitionView) open(d *Demand, length int64) []*queue {
	var open []*queue
	for i := range v.queues {
		q := &v.queues[i]
		if (d.Partition == "" || d.Partition == q.name) && v.excludes(q, d.in(q.name), length) == nil {
			open = append(open, q)
		}
	}
	return open
}

// Admit prefers a limit to a lack of nodes as its reason, since that partition came closer.
func (v *partitionView) Admit(d *Demand, length int64) error {
	var byLimit, tooSmall error
	for i := range v.queues {
		q := &v.queues[i]
		if d.Partition != "" && d.Partition != q.name {
			continue
		}
		confined := d.in(q.name)
		if err := v.View.Admit(confined, length); err != nil {
			tooSmall = cmp.Or(tooSmall, err)
			continue
		}
		err := v.excludes(q, confined, length)
		if err == nil {
			return nil
		}
		byLimit = cmp.Or(byLimit, err)
	}
	if byLimit == nil && tooSmall == nil {
		return agreement.NeverFits.Fault("does not offer the partition %s", d.Partition)
	}
	return cmp.Or(byLimit, tooSmall)
}

func (v *partitionView) Earliest(d *Demand, from, length int64) int64 {
	earliest := slottable.Never
	for _, q := range v.open(d, length) {
		earliest = min(earliest, v.earliestIn(q, d.in(q.name), from, length))
	}
	return earliest
}

func (v *partitionView) earliestIn(q *queue, d *Demand, from, length int64) int64 {
	for {
		from = v.View.Earliest(d, from, length)
		if from == slottable.Never || q.running == nil || !d.Job {
			return from
		}
		c, _ := v.View.Pick(d, slottable.Span{Start: from, End: from + length})
		switch allowed := q.running.Earliest(from, length, q.amounts(c)); allowed {
		case from:
			return from
		case slottable.Never: // other nodes, free later, may make a smaller claim
			from = v.NextChange(from)
		default:
			from = allowed
		}
		if from == slottable.Never {
			return from
		}
	}
}

// Pick takes the first partition that has room, unless a later one has the preferred node.
func (v *partitionView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	var first Claim
	found := false
	for _, q := range v.open(d, span.Length()) {
		c, fits := v.View.Pick(d.in(q.name), span)
		if fits && q.running != nil && d.Job {
			fits = q.running.Fits(span, q.amounts(c))
		}
		if fits && (len(d.Prefer) == 0 || slices.Contains(d.Prefer, c.Host())) {
			return c, true
		}
		if !found {
			first = c
			found = fits
		}
	}
	return first, found
}

// Fits takes a job to fit if one of the partitions would let it run beside the others.
func (v *partitionView) Fits(c Claim) bool {
	allows := func(q queue) bool { return q.running == nil || q.running.Fits(c.Span, q.amounts(c)) }
	return v.View.Fits(c) && (c.Processes == 0 || slices.ContainsFunc(v.queues, allows))
}

// count enters a job in every queue, since most limits hold across partitions.
func (v *partitionView) count(c Claim, change func(*slottable.Table, slottable.Span, slottable.Amounts)) {
	for i := range v.queues {
		if q := &v.queues[i]; q.running != nil && c.Processes > 0 {
			change(q.running, c.Span, q.amounts(c))
		}
	}
}

func (v *partitionView) Occupy(c Claim) {
	v.View.Occupy(c)
	v.count(c, (*slottable.Table).Occupy)
}

func (v *partitionView) Release(c Claim) {
	v.View.Release(c)
	v.count(c, (*slottable.Table).Release)
}

func (v *partitionView) Fork() View {
	fork := &partitionView{View: v.View.Fork(), queues: slices.Clone(v.queues), closed: v.closed}
	for i, q := range fork.queues {
		if q.running != nil {
			fork.queues[i].running = q.running.Clone()
		}
	}
	return fork
}
