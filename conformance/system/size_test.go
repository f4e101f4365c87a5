package system

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// manyTasks returns a request for independent tasks.
func manyTasks(n int) string {
	tasks := make([]string, n)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 60}`, i)
	}
	return `{"tasks": [` + strings.Join(tasks, ",") + `]}`
}

const daily = "?every=day&at=09:00&zone=UTC&count="

func TestAClientsOpenTasksAreCountedAfterExpansion(t *testing.T) {
	t.Parallel()
	s := serve(t, "limits: {open_tasks: 100}\nsites: [{name: local, nodes: 64}]")
	alice := s.as("alice")
	series := strings.Fields("book --for=1m --every=day --at=09:00 --zone=UTC --count=60")
	first := alice.status(series...)
	s.kill()
	s.start()
	alice.expectOutput(1, "have 60 tasks, and 60 more would pass the limit of 100", series...)
	alice.mustCall(http.StatusTooManyRequests, "POST", "/v1/agreements?pending=true", manyTasks(41))
	alice.mustCall(http.StatusTooManyRequests, "POST", "/v1/agreements?range=i=1..1000", `{"tasks": [{"name": "t", "runtime": 1, "command": ["true"]}]}`)
	small := alice.status("book", "--for=1m", "--not-before=+1d")
	alice.mustCall(http.StatusTooManyRequests, "POST", "/v1/agreements/"+small.ID+"/renegotiation", manyTasks(41))
	s.as("bob").status(series...)
	alice.status("cancel", first.ID)
	alice.status(series...)
}

func TestSmallRequestsThatExpandAreNotPlannedAllAtOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: local, nodes: 64}]")
	alice := s.as("alice")
	quote := func() {
		if status, answer := alice.call("POST", "/v1/quotes"+daily+"500", manyTasks(20)); status != http.StatusOK {
			t.Errorf("%d: %.200s", status, answer)
		}
	}
	quote()
	one := s.peakMB()
	var all sync.WaitGroup
	for range 16 {
		all.Go(quote)
	}
	all.Wait()
	if peak := s.peakMB(); peak > 3*one {
		t.Errorf("one quote took %.0f MB, and 16 at once %.0f MB", one, peak)
	}
}
