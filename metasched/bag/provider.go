package bag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/internal/cache"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// thinkingTime is how long, in seconds, an alternative stays bookable.
const thinkingTime = 5 * 60

// Provider implements negotiation.Provider for bags, as a tenant of the workflows' provider.
type Provider struct {
	host  *metasched.Provider
	store store.Reader
	now   func() time.Time

	mu     sync.Mutex
	boards map[string]*board // by agreement; none is kept that is ahead of the store

	bags *cache.Cache[string, *rankedBag] // by agreement
}

var _ negotiation.Provider = (*Provider)(nil)

// New returns a provider that books through host.
func New(host *metasched.Provider, r store.Reader, now func() time.Time) *Provider {
	p := &Provider{host: host, store: r, now: now, boards: map[string]*board{}, bags: cache.New[string, *rankedBag](maxCachedBags)}
	host.Host(Name, p)
	return p
}

// Recover implements negotiation.Provider. A bag is read at its next step.
func (*Provider) Recover(context.Context, negotiation.Lifecycle) error { return nil }

// Run implements negotiation.Provider. There is no work outside the steps.
func (*Provider) Run(context.Context) {}

// Advance implements negotiation.Provider.
func (p *Provider) Advance(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	return p.host.Advance(ctx, r)
}

// End implements negotiation.Provider.
func (p *Provider) End(r *negotiation.Record) (*negotiation.Change, error) { return p.host.End(r) }

// Check implements negotiation.Provider.
func (p *Provider) Check(r negotiation.Request) error {
	_, err := p.read(r)
	return err
}

func (p *Provider) read(r negotiation.Request) (*Bag, error) {
	b, err := Read(r.Offer)
	if err != nil {
		return nil, err
	}
	if now := p.now().Unix(); b.Deadline <= now {
		return nil, agreement.BadWindow.In("the bag", "its deadline has passed (the service's time is %s)", utc(now).Format(time.RFC3339))
	}
	named := b.NamedSites()
	for site := range b.runtimes {
		named = append(named, site)
	}
	if i := slices.IndexFunc(named, func(site string) bool { return site != "" && p.host.Sites().Find(site) == nil }); i >= 0 {
		return nil, agreement.UnknownSite.In("the bag", "there is no site %.60q", named[i])
	}
	if err := b.checkUploads(); err != nil {
		return nil, err
	}
	whole := b.whole()
	if err := p.host.CheckStaging(r.Record.Owner, r.Record.ID, whole); err != nil {
		return nil, err
	}
	b.keepTo(whole)
	return b, nil
}

// proposal is how an offer would be met.
type proposal struct {
	*survey
	venues  []*venue
	blocks  []timetable.Block
	summary *summary
	// refusal is set if the blocks are in part to be leased. It stands unless that is possible.
	refusal error
}

func (p *Provider) propose(ctx context.Context, r negotiation.Request) (*proposal, error) {
	if r.Prior != nil {
		return nil, agreement.WrongState.In("agreement "+r.Record.ID, "a bag cannot be renegotiated: book another")
	}
	b, err := p.read(r)
	if err != nil {
		return nil, err
	}
	var tasks []int
	for _, task := range b.byMerit() {
		for range b.copies() {
			tasks = append(tasks, task)
		}
	}
	pr := &proposal{survey: b.newSurvey(tasks, p.now().Unix(), 1), venues: b.venues(p.host.Snapshots(ctx, r.Record))}
	if b.BestEffort {
		pr.summary = b.newSummary(b.size)
		if !slices.ContainsFunc(pr.venues, func(v *venue) bool { return v.NoPrograms == nil }) {
			return nil, pr.nowhere()
		}
		return pr, nil
	}
	pr.look(pr.venues, slottable.Never)
	l := pr.aimed(b.Deadline)
	pr.summary = b.newSummary(len(l.Machine) / b.copies())
	pr.blocks = numbered(nil, l.blocks)
	if pr.affords(l) {
		return pr, nil
	}
	if l.Unplaced == 0 {
		return nil, agreement.OverBudget.In("the bag", "it would cost at least %s, and may cost %s", l.cost, *b.budget)
	}
	pr.refusal = p.refuse(ctx, r, pr, l)
	if b.budget == nil || b.Aim == most {
		return nil, pr.refusal
	}
	// A market takes its time, so what is planned now must leave some.
	window := slottable.Span{Start: max(pr.origin, b.NotBefore), End: b.Deadline}
	l = pr.thrifty(len(tasks), window.Start+window.Length()/2)
	for i := range l.blocks {
		l.blocks[i].Window.End = b.Deadline
	}
	leased := pr.shortfall(l, pr.venues, window)
	pr.blocks = numbered(nil, append(l.blocks, leased...))
	if len(leased) == 0 {
		return nil, pr.refusal
	}
	return pr, nil
}

// refuse returns the fault for a bag that is late, with the deadline that it could meet.
func (p *Provider) refuse(ctx context.Context, r negotiation.Request, pr *proposal, late layout) error {
	l := pr.lay(heuristics[pr.Heuristic], len(pr.tasks), slottable.Never)
	if l.Unplaced > 0 {
		return pr.nowhere()
	}
	fault := agreement.DoesNotFit.In("the bag", "%d of its runs do not fit by its deadline: all can end by %s", late.Unplaced, utc(l.end).Format(time.RFC3339))
	draft := r.Offer.Draft()
	draft.MoveWindows(func(_ []string, w agreement.Window) agreement.Window {
		if !w.Deadline.IsZero() {
			w.Deadline = xsd.At(utc(l.end + thinkingTime))
		}
		return w
	})
	offer, err := draft.Offer()
	if err != nil {
		return err
	}
	if status, err := p.host.QuoteBlocks(ctx, r, numbered(nil, l.blocks), pr.budget); err == nil {
		fault.Alternative = &agreement.Agreement{Offer: offer, Status: pr.newSummary(pr.size).complete(status)}
	}
	return fault
}

// nowhere says why some task has no site, whatever the deadline.
func (pr *proposal) nowhere() error {
	var reasons []string
	code := agreement.Forbidden
	for _, v := range pr.venues {
		reason := cmp.Or(v.Closed, v.NoPrograms)
		if reason == nil {
			reason = cmp.Or(v.View.Admit(&pr.Demand, 1), errors.New("has no room, leave or runtime for all of them"))
		}
		if c := agreement.CodeOf(reason); c == agreement.Unavailable || c != agreement.Forbidden && code == agreement.Forbidden {
			code = cmp.Or(c, agreement.NeverFits)
		}
		if !v.Leased {
			reasons = append(reasons, fmt.Sprint(v.Name, " ", reason))
		}
	}
	return code.In("the bag", "no site can take its tasks: %s", strings.Join(reasons, "; "))
}

// vet returns the error for what the host has said of the blocks.
func (pr *proposal) vet(err error) error {
	if fault, ok := errors.AsType[*agreement.Fault](pr.refusal); ok && agreement.CodeOf(err) != "" {
		if lease, ok := errors.AsType[*metasched.LeaseRemark](err); ok {
			fault = fault.WithRemark(lease.Remark)
			fault.MayLease = lease.Fault.MayLease
		}
		return fault
	}
	return err
}

// Quote implements negotiation.Provider.
func (p *Provider) Quote(ctx context.Context, r negotiation.Request) (api.Status, error) {
	pr, err := p.propose(ctx, r)
	if err != nil {
		return api.Status{}, err
	}
	status, err := p.host.QuoteBlocks(ctx, r, pr.blocks, pr.budget)
	if err != nil {
		return status, pr.vet(err)
	}
	status = pr.summary.complete(status)
	if !pr.BestEffort {
		status.Bag.Points = pr.points()
	}
	return status, nil
}

// maxAttempts bounds how often a bag is laid out because others took its openings.
const maxAttempts = 3

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	for attempt := 1; ; attempt++ {
		pr, err := p.propose(ctx, r)
		if err != nil {
			return nil, api.Status{}, err
		}
		change, status, err := p.host.PrepareBlocks(ctx, r, pr.blocks, pr.budget)
		if err == nil {
			summaries.Put(&change.Writes, r.Record.ID, pr.summary)
			if pr.Program.HasFiles() {
				files.Retain(&change.Writes, r.Record.ID, r.Record.Owner, pr.checksums())
			}
			return change, pr.summary.complete(status), nil
		}
		if agreement.CodeOf(err) != agreement.DoesNotFit || pr.refusal != nil || attempt == maxAttempts {
			return nil, status, pr.vet(err)
		}
	}
}

// Counter implements negotiation.Provider.
func (p *Provider) Counter(ctx context.Context, r negotiation.Request) ([]negotiation.Counter, error) {
	_, err := p.Quote(ctx, r)
	return negotiation.CounterOf(err, agreement.Later)
}

// Describe implements negotiation.Provider.
func (p *Provider) Describe(r *negotiation.Record) (api.Status, error) {
	status, err := p.host.Describe(r)
	if err != nil {
		return status, err
	}
	s, err := summaries.Get(p.store, r.ID)
	if err != nil {
		return status, err
	}
	return s.complete(status), nil
}

func utc(unix int64) time.Time { return time.Unix(unix, 0).UTC() }
