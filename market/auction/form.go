package auction

import "math/bits"

// Forms is a set of the things that an order may ask of a mechanism, beyond one
// priced leaf that takes its whole range.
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

// forms returns what the node itself uses, given what those above it do.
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
