package metasched

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// Need is what a workflow lacks: it would fit with any one of the Shapes.
type Need struct {
	ID     string    `json:"id"` // the agreement's, a dash, and the round
	Client string    `json:"client"`
	Budget api.Money `json:"budget"` // what is left of it
	Shapes []Shape   `json:"shapes"`
	// Window is where a shape may lie. Its End is slottable.Never if there is no deadline.
	Window slottable.Span `json:"window"`
	// Elastic is set if every task takes one core, so that the cores need not come as one bundle.
	Elastic bool `json:"elastic,omitzero"`
	// Fits reports whether the workflow would fit with a shape during a span, and
	// what its tasks at other sites would then cost. It takes as long as a plan.
	Fits func(shape Shape, span slottable.Span) (rest api.Money, ok bool) `json:"-"`
}

// Shape is so many cores of a site for so long.
type Shape struct {
	Site    string `json:"site"`
	Cores   int64  `json:"cores"`
	Seconds int64  `json:"seconds"`
}

func (n *Need) String() string {
	least := slices.MinFunc(n.Shapes, func(a, b Shape) int { return int(a.Cores*a.Seconds - b.Cores*b.Seconds) })
	return fmt.Sprintf("a lease of %d cores for %d s or more, with at most %s", least.Cores, least.Seconds, n.Budget)
}

// need returns what a refused order lacks, or nil if it has no budget or no
// lease would help.
func (p *Provider) need(o *order, refusal error) *Need {
	lacksRoom := slices.Contains([]agreement.Code{agreement.DoesNotFit, agreement.NeverFits, agreement.OverBudget, agreement.Forbidden}, agreement.CodeOf(refusal))
	if !lacksRoom || p.procurer == nil || o.workflow == nil || o.workflow.Budget == nil || o.ceiling() <= 0 || o.account.Rounds >= maxRounds || !p.procurer.Trading() {
		return nil
	}
	n := &Need{
		ID: fmt.Sprint(o.Record.ID, "-", o.account.Rounds), Client: o.Record.Owner, Budget: o.ceiling() - o.account.Escrowed,
		Window:  slottable.Span{Start: slottable.Never},
		Elastic: !slices.ContainsFunc(o.workflow.Tasks, func(t workflow.Task) bool { return t.Demand.Cores != 1 }) && len(o.workflow.Groups) == len(o.workflow.Tasks),
	}
	for _, t := range o.workflow.Tasks {
		n.Window = slottable.Span{Start: min(n.Window.Start, max(p.now(), t.NotBefore)), End: max(n.Window.End, t.Deadline)}
	}
	for _, s := range p.sites() {
		if s.sellsTo(n.Client) {
			n.Shapes = append(n.Shapes, p.shapes(o, s, n)...)
		}
	}
	if len(n.Shapes) == 0 {
		return nil
	}
	return n
}

// needOfOffer returns what booking a refused offer bids for, if anything, and the refusal.
func (p *Provider) needOfOffer(o *order, refusal error) (*Need, error) {
	if o.prior != nil || o.Record.Hold != nil {
		return nil, refusal
	}
	need := p.need(o, refusal)
	if need != nil && p.procurer.Funds(need.Client) <= 0 {
		return nil, withRemark(refusal, "a lease would do, but "+need.Client+" has no money to bid with")
	}
	return need, refusal
}

// mentionLease adds to a quote's refusal what booking would bid for.
func (p *Provider) mentionLease(o *order, refusal error) error {
	need, refusal := p.needOfOffer(o, refusal)
	if need == nil {
		return refusal
	}
	return withRemark(refusal, "booking it would bid for "+need.String())
}

func withRemark(refusal error, remark string) error {
	if fault, ok := errors.AsType[*agreement.Fault](refusal); ok {
		longer := *fault
		longer.Cause += "; " + remark
		return &longer
	}
	return refusal
}

// shapes returns the leases at a site with which an order would fit, narrowest
// first. It widens them until one leaves half of the window to choose from, since
// a market sells only whole slots, and leaves nothing to pay elsewhere.
func (p *Provider) shapes(o *order, s *site, n *Need) (all []Shape) {
	open := slottable.Span{Start: n.Window.Start, End: min(n.Window.End, forever.End)}
	pool := s.leasePool()
	most := pool.Nodes * pool.CoresPerNode
	try := func(width int64) ([]adapters.Claim, api.Money, bool) {
		claims, rest := p.withLease(o, s, min(width, most), open)
		return claims, rest, len(claims) > 0 && rest < n.Budget
	}
	narrowest := 1 + int64(sort.Search(int(most), func(i int) bool {
		_, _, ok := try(int64(i) + 1)
		return ok
	}))
	for width := narrowest; narrowest <= most && width < 2*most; width *= 2 {
		claims, rest, ok := try(width)
		if !ok {
			continue
		}
		used, span := slottable.New(most), slottable.Span{Start: slottable.Never}
		for _, c := range claims {
			used.Occupy(c.Span, slottable.Amounts{c.Cores})
			span = slottable.Span{Start: min(span.Start, c.Start), End: max(span.End, c.End)}
		}
		shape := Shape{s.Name, most - used.Free(span)[0], span.Length()}
		known := slices.Contains(all, shape)
		if !known {
			all = append(all, shape)
		}
		if rest == 0 && (known || shape.Seconds <= open.Length()/2) {
			break
		}
	}
	return all
}

// withLease plans an order as if its client also had some cores at a site. It
// returns what the cheapest plan takes of them, and what more it costs at other
// sites. There are no claims if it does not fit.
func (p *Provider) withLease(o *order, s *site, cores int64, span slottable.Span) (claims []adapters.Claim, rest api.Money) {
	if s == nil || !s.sellsTo(o.Record.Owner) {
		return nil, 0
	}
	leased, trial := s.leasedBy(o.Record.Owner), *o
	leased.view.Release(leased.claimOf(span, api.Amounts{api.Cores: cores}))
	p.mu.Lock()
	trial.sites, trial.closed = p.sitesFor(o.Record.Owner, leased), nil
	p.mu.Unlock()
	for {
		p.mu.Lock()
		request, err := p.request(&trial, o.workflow)
		request = fork(request)
		p.mu.Unlock()
		if err != nil {
			return claims, rest
		}
		best, err := plan.Pack(request)
		if err != nil || best.Late >= 0 {
			return claims, rest
		}
		all := sketch{request, best}.tasks(&trial)
		_, cost := o.account.owed(all, p.now(), adapters.Idle)
		claims, rest = nil, max(0, cost-o.account.Escrowed)
		for i, placed := range best.Placements {
			if trial.sites[placed.Site] == leased && (request.Fixed == nil || request.Fixed[i] == nil) {
				claims = append(claims, placed.Claim)
			}
		}
		if rest == 0 || !trial.closeDearest(all) {
			return claims, rest
		}
	}
}
