package adapters

import (
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// Policy is what a site's admin lets Parley book. The zero value has no caps.
type Policy struct {
	// MaxCoresAtOnce caps the cores that all of Parley's bookings hold together.
	MaxCoresAtOnce int64
	// MaxDuration caps the length of one reservation.
	MaxDuration time.Duration
	// JumpQueue lets a booking take the room that queued jobs are waiting for.
	JumpQueue bool
}

func (p Policy) limit(v View) View {
	if p.MaxCoresAtOnce == 0 && p.MaxDuration == 0 {
		return v
	}
	allowance := p.MaxCoresAtOnce
	if allowance == 0 {
		allowance = slottable.Never
	}
	return &limitedView{v, p, slottable.New(allowance)}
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
	if limit := int64(v.policy.MaxDuration.Seconds()); limit > 0 && length > limit {
		return agreement.NeverFits.Fault("allows %d s at most (max_duration), not %d", limit, length)
	}
	if c, ok := v.Pick(d, Instant(Idle)); !ok {
		return agreement.NeverFits.Fault("allows %d cores at most (max_cores_at_once), not %d", v.policy.MaxCoresAtOnce, c.Cores)
	}
	return nil
}

func (v *limitedView) Earliest(d *Demand, from, length int64) int64 {
	for {
		if from = v.site.Earliest(d, from, length); from == slottable.Never {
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
	v.allowance.Occupy(c.Span, slottable.Amounts{c.Cores})
}

func (v *limitedView) Release(c Claim) {
	v.site.Release(c)
	v.allowance.Release(c.Span, slottable.Amounts{c.Cores})
}

func (v *limitedView) Free(span slottable.Span) agreement.Amounts {
	free := v.site.Free(span)
	if allowed := max(0, v.allowance.Free(span)[0]); allowed < free[agreement.Cores] {
		if nodes, ok := free[agreement.Nodes]; ok {
			free[agreement.Nodes] = nodes * allowed / free[agreement.Cores]
		}
		free[agreement.Cores] = allowed
	}
	return free
}

func (v *limitedView) NextChange(after int64) int64 {
	return min(v.site.NextChange(after), v.allowance.NextChange(after))
}

func (v *limitedView) Fork() View { return &limitedView{v.site.Fork(), v.policy, v.allowance.Clone()} }
