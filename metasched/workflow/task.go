package workflow

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/slottable"
)

// Place names a task in a Fault.
func (t *Task) Place() string { return fmt.Sprintf("task %q", t.Name) }

// readTask reads the description terms of one service.
func (r *reader) readTask(i int, terms []*agreement.Description) error {
	t := &r.Tasks[i]
	t.Name = terms[0].Service
	t.Deadline = slottable.Never
	var job *agreement.Job
	var lengths []*int64
	for _, term := range terms {
		if j := term.Job(); j != nil {
			if job != nil {
				return agreement.Invalid.In(t.Place(), "it has two JSDL jobs: give each its own ServiceName")
			}
			job = j
			lengths = append(lengths, j.WallTime)
		} else if c := term.TimeConstraint(); c != nil {
			if err := r.narrow([]int{i}, c.Window, xmltree.Path(term.Content())); err != nil {
				return err
			}
			if c.Minutes != nil {
				lengths = append(lengths, new(*c.Minutes*60))
			}
		} else {
			return agreement.UnknownTerm.At(term.Content(), "a task is described by a JSDL JobDefinition or a TimeConstraint")
		}
	}
	if job == nil {
		job = &agreement.Job{}
	}
	if err := t.readProgram(job); err != nil {
		return err
	}
	t.Sites = job.Sites
	t.Runtimes = job.Runtimes
	if err := t.readDemand(job); err != nil {
		return err
	}
	t.Demand.Job = t.Program != nil
	if err := t.readScript(); err != nil {
		return err
	}
	return r.readLength(t, job, lengths)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (t *Task) readProgram(job *agreement.Job) error {
	unread := job.Unread
	if len(unread) > 0 {
		t.Program, unread = agreement.ReadProgram(unread)
	}
	if len(unread) > 0 {
		return agreement.UnknownTerm.At(unread[0], "Parley cannot honour this requirement: remove it")
	}
	t.Flexible = t.Program != nil
	if t.Flexible {
		for _, s := range t.Program.Environment {
			if !variableName.MatchString(s.Name) {
				return agreement.Invalid.In(t.Place(), "%.60q is not the name of an environment variable", s.Name)
			}
		}
	}
	return nil
}

func (t *Task) readDemand(job *agreement.Job) error {
	d := &t.Demand
	for _, q := range []struct {
		unit   string
		values agreement.Range
		limit  float64
		into   *int64
	}{
		{"nodes", job.Nodes, MaxCount, &d.Nodes},
		{"cores", job.Cores, MaxCount, &d.Cores},
		{"cores per node", job.CoresPerNode, MaxCount, &d.CoresPerNode},
		{"bytes of memory", job.Memory, MaxBytes, &d.Memory},
		{"bytes of memory per node", job.MemoryPerNode, MaxBytes, &d.MemoryPerNode},
	} {
		if len(q.values) == 0 {
			continue
		}
		n := q.values.Least(1)
		if !(n <= q.limit) {
			return agreement.Invalid.In(t.Place(), "it asks for %s %s, which is not a whole number from 1 to %.0f", q.values, q.unit, q.limit)
		}
		*q.into = int64(n)
	}

	if err := t.readResources(job); err != nil {
		return err
	}
	return t.completeSize(job)
}

func (t *Task) readResources(job *agreement.Job) error {
	d := &t.Demand
	for _, resource := range job.Resources {
		same := func(other agreement.Resource) bool { return other.Name == resource.Name }
		switch {
		case resource.Name == api.Cores || resource.Name == api.Nodes || resource.Name == api.Memory:
			return agreement.Invalid.In(t.Place(), "%q is not a named resource: it has a field of its own", resource.Name)
		case slices.ContainsFunc(d.Resources, same):
			return agreement.Invalid.In(t.Place(), "it asks for %.60q twice", resource.Name)
		case resource.Amount > MaxBytes || len(d.Resources) == maxResources:
			return agreement.Invalid.In(t.Place(), "it may ask for %d kinds of resource, and %d of each", maxResources, MaxBytes)
		case resource.Amount > 0:
			d.Resources = append(d.Resources, resource)
		}
	}
	return nil
}

// completeSize works out what the job leaves unsaid.
func (t *Task) completeSize(job *agreement.Job) error {
	d := &t.Demand
	// A range with no top asks for at least so much, not for the whole site.
	grows := func(r agreement.Range, least int64) bool {
		most := r.Most(math.Inf(1))
		return most > float64(least) && most <= MaxCount
	}
	if grows(job.Nodes, d.Nodes) && d.Cores == 0 {
		t.MoreNodes = job.Nodes
	} else if grows(job.Cores, d.Cores) && d.Nodes == 0 && d.CoresPerNode == 0 {
		t.MoreCores = job.Cores
	}

	d.Exclusive = job.Exclusive
	if d.Nodes == 0 && d.CoresPerNode == 0 && job.CoresPerProcess > 1 {
		d.CoresPerProcess = min(job.CoresPerProcess, d.Cores)
	}
	switch needsNode := d.Memory > 0 || d.MemoryPerNode > 0 || d.Exclusive || len(d.Resources) == 0; {
	case d.CoresPerNode > 0 && d.Nodes == 0:
		d.Nodes = max(1, (d.Cores+d.CoresPerNode-1)/d.CoresPerNode)
	case d.CoresPerNode > 0 && d.Cores > d.Nodes*d.CoresPerNode:
		return agreement.Invalid.In(t.Place(), "%d nodes of %d cores do not make %d cores", d.Nodes, d.CoresPerNode, d.Cores)
	case d.Nodes == 0 && d.Cores == 0 && needsNode:
		d.Cores = 1
	}
	return nil
}

const maxResources = 32

// readLength takes the longest of the fixed lengths, so that each is honoured.
func (r *reader) readLength(t *Task, job *agreement.Job, fixed []*int64) error {
	check := func(seconds int64) error {
		if seconds < 1 || seconds > MaxSeconds {
			return agreement.Invalid.In(t.Place(), "its length, %d s, is not from 1 s to 10 years", seconds)
		}
		return nil
	}
	for _, seconds := range fixed {
		if seconds != nil {
			if err := check(*seconds); err != nil {
				return err
			}
			t.Fixed = max(t.Fixed, *seconds)
		}
	}
	sites := map[string]bool{}
	for _, runtime := range t.Runtimes {
		if err := check(runtime.Seconds); err != nil {
			return err
		}
		if sites[runtime.Site] {
			return agreement.Invalid.In(t.Place(), "it has two runtimes for %s", cmp.Or(runtime.Site, "any site"))
		}
		sites[runtime.Site] = true
	}
	if t.Fixed > 0 || len(t.Runtimes) > 0 {
		return nil
	}

	cores := max(1, t.Demand.Cores, t.Demand.Nodes*max(1, t.Demand.CoresPerNode))
	if len(job.CPUTime) == 0 && len(job.TotalCPUTime) == 0 {
		return agreement.NeverFits.In(t.Place(), "it has no length: give it seconds or a runtime (in XML, a WallTimeLimit or a Runtime)").
			Lacking(agreement.Missing{Parameter: "for"})
	}
	t.Fixed = max(cpuSeconds(job.CPUTime), (cpuSeconds(job.TotalCPUTime)+cores-1)/cores)
	r.note("CPU time was taken as the length of tasks that give no other")
	return check(t.Fixed)
}

// cpuSeconds reads a range of CPU time as a limit: its top, if it has one.
func cpuSeconds(r agreement.Range) int64 {
	if len(r) == 0 {
		return 0
	}
	n := r.Most(math.Inf(1))
	if math.IsInf(n, 1) {
		n = r.Least(1)
	}
	return int64(max(0, min(n, MaxBytes)))
}

func (r *reader) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}
