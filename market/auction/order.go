package auction

import (
	"cmp"
	"iter"

	"parley.example/parley/agreement/api"
)

// Side says whether an order buys or sells.
type Side string

// The sides.
const (
	Bid Side = "bid"
	Ask Side = "ask"
)

// Order is a bid or an ask.
type Order struct {
	ID     string `json:"id,omitzero"`
	Trader string `json:"trader,omitzero"`
	Side   Side   `json:"side"`
	Node
	Bargain *Bargain `json:"bargain,omitzero"` // for the fitness auction only
}

// Node is a leaf, which names goods and slots, or one of And, Or and Xor.
type Node struct {
	And      []Node `json:"and,omitzero"`      // all of these, or nothing
	Or       []Node `json:"or,omitzero"`       // any of these
	Xor      []Node `json:"xor,omitzero"`      // at most one of these
	Parallel bool   `json:"parallel,omitzero"` // all that is under an And starts together
	// Value is the most that a bid pays for all of this node. Nothing under
	// it has a price or value.
	Value *api.Money `json:"value,omitzero"`

	Goods     Goods      `json:"goods,omitzero"` // in one unit; a market of one kind of goods needs none
	Units     int64      `json:"units,omitzero"`
	From      int        `json:"from,omitzero"`
	To        int        `json:"to,omitzero"`     // exclusive
	Length    int        `json:"length,omitzero"` // slots wanted; all in the range if zero
	Span      Span       `json:"span,omitzero"`
	MaxLength int        `json:"max_length,omitzero"` // with AtLeast
	Whole     bool       `json:"whole,omitzero"`      // the leaf must not be partly filled
	Price     *api.Money `json:"price,omitzero"`      // the limit, for one unit and one slot
}

// Span says how a leaf's Length is taken from its range. Without one, it is
// that many adjoining slots.
type Span string

// The spans.
const (
	AnySlots Span = "any"      // Length slots, which need not adjoin
	AtLeast  Span = "at-least" // from Length to MaxLength adjoining slots
	AtMost   Span = "at-most"  // up to Length adjoining slots
)

// Children returns the nodes directly under n. A leaf has none.
func (n *Node) Children() []Node {
	switch {
	case n.And != nil:
		return n.And
	case n.Or != nil:
		return n.Or
	}
	return n.Xor
}

// Leaves numbers the leaves from 0, in the order in which they are written.
func (n *Node) Leaves() iter.Seq2[int, *Node] {
	return func(yield func(int, *Node) bool) {
		count := -1
		n.visit(func(leaf *Node) bool { count++; return yield(count, leaf) })
	}
}

func (n *Node) visit(yield func(*Node) bool) bool {
	children := n.Children()
	for i := range children {
		if !children[i].visit(yield) {
			return false
		}
	}
	return children != nil || yield(n)
}

// Longest returns the most slots that a leaf takes.
func (n *Node) Longest() int { return cmp.Or(n.MaxLength, n.Length, n.To-n.From) }

// Worth returns the most that a node comes to at its own prices.
func (n *Node) Worth() api.Money {
	switch {
	case n.Value != nil:
		return *n.Value
	case n.Price != nil:
		return n.Price.Times(n.Units).Times(int64(n.Longest()))
	}
	var worth api.Money
	for i, children := 0, n.Children(); i < len(children); i++ {
		if n.Xor != nil {
			worth = max(worth, children[i].Worth())
		} else {
			worth = worth.Plus(children[i].Worth())
		}
	}
	return worth
}

// Limit returns the most that an order pays at its own prices: its worth if it
// is a bid, and otherwise nothing.
func (o *Order) Limit() api.Money {
	if o.Side == Bid {
		return o.Worth()
	}
	return 0
}
