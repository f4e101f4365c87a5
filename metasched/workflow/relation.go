package workflow

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/slottable"
)

func (r *reader) readGuarantee(g *agreement.Guarantee) error {
	if xmltree.Text(g.Objective) != "" && xmltree.FirstChild(g.Objective) == nil {
		return nil // an expression, which the lifecycle's monitor assesses
	}
	if text := xmltree.Text(g.Objective); text != "" {
		return agreement.UnknownTerm.At(g.Objective, "the expression %.60q needs a guarantee of its own", text)
	}
	if g.Condition != nil && (xmltree.Text(g.Condition) != "" || xmltree.FirstChild(g.Condition) != nil) {
		return agreement.UnknownTerm.At(g.Condition, "a relation between tasks cannot be conditional")
	}
	promise := Promise{Name: g.Name}
	for _, service := range g.Scope {
		if i, known := r.index[service]; known {
			promise.Tasks = append(promise.Tasks, i)
		} else if !r.discarded[service] {
			return agreement.UnknownTask.At(g.Element(), "there is no task %.60q", service)
		}
	}
	if len(g.Scope) > 0 && len(promise.Tasks) == 0 {
		return nil // it is about services that were not chosen
	}
	slices.Sort(promise.Tasks)
	promise.Tasks = slices.Compact(promise.Tasks)

	for e := range xmltree.Children(g.Objective) {
		r.edges += r.size(promise.Tasks)
		if r.edges > MaxEdges {
			return agreement.TooLarge.At(e, "the relations bind tasks more than %d times", MaxEdges)
		}
		if err := r.relate(&promise, e); err != nil {
			return err
		}
	}
	r.Promises = append(r.Promises, promise)
	return nil
}

func (r *reader) relate(promise *Promise, e *etree.Element) error {
	switch relation := agreement.ReadRelation(e).(type) {
	case agreement.After:
		if fault := r.follow(promise.Tasks, relation); fault != nil {
			fault.Place = xmltree.Path(e)
			return fault
		}
	case agreement.Together:
		r.together = append(r.together, slices.Collect(r.scope(promise.Tasks)))
	case agreement.Window:
		promise.ByEnd = promise.ByEnd || !relation.Deadline.IsZero()
		return r.narrow(promise.Tasks, relation, xmltree.Path(e))
	case agreement.Repeat:
		if r.Repeat != nil || len(promise.Tasks) > 0 {
			return agreement.Invalid.At(e, "a workflow repeats as a whole: give it one Repeat, with no ServiceScope")
		}
		promise.ByEnd = promise.ByEnd || relation.Within.Seconds > 0
		r.Repeat = &relation
		r.repeatAt = xmltree.Path(e)
	case agreement.Occurrence:
		r.occurrences = append(r.occurrences, relation)
	case agreement.Budget:
		if r.Budget != nil || len(promise.Tasks) > 0 {
			return agreement.Invalid.At(e, "a budget is for the whole workflow: give it one, with no ServiceScope")
		}
		r.Budget = &relation.Amount
	default:
		return r.setOnTasks(promise.Tasks, e)
	}
	return nil
}

// setOnTasks applies a relation that concerns each task of its scope by itself.
func (r *reader) setOnTasks(scope []int, e *etree.Element) error {
	set := func(change func(*Task)) {
		for i := range r.scope(scope) {
			change(&r.Tasks[i])
		}
	}
	switch relation := agreement.ReadRelation(e).(type) {
	case agreement.Flexible:
		set(func(t *Task) { t.Flexible = true })
	case agreement.Retry:
		if relation.Times > MaxRetries {
			return agreement.Invalid.At(e, "a task may be retried at most %d times", MaxRetries)
		}
		set(func(t *Task) { t.Retries = int(relation.Times) })
	case agreement.Overrun:
		if !isLength(relation.UpTo) {
			return agreement.Invalid.At(e, "an overrun must be from 0 to 10 years, such as PT15M")
		}
		set(func(t *Task) { t.Overrun = new(int64(relation.UpTo.Seconds)) })
	case agreement.ReleaseWhenIdle:
		if !isLength(relation.After) || relation.After.Seconds < 1 {
			return agreement.Invalid.At(e, "after must be from 1 s to 10 years, such as PT15M")
		}
		set(func(t *Task) { t.IdleFor = int64(relation.After.Seconds) })
	default:
		return agreement.UnknownTerm.At(e, "<%s> is not a relation that Parley knows", e.FullTag())
	}
	return nil
}

