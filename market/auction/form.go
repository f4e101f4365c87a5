package auction

import "math/bits"

// Forms is a set of features that an order may use. The simplest order, one priced leaf that
// takes its whole range, uses none.
type Forms uint

// The forms.
const (
	FormAnd Forms = 1 << iota
	FormOr
	FormXor
	FormOrInXor
	FormSliding
	FormAnySlots
	FormAtLeast
	FormAtMost
	FormWhole
	FormValue
	FormBargain
)

var formNames = [...]string{
	`"and"`, `"or"`, `"xor"`, `"or" inside "xor"`, `a "length" shorter than the range`,
	`the span "any"`, `the span "at-least"`, `the span "at-most"`, `"whole"`, `"value"`, `"bargain"`,
}

func (f Forms) first() string { return formNames[bits.TrailingZeros(uint(f))] }

// forms returns the features that the node itself uses, given the features of the nodes above it.
func (n *Node) forms(above Forms) (forms Forms) {
	add := func(form Forms, used bool) {
		if used {
			forms |= form
		}
	}
	add(FormAnd, n.And != nil)
	add(FormOr, n.Or != nil)
	add(FormXor, n.Xor != nil)
	add(FormOrInXor, n.Or != nil && above&FormXor != 0)
	add(FormSliding, n.Span == "" && n.Longest() < n.To-n.From)
	add(FormAnySlots, n.Span == AnySlots)
	add(FormAtLeast, n.Span == AtLeast)
	add(FormAtMost, n.Span == AtMost)
	add(FormWhole, n.Whole)
	add(FormValue, n.Value != nil)
	return forms
}
