package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
)

// horizon is the last second that a document can name: the end of the year 9999.
const horizon = 253402300799

// problem is a request in the form that scheduling passes share.
type problem struct {
	Request
	tasks   []workflow.Task
	groups  [][]int
	free    [][]int     // the groups, without the tasks that keep their places
	options [][]option  // for each task, the sites that could take it
	rates   [][]float64 // bytes a second, by pair of sites
	quota   quota

	stuck    []int // the group on which the last failed pass gave up
	meter    meter
	capacity []api.Amounts // by site; nil until it is asked for
}

// option is a site at which a task could run.
type option struct {
	site   int
	length int64
}

func newProblem(r Request) (*problem, error) {
	p := &problem{Request: r, tasks: r.Workflow.Tasks, groups: r.Workflow.Groups, free: r.Workflow.Groups}
	for _, from := range r.Sites {
		row := make([]float64, len(r.Sites))
		for i, to := range r.Sites {
			row[i] = r.Bandwidth(from.Name, to.Name)
		}
		p.rates = append(p.rates, row)
	}
	p.options = make([][]option, len(p.tasks))
	for i := range p.tasks {
		if kept := p.kept(i); kept != nil {
			p.options[i] = []option{{kept.Site, kept.Length()}}
			continue
		}
		options, err := p.optionsOf(&p.tasks[i])
		if err != nil {
			return nil, err
		}
		p.options[i] = options
	}
	if err := p.shareQuota(); err != nil {
		return nil, err
	}
	if r.Fixed != nil {
		p.free = make([][]int, len(p.groups))
		for g, group := range p.groups {
			p.free[g] = slices.DeleteFunc(slices.Clone(group), func(i int) bool { return r.Fixed[i] != nil })
		}
	}
	return p, nil
}

// kept returns the place that a task keeps, or nil.
func (p *problem) kept(task int) *Placement {
	if p.Fixed == nil {
		return nil
	}
	return p.Fixed[task]
}

func (p *problem) optionsOf(t *workflow.Task) ([]option, error) {
	for _, name := range t.NamedSites() {
		if !slices.ContainsFunc(p.Sites, func(s Site) bool { return s.Name == name }) {
			return nil, agreement.UnknownSite.In(t.Place(), "there is no site %.60q", name)
		}
	}
	options := make([]option, 0, len(p.Sites))
	for i := range p.Sites {
		if length := p.Sites[i].Length(t); length > 0 && p.Sites[i].Closed == nil && p.Sites[i].Admit(t) == nil {
			options = append(options, option{i, length})
		}
	}
	if len(options) == 0 {
		return nil, p.explain(t)
	}
	return options, nil
}

// hope ranks the reasons for which a site cannot take a task, from the one that
// most surely lasts. The refusal carries the most hopeful.
var hope = []agreement.Code{agreement.Forbidden, agreement.NeverFits, agreement.SiteRefused, agreement.Unavailable}

// explain says what rules out each site for a task.
func (p *problem) explain(t *workflow.Task) error {
	var reasons []string
	rank := 0
	for _, s := range p.Sites {
		if s.Length(t) == 0 || s.Leased {
			continue
		}
		reason := s.Admit(t)
		reasons = append(reasons, fmt.Sprint(s.Name, " ", reason))
		rank = max(rank, slices.Index(hope, agreement.CodeOf(reason)))
	}
	if len(reasons) == 0 {
		return agreement.NeverFits.In(t.Place(), "it has no runtime for any site at which it may run")
	}
	return hope[rank].In(t.Place(), "no site can take it: %s", strings.Join(reasons, "; "))
}

// NoTimeError reports a task that some site could take, if it had any time left for it.
type NoTimeError struct {
	Task  *workflow.Task
	Fault *agreement.Fault
}

func (e *NoTimeError) Error() string { return e.Fault.Error() }

func (e *NoTimeError) Unwrap() error { return e.Fault }

// whyNot explains why every pass failed.
func (p *problem) whyNot() error {
	first := &p.tasks[p.stuck[0]]
	if len(p.stuck) == 1 {
		if !slices.ContainsFunc(p.Sites, func(s Site) bool { return !s.Leased && s.Length(first) > 0 && s.Admit(first) == nil }) {
			return p.explain(first)
		}
		return &NoTimeError{Task: first, Fault: agreement.NeverFits.In(first.Place(), "no site has any time left for it")}
	}
	return agreement.NeverFits.In(first.Place(), "it must start together with %d more, and the sites cannot hold them all at once", len(p.stuck)-1)
}

// Lag returns the seconds that must pass along an edge between two sites: its
// gap, and the time that its bytes take.
func (r *Request) Lag(e workflow.Edge, from, to int) int64 {
	if from == to || e.Bytes == 0 {
		return e.Gap
	}
	return e.Gap + transfer(e.Bytes, r.Bandwidth(r.Sites[from].Name, r.Sites[to].Name))
}

// lag is Lag from the table of rates.
func (p *problem) lag(e workflow.Edge, from, to int) int64 {
	if from == to || e.Bytes == 0 {
		return e.Gap
	}
	return e.Gap + transfer(e.Bytes, p.rates[from][to])
}

func transfer(bytes int64, rate float64) int64 {
	return int64(math.Ceil(min(float64(bytes)/rate, horizon)))
}
