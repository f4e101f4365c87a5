// Package grow builds long lists whose length is not known beforehand.
package grow

import "slices"

// Append doubles a list that is full. Go's append adds only a quarter to a long
// one, and so allocates and copies five times its final size.
func Append[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list)+1)
	}
	return append(list, item)
}
