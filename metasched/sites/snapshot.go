package sites

import (
	"cmp"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/slottable"
)

// forever ends just short of the time at which a view is asked for its capacity.
var forever = slottable.Span{End: adapters.Idle - 1}

// Snapshot is a site, or a client's leases at a site, as that client sees it at one
// moment. Its View is a copy that shows only what the site's policy allows. It is
// nil if the site has never answered, or if the query does not use the site.
type Snapshot struct {
	plan.Site
	Foreign bool
	// User is who the client is at a foreign site.
	User     adapters.User
	Rates    billing.Rates
	Shares   Shares
	Eviction int64
	// Hosts is set if the site names its nodes.
	Hosts []adapters.Node
	// Faults has what is wrong with the nodes of Parley's reservations, by key.
	Faults map[string]NodeFaults
	// ForSale is the shape of the leases that can be bought for the client here, or nil.
	ForSale *adapters.Pool

	// The rest serves to explain a refusal. ForAnyClient is View without the rules that
	// depend on the client or the time, and Used is what the client's quota counts.
	Rules        adapters.Policy
	ForAnyClient adapters.View
	Used         adapters.Usage
	Survey       *adapters.Survey
	SurveyedAt   int64
	Others       []adapters.Claim // other people's reservations
	// RulesAtOnce names the scheduler's limits on what the client's jobs have together.
	RulesAtOnce []string

	leaseClosed error  // why a lease at the site could not be booked
	version     uint64 // of the site's book
	// passesQueue is the site's view without the jobs that Query.QueuedBefore leaves out, if there are any.
	passesQueue adapters.View
	// Pilots is as in adapters.Timing.
	Pilots bool
	// Away is set if the site cannot be reached, which may pass at any moment.
	Away bool
}

// Query says whose snapshots to take, and of which sites.
type Query struct {
	Client string
	// Hold is set if the booking is a hold, of which a site may allow only so many.
	Hold bool
	// Uses, if set, reports whether the booking could use a site. Teams that it could
	// not use are left out, since there may be very many.
	Uses func(*Site) bool
	// QueuedBefore, if set, lets the booking take the room of jobs that were queued after that time.
	QueuedBefore int64
}

// Snapshots returns the sites and the client's leases, also those that are Closed to the client.
func (d *Directory) Snapshots(q Query) []*Snapshot {
	all := make([]*Snapshot, 0, len(d.All()))
	for _, s := range d.All() {
		used := q.Uses == nil || q.Uses(s)
		if !used && s.Team {
			continue
		}
		snapshot, leased := s.snapshot(q, used)
		d.countSiblings(s, snapshot)
		all = append(all, snapshot)
		if leased != nil {
			all = append(all, leased)
		}
	}
	Rank(all)
	return all
}

// Rank orders snapshots for the planner, which gives a tie to the first. A lease is
// paid for, so it comes before the sites that have prices. It comes after the free
// sites, which leaves it to the tasks that need it.
func Rank(all []*Snapshot) {
	if !slices.ContainsFunc(all, func(s *Snapshot) bool { return s.Leased }) {
		return
	}
	rank := func(s *Snapshot) int {
		switch {
		case s.Leased:
			return 1
		case s.Rates.Priced():
			return 2
		}
		return 0
	}
	slices.SortStableFunc(all, func(a, b *Snapshot) int { return cmp.Compare(rank(a), rank(b)) })
}

