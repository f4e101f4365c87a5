package plan

import (
	"math"
	"slices"

	"parley.example/parley/agreement"
)

// quota shares out the places at the sites that cap how many tasks they take.
// A task that can only run at such sites has a place set aside from the start,
// so that tasks with a choice cannot crowd it out.
type quota struct {
	spare []int // by site
	home  []int // by task: the site at which it has a place, or -1
}

func (p *problem) shareQuota() error {
	q := quota{spare: make([]int, len(p.Sites)), home: make([]int, len(p.tasks))}
	for i, s := range p.Sites {
		q.spare[i] = s.MaxTasks
		if s.MaxTasks == 0 {
			q.spare[i] = math.MaxInt32
		}
	}
	var confined []int
	for i, options := range p.options {
		q.home[i] = -1
		if kept := p.kept(i); kept != nil && kept.End <= p.Now {
			continue
		}
		if !slices.ContainsFunc(options, func(o option) bool { return p.Sites[o.site].MaxTasks == 0 }) {
			confined = append(confined, i)
		}
	}
	slices.SortStableFunc(confined, func(a, b int) int { return len(p.options[a]) - len(p.options[b]) })
	for _, i := range confined {
		site := slices.MaxFunc(p.options[i], func(a, b option) int { return q.spare[a.site] - q.spare[b.site] }).site
		if q.spare[site] == 0 {
			return agreement.NeverFits.In(p.tasks[i].Place(), "an agreement may have at most %d reservations at %s: merge tasks, or allow other sites",
				p.Sites[site].MaxTasks, p.Sites[site].Name)
		}
		q.spare[site]--
		q.home[i] = site
	}
	p.quota = q
	return nil
}

func (q quota) allows(task, site int) bool { return q.spare[site] > 0 || q.home[task] == site }

// move counts a task in at a site if by is 1, and out again if it is -1.
func (q quota) move(task, site, by int) {
	q.spare[site] -= by
	if home := q.home[task]; home >= 0 {
		q.spare[home] += by
	}
}