// isLength reports whether a duration is from 0 to MaxSeconds, and not in months, whose length varies.
func isLength(d xsd.Duration) bool { return d.Months == 0 && 0 <= d.Seconds && d.Seconds <= MaxSeconds }

func (w *Workflow) size(scope []int) int {
	if len(scope) == 0 {
		return len(w.Tasks)
	}
	return len(scope)
}

// scope yields the tasks that a scope lists or, if it lists none, all.
func (w *Workflow) scope(tasks []int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for k := range w.size(tasks) {
			if len(tasks) > 0 {
				k = tasks[k]
			}
			if !yield(k) {
				return
			}
		}
	}
}

func (r *reader) follow(scope []int, after agreement.After) *agreement.Fault {
	from, known := r.index[after.Service]
	switch {
	case !known && r.discarded[after.Service]:
		return nil
	case !known:
		return agreement.UnknownTask.Fault("there is no task %.60q", after.Service)
	case after.Gap.Months != 0:
		return agreement.Invalid.Fault("the gap is in months or years, whose length varies: use days, or PT5M for minutes")
	case after.Gap.Seconds < 0 || after.Gap.Seconds > MaxSeconds:
		return agreement.Invalid.Fault("the gap is not from 0 to 10 years")
	case after.Bytes > MaxBytes:
		return agreement.Invalid.Fault("%d bytes is more than the limit of %d", after.Bytes, MaxBytes)
	case len(scope) == 1 && scope[0] == from:
		return agreement.Cycle.Fault("the task %q waits for itself", after.Service)
	}
	for i := range r.scope(scope) {
		if i != from {
			r.Tasks[i].After = append(r.Tasks[i].After, Edge{From: from, Gap: int64(math.Ceil(after.Gap.Seconds)), Bytes: after.Bytes, Anyway: after.Anyway})
		}
	}
	return nil
}

// narrow confines the tasks in scope to a window.
func (r *reader) narrow(scope []int, w agreement.Window, place string) error {
	notBefore := int64(0)
	deadline := slottable.Never
	if !w.NotBefore.IsZero() {
		if !w.NotBefore.Zoned {
			return agreement.BadWindow.In(place, "notBefore, %s, has no time zone: add Z or an offset", w.NotBefore)
		}
		notBefore = w.NotBefore.Time.Add(time.Second - 1).Unix()
	}
	if !w.Deadline.IsZero() {
		if !w.Deadline.Zoned {
			return agreement.BadWindow.In(place, "the deadline, %s, has no time zone: add Z or an offset", w.Deadline)
		}
		deadline = w.Deadline.Time.Unix()
	}
	if len(scope) == 0 {
		r.wholeDeadline = min(r.wholeDeadline, deadline)
	}
	if deadline < r.firstDeadline {
		r.firstDeadline = deadline
		r.firstDeadlineAt = place
	}
	for i := range r.scope(scope) {
		t := &r.Tasks[i]
		t.NotBefore = max(t.NotBefore, notBefore)
		t.Deadline = min(t.Deadline, deadline)
		if t.NotBefore > 0 && t.Deadline <= t.NotBefore {
			return agreement.BadWindow.In(place, "the deadline, %s, is not after notBefore, %s", format(t.Deadline), format(t.NotBefore))
		}
	}
	return nil
}

func format(unix int64) string { return time.Unix(unix, 0).UTC().Format(time.RFC3339) }
