package worker

import (
	"strings"
	"testing"
)

func TestNamedClientsNeverShareAnAccount(t *testing.T) {
	for _, c := range [][3]string{
		{"alice", "g1", "g1 "},
		{"alice,bob", "alice=g1,bob=g2", "g1 g2"},
		{"alice,*", "alice=g1,*=g2", "g1 g2"},
		{"alice,bob", "g1", "each needs an account of its own"},
		{"*", "g1", "each needs an account of its own"},
		{"alice,bob", "alice=g1,bob=g1", "would both run as g1"},
		{"alice,bob", "alice=g1", "bob is allowed, and has no account"},
	} {
		accounts, err := ParseAccounts(strings.Split(c[0], ","), strings.Split(c[1], ","))
		if got := accounts.of("alice") + " " + accounts.of("bob"); err == nil && got != c[2] || err != nil && !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %q, %v", c, got, err)
		}
	}
}
