package cache_test

import (
	"testing"

	"parley.example/parley/internal/cache"
)

func TestTheLeastRecentlyUsedGoOnceTheWeightIsPassed(t *testing.T) {
	c := cache.New[rune, bool](10)
	expect := func(want string) {
		t.Helper()
		var kept []rune
		for _, key := range "abcd" {
			if _, ok := c.Get(key); ok {
				kept = append(kept, key)
			}
		}
		if string(kept) != want {
			t.Errorf("kept %q, want %q", string(kept), want)
		}
	}
	c.Put('a', true, 5)
	c.Put('b', true, 5)
	c.Put('b', true, 5)
	expect("ab")
	c.Get('a')
	c.Put('c', true, 1)
	expect("ac")
	c.Put('d', true, 11)
	expect("d")
}
