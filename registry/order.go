package registry

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/registry/ontology"
)

// Limits on an order.
const (
	maxLots     = 16
	maxSoftware = 64
	maxAmount   = 1e12
)

// Amount is a number, or bounds on a number. In an offer it is the amount that is available.
// In a request, a lone number is a minimum. The zero value means that no amount is stated.
type Amount struct {
	Min float64  `json:"min,omitzero"`
	Max *float64 `json:"max,omitzero"`
}

// Of returns the amount that is written as a lone number.
func Of[N int | int64 | float64](n N) Amount { return Amount{Min: float64(n)} }

type bounds Amount // without its methods

// MarshalJSONTo writes a number, unless there is a Max.
func (a Amount) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if a.Max == nil {
		return json.MarshalEncode(encoder, a.Min)
	}
	return json.MarshalEncode(encoder, bounds(a))
}

// UnmarshalJSONFrom reads a number, or an object with min and max.
func (a *Amount) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '{' {
		return json.UnmarshalDecode(decoder, (*bounds)(a))
	}
	return json.UnmarshalDecode(decoder, &a.Min)
}

func (a Amount) most() float64 {
	if a.Max == nil {
		return math.Inf(1)
	}
	return *a.Max
}

// Resource is a compute node, or a cluster of identical nodes. Every field but Nodes describes
// one node.
type Resource struct {
	Type     ontology.Class `json:"type,omitempty"` // a Cluster if it has nodes, and otherwise a ComputeNode
	Nodes    Amount         `json:"nodes,omitzero"`
	CPUs     Amount         `json:"cpus,omitzero"`
	GHz      Amount         `json:"ghz,omitzero"`
	MemoryMB Amount         `json:"memory_mb,omitzero"`
	Disks    Amount         `json:"disks,omitzero"`
	DiskGB   Amount         `json:"disk_gb,omitzero"` // of each
	Software []string       `json:"software,omitempty"`
}

// Lot is a quantity of one resource, with a time and a price.
type Lot struct {
	Resource    Resource   `json:"resource,omitzero"`
	Quantity    Amount     `json:"quantity,omitzero"`
	From        time.Time  `json:"from,omitzero"`
	To          time.Time  `json:"to,omitzero"`
	Slots       int64      `json:"slots,omitzero"`        // how many, between From and To
	SlotSeconds int64      `json:"slot_seconds,omitzero"` // an hour by default
	Price       *api.Money `json:"price,omitzero"`        // for one resource and one slot
}

// Order is one lot, or several: all of them, any of them, or just one.
type Order struct {
	Lot
	And []Lot `json:"and,omitempty"`
	Or  []Lot `json:"or,omitempty"`
	Xor []Lot `json:"xor,omitempty"`
}

// measures names a lot's amounts, in JSON and in the ontology.
var measures = [...]struct{ field, property string }{
	{"quantity", "quantity"}, {"nodes", "nodes"}, {"cpus", "cpus"}, {"ghz", "ghz"}, {"memory_mb", "memoryMB"}, {"disks", "disks"}, {"disk_gb", "diskGB"},
}

func (l *Lot) amounts() [len(measures)]Amount {
	r := &l.Resource
	return [...]Amount{l.Quantity, r.Nodes, r.CPUs, r.GHz, r.MemoryMB, r.Disks, r.DiskGB}
}

func (l *Lot) empty() bool {
	return l.amounts() == [len(measures)]Amount{} && l.Resource.Type == "" && l.Resource.Software == nil &&
		l.From.IsZero() && l.To.IsZero() && l.Slots == 0 && l.SlotSeconds == 0 && l.Price == nil
}

// Lots returns the order's lots and, if it is a compound, "and", "or" or "xor".
func (o *Order) Lots() (lots []Lot, connective string) {
	switch {
	case len(o.And) > 0:
		return o.And, "and"
	case len(o.Or) > 0:
		return o.Or, "or"
	case len(o.Xor) > 0:
		return o.Xor, "xor"
	case o.empty():
		return nil, ""
	}
	return []Lot{o.Lot}, ""
}

// complete checks an order, and gives its types their proper names.
func (o *Order) complete(h *ontology.Hierarchy, offered bool) error {
	lots, connective := o.Lots()
	if connective == "" {
		return o.Lot.complete(h, offered, "")
	}
	if !o.empty() || len(lots) != len(o.And)+len(o.Or)+len(o.Xor) || len(lots) > maxLots {
		return agreement.Invalid.In(connective, "an order is one lot, or one list of at most %d under and, or or xor, with nothing beside it", maxLots)
	}
	o.And = slices.Clone(o.And)
	o.Or = slices.Clone(o.Or)
	o.Xor = slices.Clone(o.Xor) // the caller's stay as they are
	lots, _ = o.Lots()
	for i := range lots {
		if err := lots[i].complete(h, offered, fmt.Sprintf("%s[%d].", connective, i)); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lot) complete(h *ontology.Hierarchy, offered bool, place string) (err error) {
	for i, a := range l.amounts() {
		if a.Min < 0 || a.Min > min(a.most(), maxAmount) {
			return agreement.Invalid.In(place+measures[i].field, "it must be from 0 to %g, and min cannot be above max", maxAmount)
		}
		if offered && a.Max != nil {
			return agreement.Invalid.In(place+measures[i].field, "an offer says what there is: write a number, not bounds")
		}
	}
	switch {
	case min(l.Slots, l.SlotSeconds) < 0 || max(l.Slots, l.SlotSeconds) > math.MaxInt32:
		return agreement.Invalid.In(place+"slots", "slots and slot_seconds must be from 1 to %d", math.MaxInt32)
	case !l.From.IsZero() && !l.To.IsZero() && l.To.Unix()-l.From.Unix() < max(1, l.Slots*l.slotSeconds()):
		return agreement.BadWindow.In(place+"to", "it must be after from, with room for the slots")
	case l.Price != nil && *l.Price < 0:
		return agreement.Invalid.In(place+"price", "it cannot be negative")
	case len(l.Resource.Software) > maxSoftware || slices.ContainsFunc(l.Resource.Software, tooLong):
		return agreement.Invalid.In(place+"software", "it takes at most %d names of %d bytes", maxSoftware, maxName)
	case l.Resource.Type != "":
		l.Resource.Type, err = h.Resolve(l.Resource.Type)
		if err != nil {
			return agreement.Invalid.In(place+"type", "%v", err)
		}
	}
	return nil
}

func (l *Lot) slotSeconds() int64 { return cmp.Or(l.SlotSeconds, 3600) }

// class returns the resource's type, or "" if the resource states nothing at all.
func (r *Resource) class() ontology.Class {
	switch {
	case r.Type != "":
		return r.Type
	case r.Nodes != Amount{}:
		return "Cluster"
	case !(&Lot{Resource: *r}).empty():
		return "ComputeNode"
	}
	return ""
}
