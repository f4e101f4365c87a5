package plan

import (
	"cmp"
	"math"
	"slices"

	"parley.example/parley/agreement"
)

// quota shares out the places at the sites that cap how many tasks they take.
// A task that can only run at such sites has a place set aside from the start,
// so that tasks with a choice cannot crowd it out. Each date of a series has places of its own.
type quota struct {
	spare []int // by date, and then by site
	row   []int // by task: where in spare its date begins
	home  []int // by task: the site at which it has a place, or -1
}

func (p *problem) newQuota() quota {
	q := quota{row: make([]int, len(p.tasks)), home: make([]int, len(p.tasks))}
	for i := range p.tasks {
		if i == 0 || p.tasks[i].Date != p.tasks[i-1].Date {
			for _, s := range p.Sites {
				q.spare = append(q.spare, cmp.Or(s.MaxTasks, math.MaxInt32))
			}
		}
		q.row[i] = len(q.spare) - len(p.Sites)
		q.home[i] = -1
	}
	return q
}

func (p *problem) shareQuota() error {
	q := p.newQuota()
	var confined []int
	for i, options := range p.options {
		if kept := p.kept(i); kept != nil && kept.End <= p.Now {
			continue
		}
		if !slices.ContainsFunc(options, func(o option) bool { return p.Sites[o.site].MaxTasks == 0 }) {
			confined = append(confined, i)
		}
	}
	slices.SortStableFunc(confined, func(a, b int) int { return len(p.options[a]) - len(p.options[b]) })
	for _, i := range confined {
		spare := q.spare[q.row[i]:]
		site := slices.MaxFunc(p.options[i], func(a, b option) int { return spare[a.site] - spare[b.site] }).site
		if spare[site] == 0 {
			return agreement.NeverFits.In(p.tasks[i].Place(), "an agreement may have at most %d reservations at %s: merge tasks, or allow other sites",
				p.Sites[site].MaxTasks, p.Sites[site].Name)
		}
		spare[site]--
		q.home[i] = site
	}
	p.quota = q
	return nil
}

func (q quota) clone() quota {
	q.spare = slices.Clone(q.spare)
	return q
}

func (q quota) allows(task, site int) bool {
	return q.spare[q.row[task]+site] > 0 || q.home[task] == site
}

// move counts a task in at a site if by is 1, and out again if it is -1.
func (q quota) move(task, site, by int) {
	spare := q.spare[q.row[task]:]
	spare[site] -= by
	if home := q.home[task]; home >= 0 {
		spare[home] += by
	}
}
