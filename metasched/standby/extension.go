package standby

import (
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// extend returns a live standby as it would be under new terms, and its blocks.
// Only the window's end may move, and only later: runs may be under way on the
// configuration and the share that were agreed.
func (p *Provider) extend(r negotiation.Request) (*standby, []timetable.Block, error) {
	t, err := readTerms(r.Offer, p.config.Now().Unix())
	if err != nil {
		return nil, nil, err
	}
	was, err := readTerms(r.Prior, r.Record.Created)
	if err != nil {
		return nil, nil, err
	}
	longer := t.Until - was.Until
	was.Until = t.Until
	was.Budget = t.Budget
	if t != was || longer < 0 {
		return nil, nil, agreement.WrongState.In("agreement "+r.Record.ID, "a standby can only be extended, or get another budget: for other terms, book another")
	}
	s, err := standbys.Get(p.config.Store, r.Record.ID)
	if err != nil {
		return nil, nil, err
	}
	s.Terms.Until = t.Until
	s.Terms.Budget = t.Budget
	blocks, err := p.host.Blocks(r.Record.ID)
	for i := range blocks {
		blocks[i].Seconds += longer
		blocks[i].Window.End += longer
	}
	return s, blocks, err
}
