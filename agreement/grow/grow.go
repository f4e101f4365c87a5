// Package grow builds long lists whose length is not known beforehand.
package grow

import "slices"

// Append appends an item, and doubles the list's capacity if it is full. Go's append grows a
// long list by only a quarter, and so allocates and copies five times the final size.
func Append[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list)+1)
	}
	return append(list, item)
}
