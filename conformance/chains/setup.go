package chains

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"parley.example/parley/conformance/swf"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// Options describe an experiment. Start from Defaults.
type Options struct {
	Sites    int
	SiteCPUs int64   // zero for the size of the log's machine
	CPUs     []int64 // of a chain's widest task; empty for those of the paper that fit
	Minutes  []int64 // of each task
	Every    time.Duration
	// Runs is how often each cell is replayed, with the chains arriving at other
	// times: spread evenly over Every or, if there is a Seed, at random.
	Runs int
	Seed uint64
	// YieldToAll makes a move leave room for the jobs that were queued after its
	// chain arrived, too.
	YieldToAll bool
	MinGain    time.Duration // that a move must bring
}

// Defaults returns the experiment that docs/experiments.md reports.
func Defaults() Options {
	return Options{Sites: 3, Minutes: []int64{60, 120, 240}, Every: 25 * time.Hour, Runs: 5}
}

const (
	week      = 7 * 24 * 60 * 60
	maxChains = 100_000 // in one run
)

// Experiment is a log, cut into one stretch of time for each site.
type Experiment struct {
	Options
	Stretch int64 // seconds
	Chains  int64 // in each run
	TooWide int   // jobs left out, as no site could run them

	jobs     [][]swf.Job
	measured slottable.Span // leaves out the time in which the queues fill and drain
}

// New prepares an experiment. An error says which option is wrong.
func New(log *swf.Log, o Options) (*Experiment, error) {
	o.SiteCPUs = cmp.Or(o.SiteCPUs, log.CPUs)
	if len(o.CPUs) == 0 {
		o.CPUs = []int64{min(8, o.SiteCPUs), min(16, o.SiteCPUs), min(32, o.SiteCPUs), min(64, o.SiteCPUs)}
	}
	o.CPUs = slices.Compact(slices.Sorted(slices.Values(o.CPUs)))
	o.Minutes = slices.Compact(slices.Sorted(slices.Values(o.Minutes)))
	if err := o.check(); err != nil {
		return nil, err
	}
	e := &Experiment{Options: o, jobs: make([][]swf.Job, o.Sites)}
	origin := e.cut(log.Jobs[0].Submit, log.Jobs[len(log.Jobs)-1].Submit)
	e.Chains = max(1, e.measured.Length()/int64(o.Every.Seconds()))
	if e.Chains > maxChains {
		return nil, fmt.Errorf("a run would have %d chains, and the limit is %d: let them arrive less often", e.Chains, maxChains)
	}
	for _, j := range log.Jobs {
		if i := (j.Submit - origin) / e.Stretch; j.CPUs > o.SiteCPUs {
			e.TooWide++
		} else if j.Submit >= origin && i < int64(o.Sites) {
			j.Submit -= origin + i*e.Stretch
			e.jobs[i] = append(e.jobs[i], j)
		}
	}
	return e, nil
}

func (o *Options) check() error {
	for _, limit := range []struct {
		what   string
		values []int64
		most   int64
	}{
		{"the number of sites", []int64{int64(o.Sites)}, 100},
		{"a site's CPUs", []int64{o.SiteCPUs}, workflow.MaxCount},
		{"a task's CPUs", o.CPUs, o.SiteCPUs},
		{"a task's minutes", o.Minutes, workflow.MaxSeconds / 60},
		{"the minutes between chains", []int64{int64(o.Every.Minutes())}, workflow.MaxSeconds / 60},
		{"the number of runs", []int64{int64(o.Runs)}, 1000},
	} {
		for _, value := range limit.values {
			if value < 1 || value > limit.most {
				return fmt.Errorf("%s must be from 1 to %d, not %d", limit.what, limit.most, value)
			}
		}
	}
	return nil
}

// cut sets the length of the stretches, and returns when the first begins. The stretches of a
// long log are whole weeks, so that the sites' days and weekends coincide.
func (e *Experiment) cut(first, last int64) (origin int64) {
	origin = (first/week + 1) * week
	margin := int64(week)
	e.Stretch = (last - origin) / int64(e.Sites) / week * week
	if e.Stretch < 6*week {
		origin = first
		e.Stretch = (last-first)/int64(e.Sites) + 1
		margin = e.Stretch / 10
	}
	e.measured = slottable.Span{Start: margin, End: e.Stretch - margin}
	return origin
}

// arrivals returns when the chains of one run arrive.
func (e *Experiment) arrivals(run int) []int64 {
	every := int64(e.Every.Seconds())
	period := min(every, e.measured.Length())
	phase := period * int64(run) / int64(e.Runs)
	if e.Seed != 0 {
		phase = rand.New(rand.NewPCG(e.Seed, uint64(run))).Int64N(period)
	}
	times := make([]int64, e.Chains)
	for k := range times {
		times[k] = e.measured.Start + phase + int64(k)*every
	}
	return times
}

// newReplay returns a replay with no chains yet.
func (e *Experiment) newReplay(s strategy) *replay {
	r := &replay{Options: &e.Options, strategy: s}
	for _, jobs := range e.jobs {
		r.sites = append(r.sites, newSite(e.SiteCPUs, jobs, e.measured))
	}
	return r
}
