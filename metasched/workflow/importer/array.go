package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// tidy sorts the indexes, and drops a limit that limits nothing.
func (a *jobArray) tidy() {
	slices.Sort(a.indexes)
	a.indexes = slices.Compact(a.indexes)
	if a.atOnce >= int64(len(a.indexes)) {
		a.atOnce = 0
	}
}

// arrayEnvironment returns a task's environment as one job of its array has it.
func (t *task) arrayEnvironment(index string) map[string]string {
	a := t.script.array
	environment := maps.Clone(t.Environment)
	environment["SLURM_ARRAY_TASK_ID"] = index
	environment["SLURM_ARRAY_TASK_COUNT"] = fmt.Sprint(len(a.indexes))
	environment["SLURM_ARRAY_TASK_MIN"] = fmt.Sprint(a.indexes[0])
	environment["SLURM_ARRAY_TASK_MAX"] = fmt.Sprint(a.indexes[len(a.indexes)-1])
	environment["SLURM_ARRAY_TASK_STEP"] = fmt.Sprint(a.step)
	if t.script.PBS {
		environment["PBS_ARRAYID"] = index
		environment["PBS_ARRAY_INDEX"] = index
	}
	return environment
}

func (t *task) isArray() bool { return t.script != nil && t.script.array != nil }

// expandArrays makes a bag of a job array that stands alone, since a bag's tasks share their
// reservations. Any other array becomes a task for each job, and to wait for it is to wait for them all.
func (r *request) expandArrays(options Options) error {
	if !slices.ContainsFunc(r.Tasks, func(t task) bool { return t.isArray() }) {
		return nil
	}
	if r.Bag != nil && (r.Bag.Table != "" || len(r.Bag.Ranges) > 0) || options.bag != nil && len(options.bag.Ranges) > 0 {
		return agreement.Invalid.Fault("a job array cannot be a bag's task: use either --array or the bag")
	}
	if len(r.Tasks) == 1 && r.Tasks[0].suitsBag() && options.Repeat == (agreement.Repeat{}) {
		r.makeBag()
		return nil
	}
	var tasks []task
	jobNames := map[string][]string{}
	scriptBytes := 0
	for _, t := range r.Tasks {
		if !t.isArray() {
			tasks = append(tasks, t)
			continue
		}
		scriptBytes += len(t.script.Text) * len(t.script.array.indexes)
		if scriptBytes > MaxBytes {
			return agreement.TooLarge.In(t.place(), "with a copy of its script for each job, the arrays come to more than %d MiB", MaxBytes>>20)
		}
		for _, job := range t.arrayJobs() {
			jobNames[t.Name] = append(jobNames[t.Name], job.Name)
			tasks = append(tasks, job)
		}
		if err := workflow.CheckSize(len(tasks)); err != nil {
			return err
		}
	}
	r.Tasks = tasks
	return r.waitForJobs(jobNames)
}

// suitsBag reports whether a bag would run an array's jobs as they are. It would read braces as its columns.
func (t *task) suitsBag() bool {
	j := t.script
	texts := slices.Concat(t.Command, slices.Collect(maps.Values(t.Environment)), []string{t.Directory, j.input, j.output, j.errors})
	return j.array.atOnce == 0 && t.IfSucceeded+t.IfFailed == "" && len(t.Inputs)+len(t.Outputs)+len(t.Staging) == 0 &&
		!strings.Contains(strings.Join(texts, ""), "{")
}

// makeBag names each of the bag's tasks by its index.
func (r *request) makeBag() {
	t := &r.Tasks[0]
	var table strings.Builder
	table.WriteString("name\n")
	for _, index := range t.script.array.indexes {
		fmt.Fprintln(&table, index)
	}
	if r.Bag == nil {
		r.Bag = &bagRequest{}
	}
	r.Bag.Table = table.String()
	t.Environment = t.arrayEnvironment("{name}")
}

// arrayJobs returns a task for each job of an array. If only N may run at once, each takes its turn after the Nth before it.
func (t *task) arrayJobs() []task {
	a := t.script.array
	jobs := make([]task, len(a.indexes))
	for i, index := range a.indexes {
		jobs[i] = *t
		jobs[i].Name = fmt.Sprint(t.Name, "_", index)
		jobs[i].Environment = t.arrayEnvironment(fmt.Sprint(index))
		if before := i - int(a.atOnce); a.atOnce > 0 && before >= 0 {
			jobs[i].turnAfter = jobs[before].Name
		}
	}
	return jobs
}

// waitForJobs replaces the name of each array with the names of its jobs.
func (r *request) waitForJobs(jobNames map[string][]string) error {
	namesFor := func(name string) []string {
		if names, isArray := jobNames[name]; isArray {
			return names
		}
		return []string{name}
	}
	edges := 0
	for i := range r.Tasks {
		var after []dependency
		for _, d := range r.Tasks[i].After {
			for _, name := range namesFor(d.Task) {
				after = append(after, dependency{name, d.Gap, d.Bytes})
			}
			if edges+len(after) > workflow.MaxEdges {
				return agreement.TooLarge.Fault("the jobs of the arrays have more than %d dependencies", workflow.MaxEdges)
			}
		}
		edges += len(after)
		r.Tasks[i].After = after
	}
	for i, group := range r.Together {
		r.Together[i] = nil
		for _, name := range slices.Compact(slices.Sorted(slices.Values(group))) {
			r.Together[i] = append(r.Together[i], namesFor(name)...)
		}
	}
	return nil
}
