package sites

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// outage counts the time for which a lease's buyer could not use its nodes. It is stored
// whenever the number of such nodes changes.
type outage struct {
	// Nodes is how many have been unusable since a time.
	Nodes int64 `json:"nodes,omitzero"`
	Since int64 `json:"since,omitzero"`
	// Earlier is the node-seconds that were lost before then.
	Earlier int64 `json:"earlier,omitzero"`
}

// lost returns the node-seconds of a lease's span that have been lost by a time.
func (o outage) lost(span slottable.Span, now int64) int64 {
	seconds := min(now, span.End) - max(o.Since, span.Start)
	return o.Earlier + o.Nodes*max(0, seconds)
}

// changedTo returns the outage after the number of unusable nodes has changed.
func (o outage) changedTo(nodes int64, span slottable.Span, now int64) outage {
	return outage{Nodes: nodes, Since: now, Earlier: o.lost(span, now)}
}

// nodeSet is the names of some nodes.
type nodeSet map[string]bool

func (set nodeSet) countAmong(hosts []string) (count int64) {
	for _, host := range hosts {
		if set[host] {
			count++
		}
	}
	return count
}

// downNodes returns the nodes that a survey shows as down. The survey may be nil.
func downNodes(survey *adapters.Survey) nodeSet {
	down := nodeSet{}
	if survey == nil {
		return down
	}
	for _, n := range survey.Nodes {
		if n.Down {
			down[n.Name] = true
		}
	}
	return down
}

// unusableNodes returns the nodes that are down, or that the site's admin has reserved for something else at a time.
func unusableNodes(survey *adapters.Survey, now int64) nodeSet {
	unusable := downNodes(survey)
	for _, r := range survey.Reservations {
		if r.Key != "" || len(slices.Collect(r.Occurrences(adapters.Instant(now)))) == 0 {
			continue
		}
		for _, host := range r.Hosts {
			unusable[host] = true
		}
	}
	return unusable
}
