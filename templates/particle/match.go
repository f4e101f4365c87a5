package particle

import (
	"slices"
	"strings"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/location"
)

// matcher follows every way through a model at once, so it never backtracks. A
// position is a number of children consumed, and sets of them are kept sorted.
type matcher struct {
	space    string // the parent's namespace
	children []xmltree.Name
	furthest int
	budget   *location.Budget
}

// stepCost is the budget that trying one particle at one position uses.
const stepCost = 4

// repeat returns the positions at which p can end, if it starts at one of from.
func (m *matcher) repeat(p *particle, from []int) []int {
	if p.most == 1 {
		if p.least == 0 {
			return union(from, m.once(p, from))
		}
		return m.once(p, from)
	}
	for range p.least {
		next := m.once(p, from)
		if slices.Equal(next, from) {
			break // further rounds change nothing
		}
		from = next
	}
	// Only the first arrival at a position matters: it has the most rounds left.
	reached := slices.Clone(from)
	seen := map[int]bool{}
	for _, at := range from {
		seen[at] = true
	}
	for n := p.least; n < p.most && len(from) > 0; n++ {
		next := m.once(p, from)
		from = nil
		for _, at := range next {
			if !seen[at] {
				seen[at] = true
				from = append(from, at)
			}
		}
		reached = append(reached, from...)
	}
	slices.Sort(reached)
	return reached
}

func (m *matcher) once(p *particle, from []int) (to []int) {
	if len(from) == 0 || !m.budget.Spend(stepCost*len(from)) {
		return nil
	}
	switch p.kind {
	case sequence:
		for _, part := range p.parts {
			from = m.repeat(part, from)
		}
		return from
	case choice:
		for _, part := range p.parts {
			to = union(to, m.repeat(part, from))
		}
	case all:
		for _, at := range from {
			to = union(to, m.anyOrder(p.parts, at))
		}
	default:
		for _, at := range from {
			if m.takes(p, at) {
				to = append(to, at+1)
				m.furthest = max(m.furthest, at+1)
			}
		}
	}
	return to
}

func (m *matcher) anyOrder(parts []*particle, at int) (to []int) {
	counts := make([]int, len(parts))
	for ; m.budget.Spend(1 + len(parts)); at++ {
		m.furthest = max(m.furthest, at)
		complete := true
		taker := -1
		for i, part := range parts {
			complete = complete && counts[i] >= part.least
			if counts[i] < part.most && m.takes(part, at) {
				taker = i
			}
		}
		if complete {
			to = append(to, at)
		}
		if taker < 0 {
			break
		}
		counts[taker]++
	}
	return to
}

// takes reports whether an element or a wildcard matches the child at a position.
func (m *matcher) takes(p *particle, at int) bool {
	if at == len(m.children) {
		return false
	}
	name := m.children[at]
	if p.kind == element {
		return p.element.names(name, m.space)
	}
	return slices.ContainsFunc(p.namespaces, func(allowed string) bool {
		switch allowed {
		case "##any":
			return true
		case "##other":
			return name.Space != m.space && name.Space != ""
		case "##local":
			return name.Space == ""
		case "##targetNamespace":
			return name.Space == m.space
		}
		return name.Space == allowed
	})
}

// finding describes where the content failed to match.
func (m *matcher) finding() string {
	if m.furthest < len(m.children) {
		return "<" + m.children[m.furthest].Local + ">"
	}
	if len(m.children) == 0 {
		return "having no elements"
	}
	var last []string
	for _, name := range m.children[max(0, len(m.children)-3):] {
		last = append(last, "<"+name.Local+">")
	}
	return "ending after " + strings.Join(last, "")
}

func union(a, b []int) []int {
	if len(a) == 0 {
		return b
	}
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}
