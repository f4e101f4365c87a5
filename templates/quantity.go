package templates

import (
	"fmt"
	"math"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// task is a job and the time constraints of its service.
type task struct {
	name    string
	terms   []*etree.Element
	job     *agreement.Job
	minutes *int64
}

// tasksOf returns a task for each job, so that each alternative is checked, and
// for each service that has only a time constraint.
func tasksOf(offer *agreement.Document) []*task {
	var tasks, timed []*task
	for term := range agreement.TermsOf[*agreement.Description](offer.Terms) {
		t := &task{name: term.Service, terms: []*etree.Element{term.Element()}, job: term.Job()}
		if t.job != nil {
			tasks = append(tasks, t)
		} else if c := term.TimeConstraint(); c != nil {
			t.job = &agreement.Job{}
			t.minutes = c.Minutes
			timed = append(timed, t)
		}
	}
	byService := map[string][]*task{}
	for _, t := range tasks {
		byService[t.name] = append(byService[t.name], t)
	}
	longest := map[string]*task{}
	for _, t := range timed {
		if byService[t.name] == nil {
			tasks = append(tasks, t)
		} else if best := longest[t.name]; t.minutes != nil && (best == nil || *t.minutes > *best.minutes) {
			longest[t.name] = t
		}
	}
	for name, constraint := range longest {
		for _, t := range byService[name] {
			t.minutes = constraint.minutes
			t.terms = append(t.terms, constraint.terms...)
		}
	}
	return tasks
}

// quantity is something that a task can ask for in several ways.
type quantity struct {
	unit    string
	ceiling float64 // no task is booked with more
	advice  string  // how to give it a top
	// of returns every amount that the task could be given.
	of func(*task) agreement.Range
}

var quantities = map[xmltree.Name]*quantity{
	agreement.JSDL.Name("TotalCPUCount"):            {"cores", maxCount, coreAdvice, (*task).cores},
	agreement.JSDL.Name("IndividualCPUCount"):       {"cores per node", maxCount, coreAdvice, (*task).coresPerNode},
	agreement.JSDL.Name("TotalResourceCount"):       {"nodes", maxCount, "give each range a top", (*task).nodes},
	agreement.JSDL.Name("TotalPhysicalMemory"):      {"bytes of memory", maxBytes, "give each range a top", (*task).memory},
	agreement.JSDL.Name("IndividualPhysicalMemory"): {"bytes of memory per node", maxBytes, "give each range a top", (*task).memoryPerNode},
	agreement.POSIX.Name("WallTimeLimit"):           {"seconds", maxSeconds, "give a shorter length", (*task).seconds},
}

const (
	maxCount   = 1e9
	maxBytes   = 1 << 62
	maxSeconds = 10 * 365 * 24 * 3600
	coreAdvice = "give each range a top, and ask for cores, not whole or exclusive nodes"
)

func (q *quantity) clamp(n float64) float64 { return max(1, min(n, q.ceiling)) }

func (q *quantity) describe(in agreement.Interval) string {
	if in.High >= q.ceiling {
		return fmt.Sprintf("could take any number of %s (%s)", q.unit, q.advice)
	}
	return fmt.Sprintf("could take %s %s", agreement.Range{in}, q.unit)
}

// whole returns the whole numbers from 1 up in a range, or just 1 if the range
// is absent.
func whole(r agreement.Range) agreement.Range {
	var kept agreement.Range
	for _, in := range r {
		low, high := math.Ceil(max(1, in.Low)), math.Floor(in.High)
		if low <= high {
			kept = append(kept, agreement.Interval{Low: low, High: high})
		}
	}
	if len(kept) == 0 {
		return agreement.Exactly(1)
	}
	return kept
}

func ends(r agreement.Range) (low, high float64) {
	r = whole(r)
	return r.Least(1), r.Most(math.Inf(1))
}

// wholeNodes reports whether the site, not the offer, decides how many cores a
// node brings.
func (t *task) wholeNodes() bool {
	return t.job.Exclusive || len(t.job.Nodes) > 0 && len(t.job.CoresPerNode) == 0
}

// needsNode is false for a task that asks only for named resources, such as a link.
func (t *task) needsNode() bool {
	j := t.job
	return j.Exclusive || len(j.Resources) == 0 || len(j.Nodes)+len(j.Cores)+len(j.CoresPerNode)+len(j.Memory)+len(j.MemoryPerNode) > 0
}

func (t *task) cores() agreement.Range {
	least, most := ends(t.job.Cores)
	leastEach, mostEach := ends(t.job.CoresPerNode)
	switch {
	case !t.needsNode():
		return nil
	case t.wholeNodes():
		return agreement.Range{{Low: least, High: math.Inf(1)}}
	case len(t.job.CoresPerNode) == 0:
		return whole(t.job.Cores)
	case len(t.job.Nodes) == 0 && leastEach != mostEach: // the last node is taken in full
		return agreement.Range{{Low: max(least, leastEach), High: most + mostEach - 1}}
	}
	fewest, mostNodes := ends(t.nodes())
	return agreement.Range{{Low: fewest * leastEach, High: mostNodes * mostEach}}
}

func (t *task) coresPerNode() agreement.Range {
	if len(t.job.CoresPerNode) > 0 && !t.wholeNodes() {
		return whole(t.job.CoresPerNode)
	}
	return t.cores() // all may be on one node
}

func (t *task) nodes() agreement.Range {
	least, most := ends(t.job.Cores)
	leastEach, mostEach := ends(t.job.CoresPerNode)
	switch {
	case !t.needsNode():
		return nil
	case len(t.job.Nodes) > 0:
		return whole(t.job.Nodes)
	case len(t.job.CoresPerNode) == 0: // each core may be on a node of its own
		return agreement.Range{{Low: 1, High: most}}
	}
	return agreement.Range{{Low: max(1, math.Ceil(least/mostEach)), High: math.Ceil(most / leastEach)}}
}

// memory counts the lower bound of each range of memory, since that is the amount that is booked.
func (t *task) memory() agreement.Range {
	total, _ := ends(t.job.Memory)
	each, _ := ends(t.job.MemoryPerNode)
	switch fewest, most := ends(t.nodes()); {
	case len(t.job.MemoryPerNode) > 0:
		return agreement.Range{{Low: max(total, each*fewest), High: max(total, each*most)}}
	case len(t.job.Memory) > 0:
		return agreement.Exactly(total)
	}
	return nil
}

func (t *task) memoryPerNode() agreement.Range {
	if len(t.job.Memory)+len(t.job.MemoryPerNode) == 0 {
		return nil
	}
	total, _ := ends(t.job.Memory)
	each, _ := ends(t.job.MemoryPerNode)
	fewest, _ := ends(t.nodes())
	return agreement.Exactly(max(each, math.Ceil(total/fewest)))
}

// seconds counts a Runtime as it is written, whatever the speed of the site.
func (t *task) seconds() agreement.Range {
	var fixed float64
	if t.job.WallTime != nil {
		fixed = float64(*t.job.WallTime)
	}
	if t.minutes != nil {
		fixed = max(fixed, float64(*t.minutes)*60)
	}
	var lengths agreement.Range
	if fixed > 0 {
		lengths = agreement.Exactly(fixed)
	}
	if t.job.WallTime != nil {
		return lengths
	}
	// A time constraint may belong to an alternative that is not chosen, so the
	// job's own length counts too.
	for _, runtime := range t.job.Runtimes {
		lengths = append(lengths, agreement.Exactly(float64(runtime.Seconds))...)
	}
	if len(t.job.Runtimes) == 0 && len(t.job.CPUTime)+len(t.job.TotalCPUTime) > 0 {
		cores, _ := ends(t.cores())
		lengths = append(lengths, agreement.Exactly(max(t.job.CPUTime.Limit(), math.Ceil(t.job.TotalCPUTime.Limit()/cores)))...)
	}
	return lengths
}
