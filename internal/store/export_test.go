package store

import "testing"

// CheckInBackground makes every file count as large until the test ends.
func CheckInBackground(t *testing.T) {
	was := checkedAtOnce
	checkedAtOnce = 0
	t.Cleanup(func() { checkedAtOnce = was })
}
