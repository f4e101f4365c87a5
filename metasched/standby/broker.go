package standby

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/slottable"
)

const (
	// dispatchTime is the seconds allowed between a trigger and its order reaching a site.
	dispatchTime = 0.25
	// slip is how many seconds late a block may begin if its window is open already.
	slip = 2
)

// broker picks the configuration, the site and the share for some terms. It does no I/O.
type broker struct {
	application *Application
	snapshots   []*sites.Snapshot
	// barred says why the application cannot run at a site for this client, if it cannot.
	barred     func(site string) error
	experience func(*Configuration) experience
	now        int64
}

// option is a configuration as it would be provided.
type option struct {
	api.Provision
	Installed Configuration `json:"installed"`
	// Percent is the hundredths of a core that are enforced, or zero for whole cores.
	Percent int64 `json:"percent,omitzero"`

	snapshot *sites.Snapshot
	block    timetable.Block
	price    billing.Price
}

// size returns a configuration with the least share that keeps the bound or, if
// none does, with all that it can use. The margin is what the bound leaves over.
func (b *broker) size(c *Configuration, site *sites.Snapshot, within float64) option {
	past := b.experience(c)
	o := option{Installed: *c, snapshot: site, Provision: api.Provision{
		Configuration: c.Name, Site: c.Site, Quality: c.Quality, Compute: c.Seconds, Samples: len(past),
		Dispatch: dispatchTime + float64(site.StartDelay), Eviction: float64(site.Eviction), Staging: c.StagingSeconds,
	}}
	o.block.Demand.Cores = c.Cores
	if shares := site.Shares; shares.Minimum > 0 {
		// A share is of what the system leaves of each core.
		usable := float64(100-shares.System) / 100
		o.Share = shares.Minimum
		if within > 0 {
			needed := 100 * c.Seconds * past.allowance() / usable / max(within-o.Overhead(), 1e-9)
			o.Share = int64(min(100, max(float64(o.Share), math.Ceil(needed))))
		}
		o.Percent = int64(math.Ceil(float64(o.Share*c.Cores)*usable - 1e-9))
		o.Compute = c.Seconds * float64(100*c.Cores) / float64(o.Percent)
		o.block.Demand.Cores = (o.Share*c.Cores + 99) / 100
		o.block.Demand.Spare = 100*o.block.Demand.Cores - o.Share*c.Cores
	}
	o.Margin = max(o.Compute*(past.allowance()-1), within-o.Overhead()-o.Compute)
	o.Confidence = past.confidence(1 + o.Margin/o.Compute)
	return o
}

// held returns how many hundredths of a core it books.
func (o *option) held() int64 { return 100*o.block.Demand.Cores - o.block.Demand.Spare }

func (o *option) keeps(within float64) bool { return within == 0 || o.Total() <= within+1e-6 }

// span returns the time for which capacity is held: until a last trigger's run has ended.
func (o *option) span(t Terms, now int64) slottable.Span {
	return slottable.Span{Start: max(t.From, now), End: t.Until + max(seconds(o.Total()), o.snapshot.MinStay) + 1}
}

// options returns the configurations of at least some quality that the client could use, if there is room.
func (b *broker) options(quality int64, within float64) (all []option, obstacles []string) {
	for i := range b.application.Configurations {
		c := &b.application.Configurations[i]
		for k := range b.snapshots {
			site := b.snapshots[k]
			if site.Name != c.Site || c.Quality < quality {
				continue
			}
			if err := cmp.Or(site.Closed, b.barred(c.Site)); err == nil {
				all = append(all, b.size(c, site, within))
			} else if !site.Leased {
				obstacles = append(obstacles, fmt.Sprint(c.Site, " ", err))
			}
		}
	}
	return all, obstacles
}

// pick returns the best option for the terms and, if they ask for one, a second at
// another site. The best is the cheapest, then of the best quality, then the smallest.
func (b *broker) pick(t Terms) ([]option, error) {
	all, obstacles := b.options(t.Quality, t.Within)
	code := agreement.DoesNotFit
	if len(all) == 0 && len(obstacles) > 0 {
		code = agreement.Forbidden
	}
	var fit []option
	for _, o := range all {
		if err := b.place(&o, t); err != nil {
			obstacles = append(obstacles, fmt.Sprint(o.Configuration, " ", err))
		} else {
			fit = append(fit, o)
		}
	}
	slices.SortStableFunc(fit, func(x, y option) int {
		quality := cmp.Compare(y.Quality, x.Quality)
		if t.Within == 0 { // the quality that was asked for, not one that takes longer
			quality = -quality
		}
		return cmp.Or(cmp.Compare(x.price, y.price), quality, cmp.Compare(x.held(), y.held()))
	})
	if len(fit) > 0 && t.Redundancy == api.Single {
		return fit[:1], nil
	}
	for _, second := range fit {
		if second.Site != fit[0].Site {
			second.block.Name = string(t.Redundancy)
			return []option{fit[0], second}, nil
		}
	}
	if len(fit) > 0 {
		obstacles = append(obstacles, fmt.Sprintf("a %s needs a second site besides %s", t.Redundancy, fit[0].Site))
	} else if len(obstacles) == 0 {
		obstacles = []string{fmt.Sprintf("no configuration has a quality of %d", t.Quality)}
	}
	return nil, code.In("the standby", "%s", strings.Join(slices.Compact(obstacles), "; "))
}

