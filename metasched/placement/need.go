package placement

import (
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// maxRounds bounds how often one agreement goes to market.
const maxRounds = 4

// lacksRoom lists the refusals that a lease could overcome.
var lacksRoom = []agreement.Code{agreement.DoesNotFit, agreement.NeverFits, agreement.OverBudget, agreement.Forbidden}

// MayBid reports whether a request that was refused has the budget to bid for a lease.
func (r *Request) MayBid(refusal error) bool {
	if r.Workflow == nil || r.Workflow.Budget == nil || !slices.Contains(lacksRoom, agreement.CodeOf(refusal)) {
		return false
	}
	return r.ceiling() > 0 && r.Account.Rounds < maxRounds
}

// Need returns the leases with which the request would fit, or nil if none would help.
func (p *Placer) Need() *billing.Need {
	w := p.Workflow
	wide := func(t workflow.Task) bool { return t.Demand.Cores != 1 }
	need := &billing.Need{
		ID:      billing.NeedID(p.ID, p.Account.Rounds),
		Client:  p.Client,
		Budget:  p.ceiling() - p.Account.Escrowed,
		Window:  slottable.Span{Start: slottable.Never},
		Elastic: len(w.Groups) == len(w.Tasks) && !slices.ContainsFunc(w.Tasks, wide),
	}
	for _, task := range w.Tasks {
		need.Window.Start = min(need.Window.Start, max(p.Now, task.NotBefore))
		need.Window.End = max(need.Window.End, task.Deadline)
	}
	for _, site := range p.Sites {
		if site.ForSale != nil {
			need.Shapes = append(need.Shapes, p.shapes(site, need)...)
		}
	}
	if len(need.Shapes) == 0 {
		return nil
	}
	return need
}

// shapes returns the leases at a site with which the request would fit, narrowest first.
// A market sells only whole slots, so it widens them until one leaves half of the window
// to choose from, and leaves nothing to pay at other sites.
func (p *Placer) shapes(site *sites.Snapshot, need *billing.Need) []billing.Shape {
	window := slottable.Span{Start: need.Window.Start, End: min(need.Window.End, adapters.Idle-1)}
	most := site.ForSale.Nodes * site.ForSale.CoresPerNode
	try := func(cores int64) (trial, bool) {
		t := p.tryLease(site, min(cores, most), window)
		return t, len(t.claims) > 0 && t.rest < need.Budget
	}
	narrowest := 1 + int64(sort.Search(int(most), func(i int) bool {
		_, fits := try(int64(i) + 1)
		return fits
	}))
	var shapes []billing.Shape
	for cores := narrowest; narrowest <= most && cores < 2*most; cores *= 2 {
		t, fits := try(cores)
		if !fits {
			continue
		}
		shape := t.shape(site.Name, most)
		known := slices.Contains(shapes, shape)
		if !known {
			shapes = append(shapes, shape)
		}
		if t.rest == 0 && (known || shape.Seconds <= window.Length()/2) {
			break
		}
	}
	return shapes
}

// FitsWithLease reports whether the request would fit if its client leased a shape
// during a span, and what its tasks at other sites would then cost. It takes as long as a plan.
func (p *Placer) FitsWithLease(shape billing.Shape, span slottable.Span) (rest api.Money, fits bool) {
	i := p.siteIndex(shape.Site, false)
	if i < 0 || p.Sites[i].ForSale == nil {
		return 0, false
	}
	t := p.tryLease(p.Sites[i], shape.Cores, span)
	return t.rest, len(t.claims) > 0
}

// trial is the cheapest plan with a lease that the client does not have yet.
type trial struct {
	claims []adapters.Claim // what the plan takes of the lease; none if it does not fit
	rest   api.Money        // what more the plan costs at other sites
}

// shape returns the least lease that holds the trial's claims.
func (t trial) shape(site string, capacity int64) billing.Shape {
	used := slottable.New(capacity)
	span := slottable.Span{Start: slottable.Never}
	for _, claim := range t.claims {
		used.Occupy(claim.Span, slottable.Amounts{claim.Cores})
		span.Start = min(span.Start, claim.Start)
		span.End = max(span.End, claim.End)
	}
	return billing.Shape{Site: site, Cores: capacity - used.Free(span)[0], Seconds: span.Length()}
}

func (p *Placer) tryLease(site *sites.Snapshot, cores int64, span slottable.Span) trial {
	lease := site.TrialLease(cores, span)
	request, world := p.Request, p.World
	request.Excluded = nil
	world.Sites = append(slices.Clone(world.Sites), lease)
	sites.Rank(world.Sites)
	with := NewPlacer(request, world)

	var best trial
	for {
		s, err := with.sketch(with.Reading, false)
		if err != nil || s.Late >= 0 {
			return best
		}
		tasks := with.tasksOf(s)
		best = trial{rest: max(0, p.costOf(p.Account.Owed, tasks)-p.Account.Escrowed)}
		for i, placed := range s.Placements {
			isFixed := s.problem.Fixed != nil && s.problem.Fixed[i] != nil
			if with.Sites[placed.Site] == lease && !isFixed {
				best.claims = append(best.claims, placed.Claim)
			}
		}
		if best.rest == 0 || !with.excludeDearest(tasks) {
			return best
		}
	}
}
