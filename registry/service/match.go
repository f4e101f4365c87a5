package service

import (
	"maps"
	"slices"

	"parley.example/parley/registry/ontology"
)

// Operation is one entry of a service's profile.
type Operation struct {
	Name    string           `json:"name"`
	Inputs  []ontology.Class `json:"inputs"`
	Outputs []ontology.Class `json:"outputs"`
}

// Degree is how well an operation serves a request. A greater degree is better.
type Degree int8

// The degrees.
const (
	Fail Degree = iota
	Subsumes
	Exact
)

func (d Degree) String() string { return [...]string{"fail", "subsumes", "exact"}[d] }

// Request is the inputs that a caller has and the outputs that it wants, prepared for matching
// against many services.
type Request struct{ exact, loose signatureTest }

type signatureTest struct {
	inputs  ontology.Set   // that an operation may need
	outputs []ontology.Set // it must give one of each
}

// NewRequest returns the request of a caller that has inputs and wants outputs.
func NewRequest(h *ontology.Hierarchy, inputs, outputs []ontology.Class) *Request {
	r := &Request{exact: signatureTest{inputs: ontology.Set{}}, loose: signatureTest{inputs: h.Broader(inputs...)}}
	for _, c := range inputs {
		maps.Copy(r.exact.inputs, h.Equivalent(c))
	}
	for _, c := range outputs {
		r.exact.outputs = append(r.exact.outputs, h.Equivalent(c))
		r.loose.outputs = append(r.loose.outputs, h.Narrower(c))
	}
	return r
}

func (t *signatureTest) passes(op *Operation) bool {
	for _, c := range op.Inputs {
		if !t.inputs[c] {
			return false
		}
	}
	for _, wanted := range t.outputs {
		if !slices.ContainsFunc(op.Outputs, func(c ontology.Class) bool { return wanted[c] }) {
			return false
		}
	}
	return true
}

// Match returns the degree and the name of a profile's best operation.
func (r *Request) Match(profile []Operation) (best Degree, name string) {
	for i := range profile {
		op := &profile[i]
		if !r.loose.passes(op) {
			continue
		}
		if r.exact.passes(op) {
			return Exact, op.Name
		}
		if best == Fail {
			best = Subsumes
			name = op.Name
		}
	}
	return best, name
}
