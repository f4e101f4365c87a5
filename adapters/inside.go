package adapters

import (
	"cmp"
	"iter"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// NewViewInside returns the time inside some reservations of whole nodes at a site. A job
// runs in one reservation, so no claim that the view makes or accepts lies in two. Of the
// policy only MaxDuration applies, since the site's own view counts the reservations.
func NewViewInside(s *Survey, policy Policy, reservations []Claim) View {
	nodes := make(map[string]Node, len(s.Nodes))
	for _, n := range s.Nodes {
		n.BootSeconds = 0 // the reservation has its nodes woken in time
		nodes[n.Name] = n
	}
	views := make(insideView, len(reservations))
	for i, r := range reservations {
		part := &Survey{Partitions: s.Partitions}
		for _, host := range r.Hosts {
			if n, offered := nodes[host]; offered {
				part.Nodes = append(part.Nodes, n)
			}
		}
		before := Claim{Span: slottable.Span{End: r.Start}, Hosts: r.Hosts}
		after := Claim{Span: slottable.Span{Start: r.End, End: Idle - 1}, Hosts: r.Hosts}
		views[i] = NewView(part, Policy{MaxDuration: policy.MaxDuration}, []Claim{before, after}, nil, 0)
	}
	return views
}

// insideView has a view for each reservation. Each of those passes over the nodes of a claim that it lacks.
type insideView []View

func (all insideView) Admit(d *Demand, length int64) error {
	var first error
	for _, v := range all {
		err := v.Admit(d, length)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or[error](first, agreement.NeverFits.Fault("has no lease"))
}

func (all insideView) Earliest(d *Demand, from, length int64) int64 {
	earliest := slottable.Never
	for _, v := range all {
		if v.Admit(d, length) == nil {
			earliest = min(earliest, v.Earliest(d, from, length))
		}
	}
	return earliest
}

// Pick takes the first reservation that has room, unless a later one has the preferred node.
func (all insideView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	first := Claim{Span: span}
	found := false
	for _, v := range all {
		c, fits := v.Pick(d, span)
		if fits && (len(d.Prefer) == 0 || slices.Contains(d.Prefer, c.Host())) {
			return c, true
		}
		if fits && !found {
			first = c
			found = true
		}
	}
	return first, found
}

func (all insideView) Fits(c Claim) bool {
	return slices.ContainsFunc(all, func(v View) bool { return v.Fits(c) })
}

func (all insideView) Occupy(c Claim) {
	for _, v := range all {
		v.Occupy(c)
	}
}

func (all insideView) Release(c Claim) {
	for _, v := range all {
		v.Release(c)
	}
}

func (all insideView) Free(span slottable.Span) api.Amounts {
	free := api.Amounts{}
	for _, v := range all {
		for name, amount := range v.Free(span) {
			free[name] += amount
		}
	}
	return free
}

func (all insideView) NextChange(after int64) int64 {
	next := slottable.Never
	for _, v := range all {
		next = min(next, v.NextChange(after))
	}
	return next
}

func (all insideView) Fork() View {
	fork := make(insideView, len(all))
	for i, v := range all {
		fork[i] = v.Fork()
	}
	return fork
}

func (all insideView) Slots(from int64) iter.Seq2[slottable.Span, api.Amounts] {
	return slotsOf(all, from)
}