// place gives an option its block, or says why it cannot have one.
func (b *broker) place(o *option, t Terms) error {
	if !o.keeps(t.Within) {
		return fmt.Errorf("needs %.2f s: dispatch %.2f + eviction %.2f + staging %.2f + compute %.2f + margin %.2f",
			o.Total(), o.Dispatch, o.Eviction, o.Staging, o.Compute, o.Margin)
	}
	span := o.span(t, b.now)
	view := o.snapshot.View
	if err := view.Admit(&o.block.Demand, span.Length()); err != nil {
		return fmt.Errorf("is at %s, which %w", o.Site, err)
	}
	if view.Earliest(&o.block.Demand, span.Start, span.Length()) != span.Start {
		return fmt.Errorf("has no room at %s for the whole window", o.Site)
	}
	if claim, _ := view.Pick(&o.block.Demand, span); o.snapshot.Rates.Priced() {
		o.price = o.snapshot.Rates.Tariff(claim).Hourly
	}
	o.block = timetable.Block{Name: "standby", Sites: []string{o.Site}, Demand: o.block.Demand, Window: span, Seconds: span.Length()}
	if span.Start < b.now+slip {
		o.block.Window.End += slip
	}
	return nil
}

// concession is other terms that could be met.
type concession struct {
	Terms
	kind     agreement.Concession
	reason   string
	distance float64
}

// concessions returns the nearest terms that fit in each direction.
func (b *broker) concessions(t Terms) (all []concession) {
	for _, propose := range []func(Terms) []concession{b.longer, b.coarser, b.later} {
		near := propose(t)
		slices.SortStableFunc(near, func(x, y concession) int { return cmp.Compare(x.distance, y.distance) })
		if i := slices.IndexFunc(near, func(c concession) bool { _, err := b.pick(c.Terms); return err == nil }); i >= 0 {
			all = append(all, near[i])
		}
	}
	slices.SortStableFunc(all, func(x, y concession) int { return cmp.Compare(x.distance, y.distance) })
	return all
}

// longer tries the time that each configuration needs on all that it can use, and on ever smaller shares.
func (b *broker) longer(t Terms) (all []concession) {
	options, _ := b.options(t.Quality, math.SmallestNonzeroFloat64)
	for _, o := range options {
		for share := int64(100); t.Within > 0 && share >= cmp.Or(o.snapshot.Shares.Minimum, 100); share -= 5 {
			c := concession{Terms: t, kind: agreement.Longer}
			c.Within = math.Ceil(10*(o.Overhead()+(o.Compute+o.Margin)*100/float64(share))) / 10
			if c.Within > t.Within {
				c.reason = fmt.Sprintf("a run can end within %g s", c.Within)
				c.distance = 1 - t.Within/c.Within
				all = append(all, c)
			}
		}
	}
	return all
}

func (b *broker) coarser(t Terms) (all []concession) {
	for _, installed := range b.application.Configurations {
		if c := (concession{Terms: t, kind: agreement.Coarser}); installed.Quality < t.Quality {
			c.distance = 1 - float64(installed.Quality)/float64(t.Quality)
			c.Quality = installed.Quality
			c.reason = strings.TrimSpace(fmt.Sprintf("it fits at a quality of %d %s", c.Quality, b.application.Quality))
			all = append(all, c)
		}
	}
	return all
}

func (b *broker) later(t Terms) (all []concession) {
	options, _ := b.options(t.Quality, t.Within)
	for _, o := range options {
		span := o.span(t, b.now)
		view := o.snapshot.View
		if !o.keeps(t.Within) || view.Admit(&o.block.Demand, span.Length()) != nil {
			continue
		}
		if start := view.Earliest(&o.block.Demand, span.Start, span.Length()); start != span.Start && start != slottable.Never {
			c := concession{Terms: t, kind: agreement.Later}
			delay := start - span.Start
			c.From = start
			c.Until = t.Until + delay
			c.distance = float64(delay) / float64(delay+span.Length())
			c.reason = fmt.Sprintf("it fits with its window %s later", api.FormatLength(delay))
			all = append(all, c)
		}
	}
	return all
}
