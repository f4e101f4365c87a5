package scenario

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// programs returns a request for programs that take a second each, with an hour's limit.
func programs(n int, chained bool) string {
	tasks := make([]string, n)
	for i := range tasks {
		after := ""
		if chained && i > 0 {
			after = fmt.Sprintf(`, "after": ["t%d"]`, i-1)
		}
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 3600, "command": ["1s"]%s}`, i, after)
	}
	return `{"tasks": [` + strings.Join(tasks, ", ") + "]}"
}

// book makes an agreement for alice, and returns its address.
func (w *world) book(body string) string {
	w.t.Helper()
	response := w.send("alice", "POST", "/v1/agreements", body)
	if response.Code != http.StatusCreated {
		w.t.Fatalf("%d %.300s", response.Code, response.Body)
	}
	return response.Header().Get("Location")
}

func (w *world) status(location string) api.Status {
	return decoded[api.Status](w, w.send("alice", "GET", location, "").Body.Bytes())
}

// expectRanOnce checks that an agreement's programs, and no others, have all run once and succeeded.
func (w *world) expectRanOnce(location string, n int) {
	w.t.Helper()
	status := w.status(location)
	if runs := w.run("runs s count"); status.Outcome != api.OutcomeDone || runs != fmt.Sprintln(n) {
		w.t.Fatalf("it is %s (%q), with %s runs of %d programs", status.State, status.Outcome, strings.TrimSpace(runs), n)
	}
}

func TestAStepCostsWhatHasChanged(t *testing.T) {
	const tasks = 600
	for name, c := range map[string]struct {
		site    string
		chained bool
	}{
		"flat":         {"builtin nodes=4", false},
		"chain":        {"builtin nodes=4", true},
		"in envelopes": {"batch nodes=4", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.play("> store embedded\n> site s " + c.site + "\n> start\n")
				location := w.book(programs(tasks, c.chained))
				time.Sleep(2 * tasks * time.Second)
				reads, written := w.life.reads.Load()/tasks, w.memory.Written()/tasks
				w.expectRanOnce(location, tasks)
				events := len(must(w.memory.Scan("events", store.Range{}))(t))
				t.Logf("for each task: %d reads, %d bytes written and %.1f events", reads, written, float64(events)/tasks)
				if reads > 40 || written > 8000 || events > 4*tasks {
					t.Error("that is too much")
				}
			})
		})
	}
}

func TestAWorkflowGoesOnAfterAKillAtAnyStep(t *testing.T) {
	for _, tasks := range []int{4, 2 * 16} { // either side of the size from which only ready tasks move
		for _, chained := range []bool{false, true} {
			for step := range int64(24) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t)
					w.play("> store embedded\n> site s builtin\n> start\n")
					location := w.book(programs(tasks, chained))
					w.life.fuse.Store(step + 1)
					w.play("> wait 10s\n> start\n> wait 2m\n")
					w.expectRanOnce(location, tasks)
				})
			}
		}
	}
}

func TestEveryTaskOfALargeWorkflowGetsItsRepair(t *testing.T) {
	const stuck = 300 // more than one step tries
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.play("> store embedded\n> site s batch nodes=301 max_reservations=400\n> site t batch\n> start\n")
		tasks := slices.Repeat([]string{`{"sites": ["s"], "seconds": 3600}`}, stuck)
		location := w.book(`{"not_before": "2031-03-03T12:00:00Z", "deadline": "2031-03-03T13:00:00Z", "tasks": [` + strings.Join(tasks, ", ") + `, {"seconds": 3600}]}`)
		hosts := strings.Join(adapters.Names(must(w.batch["s"].Survey(t.Context()))(t).Nodes), " ")
		w.play("> at s reserve @11:00 @14:00 " + hosts + "\n> wait 45s\n")
		if last := w.status(location).Tasks[stuck]; last.Site != "t" {
			t.Errorf("the only task that could move is still at %s", last.Site)
		}
	})
}

func TestASiteAuditReadsEachTaskOnce(t *testing.T) {
	const tasks = 300
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.play("> store embedded\n> site s builtin nodes=300\n> start\n")
		w.book(`{"tasks": [` + strings.Join(slices.Repeat([]string{`{"seconds": 3600}`}, tasks), ", ") + "]}")
		w.play("> wait 30m\n")
		before := w.life.reads.Load()
		stays := decoded[api.Page[api.Stay]](w, w.send("admin", "GET", "/v1/sites/s/audit", "").Body.Bytes()).Items
		if reads := w.life.reads.Load() - before; len(stays) != tasks || stays[0].Used != 0.5 || reads > 2*tasks {
			t.Errorf("%d reads gave %d stays", reads, len(stays))
		}
	})
}

func TestTheOutcomeSaysWhetherTheWorkWasDone(t *testing.T) {
	for name, c := range map[string]struct {
		request, then string
		agreement     api.Outcome
		tasks         []api.Outcome
	}{
		"done":    {`{"tasks": [{"seconds": 60, "command": ["1s"]}, {"seconds": 60}]}`, "", api.OutcomeDone, []api.Outcome{api.OutcomeDone, api.OutcomeDone}},
		"failed":  {`{"tasks": [{"name": "a", "seconds": 60, "command": ["1s", "1"]}, {"seconds": 60, "after": ["a"]}]}`, "", api.OutcomeFailed, []api.Outcome{api.OutcomeFailed, api.OutcomeSkipped}},
		"not run": {`{"not_before": "2031-03-03T12:00:00Z", "tasks": [{"seconds": 60}]}`, "DELETE", api.OutcomeCancelled, []api.Outcome{api.OutcomeCancelled}},
		"ahead":   {`{"not_before": "2031-03-03T12:00:00Z", "tasks": [{"seconds": 60}]}`, "", "", []api.Outcome{""}},
		"bag":     {`{"bag": {"ranges": ["i=1..2"]}, "tasks": [{"runtime": "10s", "command": ["1s", "1"]}]}`, "", api.OutcomeFailed, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.play("> site s builtin nodes=2\n> start\n")
				location := w.book(c.request)
				w.send("alice", cmp.Or(c.then, "GET"), location, "")
				w.play("> wait 5m\n")
				status := w.status(location)
				if status.Outcome != c.agreement {
					t.Errorf("the outcome is %q", status.Outcome)
				}
				for i, want := range c.tasks {
					if got := status.Tasks[i].Outcome; got != want {
						t.Errorf("the outcome of task %d is %q", i, got)
					}
				}
			})
		})
	}
}
