package sites

import (
	"cmp"
	"maps"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// Of returns a client's leases that have yet to end, by site and start. Leases of
// one size that follow each other are listed as one.
func (l *Leases) Of(client string) ([]api.Lease, error) {
	d := l.directory
	now := d.now()
	var all []api.Lease
	err := leases.Each(d.config.Store, store.Range{}, func(_ string, lease *leaseRecord) error {
		if lease.Buyer == client && lease.End > now {
			all = append(all, api.Lease{Site: lease.Site, Start: api.Time(lease.Start), End: api.Time(lease.End), Resources: lease.Amounts})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b api.Lease) int { return cmp.Or(cmp.Compare(a.Site, b.Site), a.Start.Compare(b.Start)) })
	var joined []api.Lease
	for _, next := range all {
		last := len(joined) - 1
		if last >= 0 && continues(joined[last], next) {
			joined[last].End = next.End
		} else {
			joined = append(joined, next)
		}
	}
	return joined, nil
}

func continues(lease, next api.Lease) bool {
	return lease.Site == next.Site && lease.End.Equal(next.Start) && maps.Equal(lease.Resources, next.Resources)
}
