package adapters

import (
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Claim is what a demand takes at one site.
type Claim struct {
	slottable.Span
	Cores     int64                `json:"cores,omitzero"`
	Memory    int64                `json:"memory,omitzero"`
	Hosts     []string             `json:"hosts,omitempty"`
	Resources []agreement.Resource `json:"resources,omitempty"`
	// Shared is set if it has only its Cores and Resources of its one host. Any other
	// reservation has its hosts whole.
	Shared bool `json:"shared,omitzero"`
	// Processes is how many of its cores were asked for, if it is for one job on named nodes.
	Processes int64 `json:"processes,omitzero"`
	// Spare is the hundredths of a core, of Cores, that it leaves to others. Only a Pool divides cores.
	Spare int64 `json:"spare,omitzero"`
	// Repeat is set if it is the first of a series. Only other people's reservations recur.
	Repeat *Recurrence `json:"repeat,omitzero"`
	// Sibling is set if it was made at another site of the same cluster. It takes the
	// nodes that the two have in common, and does not count towards this site's policy.
	Sibling bool `json:"-"`
}

// AtSibling returns the claim as another site of the same cluster counts it.
func (c Claim) AtSibling() Claim {
	c.Sibling = true
	return c
}

// Host returns the first of its nodes, on which a program starts, if its site names them.
func (c Claim) Host() string {
	if len(c.Hosts) == 0 {
		return ""
	}
	return c.Hosts[0]
}

// Percent returns how many hundredths of a core the claim holds.
func (c Claim) Percent() int64 { return 100*c.Cores - c.Spare }

// Amounts returns the claim's resources by name.
func (c Claim) Amounts() api.Amounts {
	amounts := api.Amounts{}
	add := func(name string, amount int64) {
		if amount > 0 {
			amounts[name] = amount
		}
	}
	add(api.Cores, c.Cores)
	add(api.Memory, c.Memory)
	if !c.Shared {
		add(api.Nodes, int64(len(c.Hosts)))
	}
	for _, r := range c.Resources {
		add(r.Name, r.Amount)
	}
	return amounts
}

// Equal reports whether two claims hold the same, at the same time.
func (c Claim) Equal(o Claim) bool {
	return c.Span == o.Span && c.Percent() == o.Percent() && c.Memory == o.Memory && c.Shared == o.Shared &&
		slices.Equal(c.Hosts, o.Hosts) && slices.Equal(c.Resources, o.Resources)
}

// Overlaps reports whether two claims are on the same node at the same time.
func (c Claim) Overlaps(o Claim) bool {
	return c.Start < o.End && o.Start < c.End && c.sharesHostWith(o)
}

func (c Claim) sharesHostWith(o Claim) bool {
	return slices.ContainsFunc(c.Hosts, func(host string) bool { return slices.Contains(o.Hosts, host) })
}

// Displaces reports whether c, which is somebody else's, leaves no room for ours on
// a node that both name. Two parts of a node are taken to have different cores.
func (c Claim) Displaces(ours Claim) bool {
	if c.Shared && ours.Shared {
		return false
	}
	for range c.Occurrences(ours.Span) {
		return ours.sharesHostWith(c)
	}
	return false
}

// Covers reports whether c holds all of want, for all of its time.
func (c Claim) Covers(want Claim) bool {
	switch {
	case c.Start > want.Start || c.End < want.End:
		return false
	case len(want.Hosts) == 0:
		have := c.Amounts()
		for name, amount := range want.Amounts() {
			if have[name] < amount {
				return false
			}
		}
		return true
	case c.Shared:
		return want.Shared && c.Host() == want.Host() && c.Cores >= want.Cores && CountGPUs(c.Resources) >= CountGPUs(want.Resources)
	case len(want.Hosts) == 1:
		return slices.Contains(c.Hosts, want.Hosts[0])
	}
	missing := make(map[string]bool, len(want.Hosts))
	for _, host := range want.Hosts {
		missing[host] = true
	}
	for _, host := range c.Hosts {
		delete(missing, host)
	}
	return len(missing) == 0
}

// Beyond returns what a site holds, as c, on top of the claim that we count already.
// A scheduler may grant more of a node than was asked for.
func (c Claim) Beyond(counted Claim) Claim {
	if !counted.Shared || c.Cores == 0 || len(c.Hosts) != 1 || !c.Covers(counted) || c.Start < counted.Start || c.End > counted.End {
		return c
	}
	extra := Claim{Span: c.Span, Hosts: c.Hosts, Shared: true, Cores: c.Cores - counted.Cores}
	if gpus := CountGPUs(c.Resources) - CountGPUs(counted.Resources); gpus > 0 {
		extra.Resources = []agreement.Resource{{Name: GPUs, Amount: gpus}}
	}
	return extra
}
