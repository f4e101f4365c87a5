package agreement

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
)

// EnvironmentElement returns the environment as a p:Environment.
func EnvironmentElement(env api.Environment) *etree.Element {
	root := Parley.New("Environment")
	for _, v := range env.Variables {
		e := Parley.Add(root, "Variable")
		e.CreateAttr("name", v.Name)
		e.CreateAttr("value", v.Value)
	}
	writeTask(root, &env.Task)
	return root
}

// SiteElement returns the site as a p:Site.
func SiteElement(s api.SiteStatus) *etree.Element {
	e := Parley.New("Site")
	e.CreateAttr("name", s.Name)
	e.CreateAttr("adapter", s.Adapter)
	e.CreateAttr("healthy", strconv.FormatBool(s.Healthy))
	setOptional(e, "problem", s.Problem)
	setOptional(e, "warning", s.Warning)
	e.CreateAttr("paused", strconv.FormatBool(s.Paused))
	e.CreateAttr("bookable", strconv.FormatBool(s.Bookable))
	e.CreateAttr("speed", strconv.FormatFloat(s.Speed, 'g', -1, 64))
	writeAmounts(Parley.Add(e, "Capacity"), s.Capacity)
	writeAmounts(Parley.Add(e, "Free"), s.Free)
	for _, name := range slices.Sorted(maps.Keys(s.Prices)) {
		Parley.AddText(e, "Price", s.Prices[name]).CreateAttr("resource", name)
	}
	for _, name := range s.Unknown {
		Parley.AddText(e, "UnknownReservation", name)
	}
	return e
}

// SlotElement returns the slot as a p:Slot.
func SlotElement(s api.Slot) *etree.Element {
	e := Parley.New("Slot")
	setTime(e, "start", s.Start)
	setTime(e, "end", s.End)
	writeAmounts(e, s.Free)
	return e
}

func writeAmounts(parent *etree.Element, a api.Amounts) {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		e := Parley.Add(parent, "Resource")
		e.CreateAttr("name", name)
		e.CreateAttr("amount", strconv.FormatInt(a[name], 10))
	}
}

func setTime(e *etree.Element, attr string, t time.Time) {
	if !t.IsZero() {
		e.CreateAttr(attr, t.UTC().Format(time.RFC3339))
	}
}

// WebhookElement returns the webhook as a p:Webhook.
func WebhookElement(w api.Webhook) *etree.Element {
	e := Parley.New("Webhook")
	e.CreateAttr("id", w.ID)
	e.CreateAttr("url", w.URL)
	setOptional(e, "agreement", w.Agreement)
	setOptional(e, "secret", w.Secret)
	setOptional(e, "problem", w.Problem)
	for _, prefix := range w.Types {
		Parley.AddText(e, "Type", prefix)
	}
	return e
}

// ViolationElement returns the violation as a p:Violation.
func ViolationElement(v api.Violation) *etree.Element {
	e := newFinding("Violation", v.ID, v.Guarantee, v.Time)
	e.CreateAttr("party", v.Party)
	if v.Importance != 0 {
		e.CreateAttr("importance", strconv.FormatInt(v.Importance, 10))
	}
	Parley.AddText(e, "Evidence", v.Evidence)
	for _, a := range v.Penalties {
		e.AddChild(AssessmentElement(a))
	}
	return e
}

// AssessmentElement returns the assessment as a p:Assessment.
func AssessmentElement(a api.Assessment) *etree.Element {
	e := newFinding("Assessment", a.ID, a.Guarantee, a.Time)
	e.CreateAttr("kind", string(a.Kind))
	e.CreateAttr("payer", a.Payer)
	e.CreateAttr("amount", a.Amount.String())
	e.CreateAttr("posted", a.Posted.String())
	setOptional(e, "unit", a.Unit)
	setOptional(e, "remedy", a.Remedy)
	e.CreateAttr("interval", a.Interval)
	return e
}

func newFinding(tag, id, guarantee string, at time.Time) *etree.Element {
	e := Parley.New(tag)
	e.CreateAttr("id", id)
	e.CreateAttr("guarantee", guarantee)
	setTime(e, "time", at)
	return e
}
