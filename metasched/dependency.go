package metasched

import (
	"errors"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Dependencies returns which of an agreement's tasks wait for which. One that is not a booked workflow has none.
func (p *Provider) Dependencies(id string) ([]api.Dependency, error) {
	record, err := negotiation.ReadRecord(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	s, err := schedules.Get(p.config.Store, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	w, err := (&live{Provider: p, record: record, schedule: s}).workflow()
	if err != nil {
		return nil, err
	}
	var all []api.Dependency
	for _, t := range w.Tasks {
		d := api.Dependency{Task: t.Name}
		for _, edge := range t.After {
			d.After = append(d.After, w.Tasks[edge.From].Name)
		}
		if d.After != nil {
			all = append(all, d)
		}
	}
	return all, nil
}
