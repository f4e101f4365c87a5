package sparql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"parley.example/parley/registry/rdf"
)

// Limits bound the work of one query.
type Limits struct {
	Steps int // a step is about one triple visited, or one operator applied
	Rows  int // in the answer
}

// ErrLimit reports a query that was stopped at one of its Limits.
var ErrLimit = errors.New("the query is too large")

// maxHeld bounds the bytes of the rows that a query holds in memory. It also bounds the answer's text.
const maxHeld = 64 << 20

type run struct {
	*Query
	graph    *rdf.Graph
	bindings []rdf.ID
	foreign  []rdf.Term // constants that the graph lacks, whose IDs are negative
	limits   Limits
	steps    int
	err      error

	rows []row
	seen map[string]bool // the rows so far, for DISTINCT
}

type row struct {
	ids  []rdf.ID
	keys []rdf.Value
}

// Run answers the query. It gives all rows or an error, never some.
func (q *Query) Run(graph *rdf.Graph, limits Limits) (*Results, error) {
	r := &run{Query: q, graph: graph, limits: limits, bindings: make([]rdf.ID, len(q.variables)), seen: map[string]bool{}}
	solve, _ := r.plan(q.where, make([]bool, len(q.variables)), false)
	solve(r.collect)()
	if r.order != nil {
		r.sort()
	}
	r.rows = r.rows[:min(len(r.rows), q.limit)]
	if len(r.rows) > limits.Rows {
		r.stop("it has more than %d rows", limits.Rows)
	}
	results := &Results{}
	for _, slot := range q.selected {
		results.Variables = append(results.Variables, q.variables[slot].Value)
	}
	for size, i := 0, 0; i < len(r.rows) && r.err == nil; i++ {
		terms := make([]rdf.Term, len(q.selected))
		for column, id := range r.rows[i].ids {
			terms[column] = r.value(id).Term
			size += 64 + len(terms[column].Value)
		}
		results.Rows = append(results.Rows, terms)
		if size > maxHeld {
			r.stop("its answer has more than %d MiB", maxHeld>>20)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	return results, nil
}

func (r *run) stop(format string, limit int) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s; narrow it, or add a LIMIT", ErrLimit, fmt.Sprintf(format, limit))
	}
}

// spend counts steps, and reports whether the query may go on.
func (r *run) spend(steps int) bool {
	r.steps += steps
	if r.steps > r.limits.Steps {
		r.stop("it takes more than %d steps", r.limits.Steps)
	}
	return r.err == nil
}

func (r *run) id(t rdf.Term) rdf.ID {
	if id := r.graph.ID(t); id != rdf.Any {
		return id
	}
	if !slices.Contains(r.foreign, t) {
		r.foreign = append(r.foreign, t)
	}
	return rdf.ID(-1 - slices.Index(r.foreign, t))
}

func (r *run) value(id rdf.ID) rdf.Value {
	if id == rdf.Any {
		return rdf.Value{}
	}
	if id < 0 {
		return rdf.ValueOf(r.foreign[-1-id])
	}
	if v := r.graph.Value(id); v != nil {
		return *v
	}
	return rdf.Value{Term: rdf.Term{Kind: rdf.Blank, Value: "b" + strconv.Itoa(int(id))}}
}

// collect is the last stage.
func (r *run) collect() bool {
	next := row{ids: make([]rdf.ID, len(r.selected))}
	for i, slot := range r.selected {
		next.ids[i] = r.bindings[slot]
	}
	for _, o := range r.order {
		next.keys = append(next.keys, o.key(r))
	}
	if r.order != nil || !r.repeats(next) {
		r.rows = append(r.rows, next)
	}
	if len(r.rows)*(48+4*len(next.ids)+56*len(next.keys)) > maxHeld {
		r.stop("it holds more than %d MiB of rows", maxHeld>>20)
	}
	if r.order != nil && len(r.rows)/2 > max(r.limit, 512) {
		r.sort() // only the best can still be in the answer
		r.rows = r.rows[:min(len(r.rows), r.limit)]
	}
	return r.spend(4+len(next.ids)+8*len(next.keys)) && (r.order != nil || len(r.rows) < min(r.limit, r.limits.Rows+1))
}

// repeats reports whether DISTINCT drops a row.
func (r *run) repeats(next row) bool {
	if !r.distinct {
		return false
	}
	key := make([]byte, 0, 64)
	for _, id := range next.ids {
		key = binary.LittleEndian.AppendUint32(key, uint32(id))
	}
	if r.seen[string(key)] {
		return true
	}
	r.seen[string(key)] = true
	return false
}

func (r *run) sort() {
	slices.SortFunc(r.rows, func(a, b row) int {
		for i, o := range r.order {
			order := compare(a.keys[i], b.keys[i])
			if order != 0 && o.descending {
				return -order
			}
			if order != 0 {
				return order
			}
		}
		return slices.Compare(a.ids, b.ids)
	})
	clear(r.seen)
	r.rows = slices.DeleteFunc(r.rows, r.repeats)
}
