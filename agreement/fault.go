package agreement

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
)

// Code is the stable name of a kind of refusal.
type Code string

// The codes. docs/api.md says when each is given.
const (
	Malformed         Code = "malformed"
	Unauthenticated   Code = "unauthenticated"
	Forbidden         Code = "forbidden"
	NotFound          Code = "not-found"
	WrongMethod       Code = "wrong-method"
	DoesNotFit        Code = "does-not-fit"
	SiteRefused       Code = "site-refused"
	WrongState        Code = "wrong-state"
	OverBudget        Code = "over-budget"
	Expired           Code = "expired"
	TooLarge          Code = "too-large"
	Invalid           Code = "invalid"
	UnknownTerm       Code = "unknown-term"
	UnknownTask       Code = "unknown-task"
	UnknownSite       Code = "unknown-site"
	UnknownTemplate   Code = "unknown-template"
	NotCompliant      Code = "not-compliant"
	Cycle             Code = "cycle"
	BadWindow         Code = "bad-window"
	NeverFits         Code = "never-fits"
	InsufficientFunds Code = "insufficient-funds"
	OverLimit         Code = "over-limit"
	KeyReused         Code = "key-reused"
	TooMany           Code = "too-many"
	Internal          Code = "internal"
	Unavailable       Code = "unavailable"
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	switch c {
	case Malformed:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case WrongMethod:
		return http.StatusMethodNotAllowed
	case DoesNotFit, OverBudget, InsufficientFunds, OverLimit, SiteRefused, WrongState, Expired:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case TooMany:
		return http.StatusTooManyRequests
	case Internal:
		return http.StatusInternalServerError
	case Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusUnprocessableEntity
	}
}

// Fault is a refusal, worded for the client.
type Fault struct {
	Code        Code
	Place       string // the term, field or rule at fault, if there is one
	Cause       string
	Alternative *Agreement // the nearest offer that could be booked, with its plan
	Facts
}

// Facts are what a client needs to word a refusal for its own user, or to act on it.
type Facts struct {
	// Line is where the place is in a JSON or YAML document, counted from 1.
	Line int `json:"line,omitzero"`
	// Late is set if a deadline cannot be met.
	Late    *api.Lateness `json:"late,omitzero"`
	Missing Missing       `json:"missing,omitzero"`
	// MayLease is set in the refusal of a quote if booking the offer would bid for a lease.
	MayLease bool `json:"may_lease,omitzero"`
}

// Missing names what a request lacks. How to supply it depends on the client.
type Missing struct {
	Parameter string `json:"parameter,omitempty"`
	File      string `json:"file,omitempty"` // a path from the request's folder
}

// Lacking notes what the request lacks, and returns the fault.
func (f *Fault) Lacking(missing Missing) *Fault {
	f.Missing = missing
	return f
}

// WithRemark returns a copy of the fault that also says what else was tried.
func (f *Fault) WithRemark(remark string) *Fault {
	longer := *f
	longer.Cause += "; " + remark
	if f.Late != nil {
		longer.Late = new(*f.Late)
		longer.Late.Remarks = append(slices.Clip(f.Late.Remarks), remark)
	}
	return &longer
}

// Fault returns a fault with this code.
func (c Code) Fault(format string, args ...any) *Fault {
	return &Fault{Code: c, Cause: fmt.Sprintf(format, args...)}
}

// In returns a fault with this code about a named place.
func (c Code) In(place, format string, args ...any) *Fault {
	return &Fault{Code: c, Place: place, Cause: fmt.Sprintf(format, args...)}
}

// At returns a fault with this code about an element.
func (c Code) At(e *etree.Element, format string, args ...any) *Fault {
	return c.In(xmltree.Path(e), format, args...)
}

// Because returns a fault with this code about a named place, whose cause is err. It lacks whatever err lacks.
func (c Code) Because(place string, err error) *Fault {
	fault := c.In(place, "%v", err)
	if cause, ok := errors.AsType[*Fault](err); ok {
		fault.Missing = cause.Missing
	}
	return fault
}

// CodeOf returns the code of the Fault in err's chain, or "".
func CodeOf(err error) Code {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Code
	}
	return ""
}

func (f *Fault) Error() string {
	text := f.Cause
	if f.Place != "" {
		text = f.Place + ": " + text
	}
	if f.Line > 0 {
		text = fmt.Sprintf("line %d: %s", f.Line, text)
	}
	return text
}

// Element returns the fault as a ContinuingFault.
func (f *Fault) Element(now time.Time) *etree.Element {
	root := WSAG.New("ContinuingFault", Faults, Parley)
	Parley.AddText(root, "Code", string(f.Code))
	if f.Place != "" {
		Parley.AddText(root, "Place", f.Place)
	}
	if f.Alternative != nil {
		e := Parley.Add(root, "Alternative")
		// The offer declares its own namespaces, so that it can be cut out as it is.
		e.AddChild(f.Alternative.Offer.root.Copy())
		Parley.Add(e, "Plan").AddChild(f.Alternative.Element())
	}
	Faults.AddText(root, "Timestamp", now.UTC().Format(time.RFC3339))
	Faults.AddText(root, "Description", f.Error())
	return root
}

// Problem is a fault in JSON, as RFC 9457 has it.
type Problem struct {
	Title       string       `json:"title"`
	Status      int          `json:"status"`
	Detail      string       `json:"detail"`
	Code        Code         `json:"code"`
	Place       string       `json:"place,omitempty"`
	Alternative *Alternative `json:"alternative,omitempty"`
	Facts
}

// Alternative is an offer, in XML, that can be posted as it is, and its plan.
type Alternative struct {
	Plan  api.Status `json:"plan"`
	Offer string     `json:"offer"`
}

// Problem returns the fault's JSON form.
func (f *Fault) Problem() *Problem {
	status := f.Code.Status()
	p := &Problem{Title: http.StatusText(status), Status: status, Detail: f.Error(), Code: f.Code, Place: f.Place, Facts: f.Facts}
	if f.Alternative != nil {
		p.Alternative = &Alternative{f.Alternative.Status, string(f.Alternative.Offer.XML())}
	}
	return p
}

func (p *Problem) Error() string { return p.Detail }
