package agreement

import (
	"fmt"
	"strconv"
	"time"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Bag has a service's job run once for each row of a table and each combination
// of some ranges.
type Bag struct {
	Ranges []Sweep
	// Table is comma-separated values, with a line of headings.
	Table      string
	Aim        string
	Heuristic  string
	Compare    bool
	BestEffort bool
}

// Sweep is the decimal numbers from one to another, both included.
type Sweep struct{ Name, From, To, Step string }

// BagTerm returns the first description that holds a p:Bag, or nil.
func BagTerm(terms *Compositor) *Description {
	for term := range TermsOf[*Description](terms) {
		if Parley.Is(term.Content(), "Bag") {
			return term
		}
	}
	return nil
}

// Bag returns the p:Bag that the term holds.
func (d *Description) Bag() Bag {
	e := d.Content()
	b := Bag{
		Aim: xmltree.Attr(e, "aim"), Heuristic: xmltree.Attr(e, "heuristic"),
		Compare: checked(xsd.ParseBoolean, xmltree.Attr(e, "compare")), BestEffort: checked(xsd.ParseBoolean, xmltree.Attr(e, "bestEffort")),
	}
	if table := Parley.Find(e, "Table"); table != nil {
		b.Table = xmltree.Text(table)
	}
	for r := range Parley.Children(e, "Range") {
		b.Ranges = append(b.Ranges, Sweep{xmltree.Attr(r, "name"), xmltree.Attr(r, "from"), xmltree.Attr(r, "to"), xmltree.Attr(r, "step")})
	}
	return b
}

// RemoveTerm removes one of the draft's terms.
func (d *Draft) RemoveTerm(term Term) {
	term.Element().Parent().RemoveChild(term.Element())
	d.services = nil
}

// SetBag makes a bag of a service, in place of any that the draft had.
func (d *Draft) SetBag(service string, b Bag) {
	if old := BagTerm(d.Terms()); old != nil {
		d.RemoveTerm(old)
	}
	term := d.addService(service)
	WSAG.SetAttr(term, "Name", service+"-bag")
	e := Parley.Add(term, "Bag")
	setOptional(e, "aim", b.Aim)
	setOptional(e, "heuristic", b.Heuristic)
	e.CreateAttr("compare", strconv.FormatBool(b.Compare))
	e.CreateAttr("bestEffort", strconv.FormatBool(b.BestEffort))
	for _, s := range b.Ranges {
		r := Parley.Add(e, "Range")
		r.CreateAttr("name", s.Name)
		r.CreateAttr("from", s.From)
		r.CreateAttr("to", s.To)
		setOptional(r, "step", s.Step)
	}
	if b.Table != "" {
		Parley.AddText(e, "Table", b.Table)
	}
}

// BagStatus is how a bag stands.
type BagStatus struct {
	Tally
	// Groups is set if the table names any.
	Groups []GroupTally `json:"groups,omitempty"`
	// Points, in a quote, are the plans that no other beats in both end and cost.
	Points []Point `json:"points,omitempty"`
}

// Tally counts tasks. Those that are not counted otherwise are waiting.
type Tally struct {
	Tasks     int `json:"tasks"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"` // for lack of money or time, or since the agreement ended
}

// Open returns how many tasks are waiting or running.
func (t Tally) Open() int { return t.Tasks - t.Succeeded - t.Failed - t.Skipped }

// GroupTally counts the tasks of one group.
type GroupTally struct {
	Name string `json:"name"`
	Tally
}

// Point is one way to run a bag.
type Point struct {
	End  time.Time `json:"end"`
	Cost Money     `json:"cost"`
}

func (t Tally) String() string {
	return fmt.Sprintf("%d tasks: %d waiting, %d running, %d succeeded, %d failed, %d skipped", t.Tasks, t.Open()-t.Running, t.Running, t.Succeeded, t.Failed, t.Skipped)
}

func (b *BagStatus) remarks() []string {
	all := []string{b.String()}
	for _, g := range b.Groups {
		all = append(all, fmt.Sprintf("Group %s has %s", g.Name, g.Tally))
	}
	for _, p := range b.Points {
		all = append(all, fmt.Sprintf("It can end by %s for %s", p.End.Format(time.RFC3339), p.Cost))
	}
	return all
}

// BagTask is how one task of a bag stands.
type BagTask struct {
	Name     string `json:"name"`
	Group    string `json:"group,omitempty"`
	Phase    Phase  `json:"phase"`
	Site     string `json:"site,omitempty"`
	Attempts int    `json:"attempts"`
	ExitCode *int   `json:"exit_code,omitzero"`
	Reason   string `json:"reason,omitempty"`
}
