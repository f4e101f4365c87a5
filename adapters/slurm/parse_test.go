package slurm

import (
	"fmt"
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

func TestNodes(t *testing.T) {
	nodes, partition, err := parseNodes(`a|debug|idle|1|1|(null)|1|NO
b|main*|idle~|4|1|(null)|1|NO
c|main*|mixed|8|2|gpu:a100:2(S:0),gpu:1|2|NO
d|main*|idle*|4|1|(null)|1|EXCLUSIVE
e|main*|draining|4|1|(null)|1|NO
`, "")
	want := "[{b 4 0 map[] false 1 [] []} {c 8 2097152 map[gpus:3] false 2 [] []} {d 4 0 map[] true 0 [] []} {e 4 0 map[] true 1 [] []}] main <nil>"
	if got := fmt.Sprint(nodes, " ", partition, " ", err); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if _, _, err := parseNodes("Segmentation fault\n", ""); err == nil {
		t.Error("rubbish was read")
	}
}

func TestJobs(t *testing.T) {
	running, queued, err := parseJobs(`RUNNING|2|8|n[1-2]|1-00:00:05|other|(null)|7|None
RUNNING|1|1|n3|5:00|main|theirs|7|None
PENDING|2-4|2||UNLIMITED|debug,main|(null)|7|Resources
PENDING|1|1||5:00|main|(null)|7|Dependency
PENDING|1|1||5:00|other|(null)|7|Priority
`, "main")
	if got, want := fmt.Sprint(running, queued, err), "[{2 8 86405 [n1 n2] 7 }] [{2 2 31536000 [] 7 }] <nil>"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRepeatingReservationsAreProjected(t *testing.T) {
	const friday = 1930003200 // 2031-02-28
	all, err := parseReservations(fmt.Sprintf("ReservationName=backup StartTime=%d EndTime=%d Nodes=n1 Flags=WEEKDAY,SPEC_NODES\n", friday, friday+60))
	if err != nil || len(all) != 1+recurrences || all[1].Start != friday+3*day || all[2].Start != friday+4*day {
		t.Errorf("got %v, %v", all, err)
	}
}