// snapshot returns the site and, if the client has any there, its leases.
func (s *Site) snapshot(q Query, withView bool) (site, leased *Snapshot) {
	now, timing := s.directory.now(), s.Timing()
	site = &Snapshot{
		Site:     plan.Site{Name: s.Name, Speed: s.Speed, StartDelay: timing.StartDelay, MinStay: timing.MinStay},
		User:     s.UserFor(q.Client),
		Shares:   s.Shares,
		Eviction: s.Eviction,
		Pilots:   timing.Pilots,
	}
	_, site.NoPrograms = s.RunsAs(q.Client)
	if !s.Admits(q.Client) {
		site.Closed = agreement.Forbidden.Fault("is not open to the client %s: ask its admin", q.Client)
	}
	if !s.Foreign() || s.Buys && site.Closed == nil {
		site.ForSale = s.kind.leasePool()
	}
	if withView && q.QueuedBefore > 0 && s.Foreign() {
		s.foreign.passQueue(site, q.QueuedBefore)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.fill(site, q, withView, now)
	switch view := s.leased.views[q.Client]; {
	case view == nil:
		return site, nil
	case len(site.Hosts) > 0:
		return site, s.leased.snapshotAtCluster(site, q.Client)
	default:
		return site, site.leaseWith(view.Fork())
	}
}

// fill adds to a snapshot all that s.mu guards.
func (s *Site) fill(snapshot *Snapshot, q Query, withView bool, now int64) {
	survey := s.survey.Load()
	if snapshot.Survey != survey || snapshot.version != s.book.version {
		snapshot.passesQueue = nil // it is out of date already
	}
	snapshot.Survey = survey
	snapshot.version = s.book.version
	snapshot.Rules = s.limits.rules
	snapshot.Rates = s.rates
	if survey != nil {
		snapshot.Hosts = survey.Nodes
		snapshot.Cluster = survey.Cluster
	}
	if view := cmp.Or(snapshot.passesQueue, s.book.view); view != nil && withView {
		snapshot.ForAnyClient = view.Fork()
		snapshot.Used = s.limits.usedBy(q.Client)
		snapshot.RulesAtOnce = survey.RulesAtOnce(q.Client)
		var held []adapters.Claim
		if len(snapshot.RulesAtOnce) > 0 {
			held = s.book.claimsOf(q.Client)
		}
		snapshot.View = s.limits.rules.For(survey.For(snapshot.ForAnyClient, q.Client, held), maps.Clone(snapshot.Used), now)
	}
	s.kind.describe(snapshot, q.Client, now)
	if s.paused {
		snapshot.Closed = cmp.Or(snapshot.Closed, errPaused)
	}
	if q.Hold && s.limits.rules.MaxOpenHolds > 0 && s.limits.openHolds(q.Client) >= s.limits.rules.MaxOpenHolds {
		snapshot.Closed = cmp.Or(snapshot.Closed, s.limits.tooManyHolds())
	}
}

// passQueue gives a snapshot a view without the jobs that were queued after a time.
func (f *foreign) passQueue(snapshot *Snapshot, queuedBefore int64) {
	s := f.site
	s.mu.Lock()
	survey, version, book := s.survey.Load(), s.book.version, s.book.entries.Copy()
	others, rules := f.others, s.limits.rules
	s.mu.Unlock()

	later := func(j adapters.Job) bool { return j.Submitted > queuedBefore }
	if survey == nil || !slices.ContainsFunc(survey.Queued, later) {
		return
	}
	earlier := *survey
	earlier.Queued = slices.DeleteFunc(slices.Clone(survey.Queued), later)
	snapshot.passesQueue = adapters.NewView(&earlier, rules, others, claimsOutsideLeases(book), s.directory.now())
	snapshot.Survey = survey
	snapshot.version = version
}

// TakeOut takes some of the site's nodes out of the snapshot's view, for all time.
func (s *Snapshot) TakeOut(unwanted func(adapters.Node) bool) {
	taken := adapters.Claim{Span: forever}
	for _, n := range s.Hosts {
		if unwanted(n) {
			taken.Hosts = append(taken.Hosts, n.Name)
		}
	}
	if s.View != nil && len(taken.Hosts) > 0 {
		s.View.Occupy(taken)
	}
}

// leaseWith returns the snapshot of a lease at the site. A lease has no price, since it is paid for.
func (s *Snapshot) leaseWith(view adapters.View) *Snapshot {
	leased := &Snapshot{Site: s.Site, Foreign: s.Foreign, User: s.User, Shares: s.Shares, Eviction: s.Eviction, Hosts: s.Hosts, Pilots: s.Pilots}
	leased.Leased = true
	leased.Away = s.Away
	leased.View = view
	leased.ForAnyClient = view
	leased.Nodes = nil
	leased.Cluster = ""
	leased.Closed = s.leaseClosed
	return leased
}

// TrialLease returns the snapshot that the client would have if it leased some cores during a span.
func (s *Snapshot) TrialLease(cores int64, span slottable.Span) *Snapshot {
	view := emptyView(s.ForSale, s.Rules)
	view.Release(leaseClaim(s.ForSale, span, coresOnly(cores)))
	trial := s.leaseWith(view)
	if len(s.Hosts) > 0 {
		trial.MaxTasks = 0 // as in snapshotAtCluster
	}
	return trial
}
