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
	index      map[string]int  // of tasks, by name
	discarded  map[string]bool // services that the selection leaves out
	references []*agreement.Reference
	edges      int
	together   [][]int
	repeatAt   string
	// occurrences change single dates of a series.
	occurrences []agreement.Occurrence
	// wholeDeadline is the earliest deadline that is for all tasks.
	wholeDeadline int64
}

// Read returns the workflow that an offer describes, given a selection. Its
// errors are Faults. A term that Parley would have to honour and cannot is one
// of them.
func Read(offer *agreement.Document, selection Selection) (*Workflow, error) {
	s := selector{choices: selection.Choices}
	s.walk(offer.Terms, true, false)
	r := &reader{index: map[string]int{}, discarded: map[string]bool{}, wholeDeadline: slottable.Never}
	r.firstDeadline = slottable.Never
	r.Chosen = s.chosen
	r.Utility = s.utility()
	r.Leases = offer.Context.Leases
	if r.Leases != "" && r.Leases != agreement.OnlyLeases && r.Leases != agreement.NoLeases {
		return nil, agreement.Invalid.In("leases", "it must be %q or %q", agreement.OnlyLeases, agreement.NoLeases)
	}
	for _, term := range s.discarded {
		r.Declined = append(r.Declined, nameOf(term))
		if term.Element().Tag == "ServiceDescriptionTerm" {
			r.discarded[agreement.WSAG.Attr(term.Element(), "ServiceName")] = true
		}
	}
	services, guarantees, err := r.sort(s.kept)
	if err != nil {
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
	if err := r.readReferences(); err != nil {
		return nil, err
	}
	expiry := agreement.Window{Deadline: offer.Context.Expiration}
	if err := r.narrow(nil, expiry, "Context/ExpirationTime"); err != nil {
		return nil, err
	}
	err = r.formGroups()
	if err != nil {
		return nil, err
	}
	if err := r.readFiles(); err != nil {
		return nil, err
	}
	if r.Repeat != nil {
		err = r.recur(selection)
		if err != nil {
			return nil, err
		}
	}
	if r.Repeat == nil && len(r.occurrences) > 0 {
		return nil, agreement.Invalid.In("Occurrence", "it changes one date of a series, and there is no Repeat")
	}
	return &r.Workflow, nil
}

// sort gathers the description terms by service, the guarantees and the references.
func (r *reader) sort(terms []agreement.Term) (services [][]*agreement.Description, guarantees []*agreement.Guarantee, err error) {
	seen := map[termName]bool{}
	for _, term := range terms {
		switch term := term.(type) {
		case *agreement.Reference:
			r.references = append(r.references, term)
		case *agreement.Properties: // it defines variables, and asks for nothing
		case *agreement.Guarantee:
			guarantees = append(guarantees, term)
			err = checkNames(term, seen, term.Name)
		case *agreement.Description:
			i, known := r.index[term.Service]
			if !known {
				i = len(services)
				services = append(services, nil)
				r.index[term.Service] = i
			}
			services[i] = append(services[i], term)
			err = checkNames(term, seen, term.Name, term.Service)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return services, guarantees, CheckSize(len(services))
}

func (r *reader) readReferences() error {
	for _, term := range r.references {
		i, known := r.index[term.Service]
		switch gate := term.Gate(); {
		case gate == nil:
			return agreement.UnknownTerm.At(term.Element(), "a reference must hold p:Succeeded or p:Failed")
		case known:
			r.Tasks[i].Gates = append(r.Tasks[i].Gates, *gate)
		case !r.discarded[term.Service]:
			return agreement.UnknownTask.At(term.Element(), "there is no task %.60q", term.Service)
		}
	}
	return nil
}

// CheckSize returns a Fault if a workflow may not have that many tasks.
func CheckSize(tasks int) error {
	switch {
	case tasks == 0:
		return agreement.Invalid.Fault("there are no tasks")
	case tasks > MaxTasks:
		return agreement.TooLarge.Fault("there are more than %d tasks, which is the limit", MaxTasks)
	}
	return nil
}

type termName struct{ kind, name string }

// checkNames refuses names that could not identify a term's state. The first is the term's own.
func checkNames(term agreement.Term, seen map[termName]bool, names ...string) error {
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
	return nil
}

func unprintable(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }
