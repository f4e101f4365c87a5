package adapters

import (
	"iter"
	"maps"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// unlimited is more cores than any site has, with room to count them many times.
const unlimited = 1 << 40

func (p Policy) limit(v View) View {
	if p.MaxCoresAtOnce == 0 && p.MaxDuration == 0 && len(p.Blackouts) == 0 {
		return v
	}
	allowance := p.MaxCoresAtOnce
	if allowance == 0 {
		allowance = unlimited
	}
	limited := &limitedView{v, p, slottable.New(allowance)}
	for _, span := range p.Blackouts {
		limited.allowance.Occupy(span, slottable.Amounts{allowance + 1}) // also for what takes no cores
	}
	return limited
}

// limitedView shows only what the policy allows, so that nobody is offered
// what would be refused.
type limitedView struct {
	site      View
	policy    Policy
	allowance *slottable.Table
}

func (v *limitedView) Admit(d *Demand, length int64) error {
	if err := v.site.Admit(d, length); err != nil {
		return err
	}
	if limit := v.policy.MaxDuration; limit > 0 && length > limit {
		return agreement.NeverFits.Fault("allows %s at most (max_duration), not %s", api.FormatLength(limit), api.FormatLength(length))
	}
	if c, ok := v.Pick(d, Instant(Idle)); !ok {
		return agreement.NeverFits.Fault("allows %d cores at most (max_cores_at_once), not %d", v.policy.MaxCoresAtOnce, c.Cores)
	}
	return nil
}

func (v *limitedView) Earliest(d *Demand, from, length int64) int64 {
	for {
		from = v.site.Earliest(d, from, length)
		if from == slottable.Never {
			return from
		}
		// How many cores a demand takes depends on the nodes that are free then.
		c, _ := v.site.Pick(d, slottable.Span{Start: from, End: from + length})
		switch allowed := v.allowance.Earliest(from, length, slottable.Amounts{c.Cores}); allowed {
		case from:
			return from
		case slottable.Never:
			from = v.site.NextChange(from)
		default:
			from = allowed
		}
	}
}

func (v *limitedView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	c, ok := v.site.Pick(d, span)
	return c, ok && v.allowance.Fits(span, slottable.Amounts{c.Cores})
}

func (v *limitedView) Fits(c Claim) bool {
	return v.site.Fits(c) && v.allowance.Fits(c.Span, slottable.Amounts{c.Cores})
}

func (v *limitedView) Occupy(c Claim) {
	v.site.Occupy(c)
	if !c.Sibling {
		v.allowance.Occupy(c.Span, slottable.Amounts{c.Cores})
	}
}

func (v *limitedView) Release(c Claim) {
	v.site.Release(c)
	if !c.Sibling {
		v.allowance.Release(c.Span, slottable.Amounts{c.Cores})
	}
}

func (v *limitedView) Free(span slottable.Span) api.Amounts {
	return v.allowed(v.site.Free(span), span)
}

func (v *limitedView) Slots(from int64) iter.Seq2[slottable.Span, api.Amounts] {
	return func(yield func(slottable.Span, api.Amounts) bool) {
		for whole, free := range v.site.Slots(from) {
			for at := whole.Start; at < whole.End; {
				slot := slottable.Span{Start: at, End: min(whole.End, v.allowance.NextChange(at))}
				if !yield(slot, v.allowed(maps.Clone(free), slot)) {
					return
				}
				at = slot.End
			}
		}
	}
}

// allowed cuts what the site has free during a span down to what the policy allows.
func (v *limitedView) allowed(free api.Amounts, span slottable.Span) api.Amounts {
	if allowed := max(0, v.allowance.Free(span)[0]); allowed < free[api.Cores] {
		if nodes, ok := free[api.Nodes]; ok {
			free[api.Nodes] = nodes * allowed / free[api.Cores]
		}
		free[api.Cores] = allowed
	}
	return free
}

func (v *limitedView) NextChange(after int64) int64 {
	return min(v.site.NextChange(after), v.allowance.NextChange(after))
}

func (v *limitedView) Fork() View { return &limitedView{v.site.Fork(), v.policy, v.allowance.Clone()} }

// For returns a site's view as one client may use it now. It takes over the usage.
func (p Policy) For(v View, used Usage, now int64) View {
	if v == nil || p.MinNotice == 0 && p.Horizon == 0 && p.CoreHoursPerWeek == 0 {
		return v
	}
	last := slottable.Never
	if p.Horizon > 0 {
		last = now + p.Horizon
	}
	return &clientView{v, p, used, now + p.MinNotice, last}
}

// clientView applies the rules that depend on who asks, and when.
type clientView struct {
	View
	policy      Policy
	used        Usage
	first, last int64
}

func (v *clientView) Admit(d *Demand, length int64) error {
	if err := v.View.Admit(d, length); err != nil {
		return err
	}
	if length > v.last-v.first {
		return agreement.NeverFits.Fault("allows %s", v.policy.horizonRule(v.last-v.policy.Horizon))
	}
	if c, _ := v.View.Pick(d, slottable.Span{Start: Idle, End: Idle + length}); !v.policy.Affords(nil, c) {
		return agreement.NeverFits.Fault("allows %s", v.policy.WeeklyRule())
	}
	return nil
}

func (v *clientView) Earliest(d *Demand, from, length int64) int64 {
	for from = max(from, v.first); ; from = Week(from) + week {
		from = v.View.Earliest(d, from, length)
		if from == slottable.Never || from > v.last-length {
			return slottable.Never
		}
		if _, fits := v.Pick(d, slottable.Span{Start: from, End: from + length}); fits {
			return from
		} else if v.used[Week(from)] == 0 && v.NextChange(from) == slottable.Never {
			return slottable.Never
		}
	}
}

// Pick asks for no notice, since it also serves to extend what has begun.
func (v *clientView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	c, fits := v.View.Pick(d, span)
	return c, fits && (span.End <= v.last || span.Start >= Idle) && v.policy.Affords(v.used, c)
}

func (v *clientView) Occupy(c Claim) {
	v.View.Occupy(c)
	if !c.Sibling {
		v.used.Add(c, +1)
	}
}

func (v *clientView) Release(c Claim) {
	v.View.Release(c)
	if !c.Sibling {
		v.used.Add(c, -1)
	}
}

func (v *clientView) Fork() View {
	return &clientView{v.View.Fork(), v.policy, maps.Clone(v.used), v.first, v.last}
}
