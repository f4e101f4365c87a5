package slurm

import (
	"strings"
	"testing"
)

func TestHostLists(t *testing.T) {
	for list, want := range map[string]string{
		"n[08-10,7],login": "n08 n09 n10 n7 login", "r[1-2]c[1-2]x": "r1c1x r1c2x r2c1x r2c2x", "n[9-11]": "n9 n10 n11", "(null)": "",
	} {
		hosts, err := expandHosts(list)
		if got := strings.Join(hosts, " "); got != want || err != nil {
			t.Errorf("%s: got %q, %v", list, got, err)
		}
		if again, _ := expandHosts(foldHosts(hosts)); strings.Join(again, " ") != want {
			t.Errorf("%s folds to %s", list, foldHosts(hosts))
		}
	}
	for _, list := range []string{"n[3-1]", "n[a]", "n[1-99999999]"} {
		if _, err := expandHosts(list); err == nil {
			t.Errorf("%s was read", list)
		}
	}
}
