package auction

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Limits on orders. MaxWorth keeps an order's worth exact as a float64. A book's bids may come
// to at most maxBookWorth, so that no sum over its trades overflows.
const (
	MaxSlots            = 10_000
	MaxUnits            = 1_000_000_000_000
	MaxWorth  api.Money = 1_000_000_000_000_000
	MaxPieces           = 100_000 // what one order may expand to

	maxDepth               = 16
	maxBookWorth api.Money = 1 << 61
)

// Rules describes the orders that a mechanism takes. Its methods are the checks that every
// mechanism makes.
type Rules struct {
	Name       string
	Slots      int
	Goods      Goods // the one kind that is traded; if zero, each leaf names its own
	Bids, Asks Forms
}

// Check refuses rules that no market could run on.
func (r *Rules) Check() error {
	if r.Slots < 1 || r.Slots > MaxSlots {
		return agreement.Invalid.In("slots", "it must be from 1 to %d", MaxSlots)
	}
	if r.Goods != (Goods{}) && !r.Goods.sound() {
		return agreement.Invalid.In("goods", "%v", errGoods)
	}
	return nil
}

var errGoods = fmt.Errorf("goods need some cpu or storage, at most %d units of each, and nothing negative", int64(MaxUnits))

// Refuse returns a fault about this order.
func (o *Order) Refuse(code agreement.Code, format string, args ...any) error {
	if o.ID == "" {
		return code.In(string(o.Side), format, args...)
	}
	return code.In(fmt.Sprintf("%s %.80q", o.Side, o.ID), format, args...)
}

// Admit refuses an order that is unsound, or uses a form outside the rules.
func (r *Rules) Admit(order *Order) error {
	allowed := r.Bids
	if order.Side == Ask {
		allowed = r.Asks
	} else if order.Side != Bid {
		return agreement.Invalid.In("side", `it must be "bid" or "ask"`)
	}
	if order.ID == "" || order.Trader == "" {
		return order.Refuse(agreement.Invalid, "it needs an id and a trader")
	}
	walk := inspection{rules: r}
	if order.Bargain != nil {
		walk.used = FormBargain
	}
	err := walk.node(&order.Node, 0, false, 0)
	switch refused := walk.used &^ allowed; {
	case errors.Is(err, errExpands):
		return order.Refuse(agreement.TooLarge, "%v", err)
	case refused != 0:
		return order.Refuse(agreement.Invalid, "the %s auction cannot honour %s in %ss", r.Name, refused.first(), order.Side)
	case err != nil:
		return order.Refuse(agreement.Invalid, "%v", err)
	case order.Worth() > MaxWorth:
		return order.Refuse(agreement.Invalid, "its amounts are too large: it may come to at most %v", MaxWorth)
	}
	return nil
}

// AdmitBook checks each order, and then the limits that apply to the book as a whole.
func AdmitBook(m Mechanism, book []Order) error {
	var total api.Money
	for i := range book {
		order := &book[i]
		if err := m.Admit(order); err != nil {
			return err
		}
		total = total.Plus(m.Exposure(order))
		if total > maxBookWorth {
			return agreement.Invalid.Fault("the amounts are too large: all bids together may come to at most %v", maxBookWorth)
		}
	}
	return checkIDs(book)
}

// checkIDs sorts hashes first, which for a large book is much faster than a map.
func checkIDs(book []Order) error {
	hashes := make([]uint64, len(book))
	hash := fnv.New64a()
	var id []byte
	for i := range book {
		id = append(id[:0], book[i].ID...)
		hash.Reset()
		hash.Write(id)
		hashes[i] = hash.Sum64()
	}
	slices.Sort(hashes)
	if len(slices.Compact(hashes)) == len(book) {
		return nil
	}
	seen := map[string]bool{}
	for i := range book {
		if seen[book[i].ID] {
			return book[i].Refuse(agreement.Invalid, "another order has the same id")
		}
		seen[book[i].ID] = true
	}
	return nil
}

var errExpands = fmt.Errorf("it expands to more than %d pieces or %d levels: narrow its ranges, or split it", MaxPieces, maxDepth)

// inspection is one walk over an order's tree.
type inspection struct {
	rules  *Rules
	used   Forms
	pieces int
}

func (in *inspection) node(n *Node, above Forms, parallel bool, depth int) error {
	in.pieces++
	if in.pieces > MaxPieces || depth > maxDepth {
		return errExpands
	}
	own := n.forms(above)
	children := n.Children()
	in.used |= own
	if err := n.checkAmounts(above&FormValue != 0); err != nil {
		return err
	}
	switch {
	case n.Parallel && n.And == nil:
		return errors.New(`"parallel" goes only with "and"`)
	case parallel && n.Span == AnySlots:
		return errors.New(`the span "any" has no single start, so it cannot be "parallel"`)
	case (above|own)&FormValue != 0 && own&(FormOr|FormAtMost) != 0:
		return errors.New(`a "value" cannot cover "or" or "at-most", since a fraction would cost as much as all: give prices`)
	case children == nil:
		return in.leaf(n)
	}
	if err := n.checkBranch(own); err != nil {
		return err
	}
	for i := range children {
		if err := in.node(&children[i], above|own, parallel || n.Parallel, depth+1); err != nil {
			return fmt.Errorf("branch %d: %w", i, err)
		}
	}
	return nil
}

func (n *Node) checkAmounts(valued bool) error {
	switch {
	case n.Price != nil && *n.Price < 0, n.Value != nil && *n.Value < 0:
		return errors.New("an amount cannot be negative")
	case n.Price != nil && n.Value != nil, valued && (n.Price != nil || n.Value != nil):
		return errors.New(`it is priced twice: a "value" covers all that is under it`)
	case n.Children() == nil && !valued && n.Price == nil && n.Value == nil:
		return errors.New("it has no price")
	}
	return nil
}

func (n *Node) checkBranch(own Forms) error {
	if operators := own & (FormAnd | FormOr | FormXor); operators&(operators-1) != 0 || len(n.Children()) == 0 {
		return errors.New(`a node has just one of "and", "or" and "xor", with something in it`)
	}
	if n.Goods != (Goods{}) || n.Units != 0 || n.From|n.To|n.Length|n.MaxLength != 0 || n.Span != "" || n.Whole || n.Price != nil {
		return errors.New("goods, units, slots and prices belong in the leaves")
	}
	return nil
}

func (in *inspection) leaf(n *Node) error {
	switch traded := in.rules.Goods; {
	case traded == Goods{} && !n.Goods.sound():
		return errGoods
	case traded != Goods{} && n.Goods != Goods{} && n.Goods != traded:
		return errors.New("this market does not trade those goods")
	case n.Units < 1 || n.Units > MaxUnits:
		return fmt.Errorf("units must be from 1 to %d", int64(MaxUnits))
	case n.From < 0 || n.From >= n.To || n.To > in.rules.Slots:
		return fmt.Errorf("from %d to %d is not a range within the market's %d slots", n.From, n.To, in.rules.Slots)
	case n.Length < 0 || max(n.Length, n.MaxLength) > n.To-n.From:
		return fmt.Errorf("its length must be from 1 to %d, the slots in its range", n.To-n.From)
	case n.Span != "" && n.Span != AnySlots && n.Span != AtLeast && n.Span != AtMost:
		return fmt.Errorf(`the span %.40q is none of "any", "at-least" and "at-most"`, n.Span)
	case (n.Span == AtLeast) != (n.MaxLength != 0), n.Span == AtLeast && (n.Length == 0 || n.MaxLength < n.Length):
		return errors.New(`the span "at-least" goes with a "length" and a "max_length" that is no shorter`)
	}
	in.pieces += n.Longest()
	if in.pieces > MaxPieces {
		return errExpands
	}
	return nil
}
