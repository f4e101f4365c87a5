package agreement

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
)

// Agreement is a set of terms and how they stand.
type Agreement struct {
	Status api.Status
	Offer  *Document
}

// Element returns the agreement as AgreementProperties. Its Offer must be set.
func (a Agreement) Element() *etree.Element {
	offer := a.Offer.root
	s := a.Status
	root := etree.NewElement("AgreementProperties")
	root.Space = offer.Space
	for _, attr := range offer.Attr {
		if xmltree.IsDeclaration(attr) {
			root.CreateAttr(attr.FullKey(), attr.Value)
		}
	}
	WSAG.PrefixAt(root)
	Parley.PrefixAt(root)

	if s.Name != "" {
		WSAG.AddText(root, "Name", s.Name)
	}
	WSAG.AddText(root, "AgreementId", cmp.Or(s.ID, "quote"))
	xmltree.Graft(root, WSAG.Find(offer, "Context"))
	xmltree.Graft(root, WSAG.Find(offer, "Terms"))

	state := WSAG.Add(root, "AgreementState")
	summary := Parley.Add(state, "Summary")
	setOptional(summary, "owner", s.Owner)
	setTime(summary, "created", s.Created)
	setTime(summary, "start", s.Start)
	setTime(summary, "end", s.End)
	setTime(summary, "bound", s.Bound)
	setTime(summary, "expires", s.Expires)
	summary.CreateAttr("revision", strconv.Itoa(s.Revision))
	if s.Cost != nil {
		summary.CreateAttr("cost", s.Cost.String())
	}
	setOptional(summary, "problem", s.Problem)
	for _, name := range s.Chosen {
		Parley.AddText(summary, "Chosen", name)
	}
	for _, note := range slices.Concat(s.Remarks(), s.Notes, s.Warnings) {
		Parley.AddText(summary, "Note", note)
	}
	WSAG.AddText(state, "State", string(s.State))

	for _, g := range s.Guarantees {
		addTermState(root, "GuaranteeTermState", g.Name, string(g.State))
	}
	tasks := make(map[string][]*api.TaskStatus, len(s.Tasks))
	for i := range s.Tasks {
		service := cmp.Or(s.Tasks[i].Service, s.Tasks[i].Name)
		tasks[service] = append(tasks[service], &s.Tasks[i])
	}
	for term := range TermsOf[*Description](a.Offer.Terms) {
		if !slices.Contains(s.Declined, term.Name) || slices.Contains(s.Chosen, term.Name) {
			addServiceState(root, term.Name, tasks[term.Service])
		}
	}
	return root
}

// addServiceState writes the state of a term whose service is any number of tasks.
func addServiceState(root *etree.Element, term string, tasks []*api.TaskStatus) {
	state := api.NotReady
	if len(tasks) > 0 {
		state = tasks[0].State
	}
	if slices.ContainsFunc(tasks, func(t *api.TaskStatus) bool { return t.State != state }) {
		state = api.Ready
	}
	e := addTermState(root, "ServiceTermState", term, string(state))
	if len(tasks) > 1 {
		e = Parley.Add(e, "Occurrences")
	}
	for _, t := range tasks {
		writeTask(e, t)
	}
}

func addTermState(root *etree.Element, kind, term, state string) *etree.Element {
	e := WSAG.Add(root, kind)
	WSAG.SetAttr(e, "termName", term)
	WSAG.AddText(e, "State", state)
	return e
}

func writeTask(termState *etree.Element, t *api.TaskStatus) {
	e := Parley.Add(termState, "Placement")
	e.CreateAttr("service", t.Name)
	e.CreateAttr("site", t.Site)
	setTime(e, "start", t.Start)
	setTime(e, "end", t.End)
	setOptional(e, "reservation", t.Reservation)
	setOptional(e, "reservationState", string(t.ReservationState))
	setOptional(e, "phase", string(t.Phase))
	setOptional(e, "reason", t.Reason)
	if t.Leased {
		e.CreateAttr("leased", "true")
	}
	if t.Attempts > 0 {
		e.CreateAttr("attempts", strconv.Itoa(t.Attempts))
	}
	if t.ExitCode != nil {
		e.CreateAttr("exitCode", strconv.Itoa(*t.ExitCode))
	}
	writeAmounts(e, t.Resources)
	for _, host := range t.Hosts {
		Parley.AddText(e, "Host", host)
	}
}
