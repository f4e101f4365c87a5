package workflow

import (
	"strings"
	"unicode"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// reader builds a workflow from terms.
type reader struct {
	Workflow
	index    map[string]int // of tasks, by name
	edges    int
	together [][]int
}

// Read returns the workflow that an offer describes. Its errors are Faults. A
// term that Parley would have to honour and cannot is one of them.
func Read(offer *agreement.Document) (*Workflow, error) {
	r := &reader{Workflow: Workflow{firstDeadline: slottable.Never}, index: map[string]int{}}
	var services [][]*agreement.Description
	var guarantees []*agreement.Guarantee
	if err := checkTerms(offer.Terms, map[termName]bool{}); err != nil {
		return nil, err
	}
	for term := range offer.Terms.Leaves() {
		switch term := term.(type) {
		case *agreement.Guarantee:
			guarantees = append(guarantees, term)
		case *agreement.Description:
			i, known := r.index[term.Service]
			if !known {
				i, services = len(services), append(services, nil)
				r.index[term.Service] = i
			}
			services[i] = append(services[i], term)
		}
	}
	if err := CheckSize(len(services)); err != nil {
		return nil, err
	}

	r.Tasks = make([]Task, len(services))
	for i, terms := range services {
		if err := r.readTask(i, terms); err != nil {
			return nil, err
		}
	}
	for _, g := range guarantees {
		if err := r.readGuarantee(g); err != nil {
			return nil, err
		}
	}
	expiry := agreement.Window{Deadline: offer.Context.Expiration}
	if err := r.narrow(nil, expiry, "Context/ExpirationTime"); err != nil {
		return nil, err
	}
	if err := r.formGroups(); err != nil {
		return nil, err
	}
	return &r.Workflow, nil
}

// CheckSize returns a Fault if a workflow may not have that many tasks.
func CheckSize(tasks int) error {
	switch {
	case tasks == 0:
		return agreement.Invalid.Fault("there are no tasks")
	case tasks > MaxTasks:
		return agreement.TooLarge.Fault("there are %d tasks, and the limit is %d", tasks, MaxTasks)
	}
	return nil
}

type termName struct{ kind, name string }

// checkTerms refuses the kinds of term that mean nothing here, and names that
// could not identify a term's state.
func checkTerms(c *agreement.Compositor, seen map[termName]bool) error {
	if c.Operator != agreement.All {
		return agreement.UnknownTerm.At(c.Element(), "a workflow's terms can only be combined with All")
	}
	for _, term := range c.Terms {
		var names []string
		switch term := term.(type) {
		case *agreement.Compositor:
			if err := checkTerms(term, seen); err != nil {
				return err
			}
			continue
		case *agreement.Properties:
			continue // it defines variables, and asks for nothing
		case *agreement.Description:
			names = []string{term.Name, term.Service}
		case *agreement.Guarantee:
			names = []string{term.Name}
		default:
			return agreement.UnknownTerm.At(term.Element(), "a workflow cannot have this kind of term")
		}
		key := termName{term.Element().Tag, names[0]}
		if seen[key] {
			return agreement.Invalid.At(term.Element(), "another %s has the same name", key.kind)
		}
		seen[key] = true
		for _, name := range names {
			if name == "" || len(name) > maxName || strings.ContainsFunc(name, unprintable) {
				return agreement.Invalid.In(key.kind, "the name %.60q is not 1 to %d bytes of printable text", name, maxName)
			}
		}
	}
	return nil
}

func unprintable(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }
