package auction

import (
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Alternative is one way to fill a bid completely.
type Alternative struct {
	Value  api.Money
	Blocks [][]Part // the parts of a block start together
}

// Part is one unit of a leaf, for Length adjoining slots in a range.
type Part struct {
	Leaf             int
	Goods            Goods
	From, To, Length int
}

// Expand rewrites a bid that Rules has admitted as independent choices, each
// of at most one alternative. It gives up as soon as it has made MaxPieces.
func Expand(bid *Order) ([][]Alternative, error) {
	var e expansion
	choices := e.choices(&bid.Node)
	if e.spent() {
		return nil, bid.Refuse(agreement.TooLarge, "%v", errExpands)
	}
	return choices, nil
}

type expansion struct {
	leaf   int
	pieces int64
}

func (e *expansion) spent() bool { return e.pieces > MaxPieces }

// choices keeps an outermost OR apart, since multiplying it out gains nothing.
func (e *expansion) choices(n *Node) (all [][]Alternative) {
	if n.Or == nil {
		return [][]Alternative{e.node(n)}
	}
	for i := range n.Or {
		all = append(all, e.choices(&n.Or[i])...)
	}
	return all
}

func (e *expansion) node(n *Node) (all []Alternative) {
	children := n.Children()
	if children == nil {
		all = e.spans(n)
		e.leaf++
	}
	for i := range children {
		switch next := e.node(&children[i]); {
		case i == 0 || n.Xor != nil:
			all = append(all, next...)
		case n.And != nil:
			all = e.product(all, next)
		default:
			all = slices.Concat(all, next, e.product(all, next))
		}
	}
	for i := range all {
		if n.Parallel {
			all[i].Blocks = [][]Part{slices.Concat(all[i].Blocks...)}
		}
		if n.Value != nil {
			all[i].Value = *n.Value
		}
	}
	return all
}

func (e *expansion) product(these, those []Alternative) (all []Alternative) {
	for _, a := range these {
		for _, b := range those {
			blocks := slices.Concat(a.Blocks, b.Blocks)
			for _, block := range blocks {
				e.pieces += int64(len(block))
			}
			if e.spent() {
				return nil
			}
			all = append(all, Alternative{a.Value + b.Value, blocks})
		}
	}
	return all
}

func (e *expansion) spans(n *Node) (all []Alternative) {
	longest := n.Longest()
	shortest := longest
	switch n.Span {
	case AnySlots:
		return e.subsets(n, n.From, nil, nil)
	case AtLeast:
		shortest = n.Length
	case AtMost:
		shortest = 1
	}
	for length := longest; length >= shortest; length-- {
		all = append(all, Alternative{n.priceFor(length), [][]Part{e.block(n, n.From, n.To, length)}})
	}
	return all
}

// subsets adds an alternative for each way to complete the chosen slots with slots that are
// not before from.
func (e *expansion) subsets(n *Node, from int, chosen []int, all []Alternative) []Alternative {
	missing := n.Longest() - len(chosen)
	if missing == 0 {
		alternative := Alternative{Value: n.priceFor(len(chosen))}
		for _, slot := range chosen {
			alternative.Blocks = append(alternative.Blocks, e.block(n, slot, slot+1, 1))
		}
		return append(all, alternative)
	}
	for slot := from; slot+missing <= n.To && !e.spent(); slot++ {
		all = e.subsets(n, slot+1, append(chosen, slot), all)
	}
	return all
}

func (e *expansion) block(n *Node, from, to, length int) []Part {
	if e.spent() {
		return nil
	}
	e.pieces += n.Units
	if e.spent() {
		return nil
	}
	return slices.Repeat([]Part{{e.leaf, n.Goods, from, to, length}}, int(n.Units))
}

func (n *Node) priceFor(slots int) api.Money {
	if n.Price == nil {
		return 0
	}
	return n.Price.Times(n.Units).Times(int64(slots))
}
