package scenario

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
)

const threeSites = `{"tasks": [
	{"name": "x", "sites": ["a"], "seconds": 3600}, {"name": "y", "sites": ["b"], "seconds": 3600},
	{"name": "z", "sites": ["c"], "seconds": 3600}, {"name": "w", "sites": ["d"], "seconds": 3600}],
	"together": [["x", "y", "z", "w"]], "not_before": "2031-03-03T10:00:00Z"}`

// killAtEachStep runs act once for each step that it takes at the store or at a
// site, killing the service at that step, and checks what a restart finds. Act
// lights the fuse, and returns how many live agreements it was promised, or -1.
func killAtEachStep(t *testing.T, act func(w *world, light func()) int) {
	t.Helper()
	for step, survived := int64(1), false; !survived; step++ {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.play("> site a batch\n> site b batch\n> site c batch\n> site d builtin\n> start\n")
			promised := act(w, func() { w.life.fuse.Store(step) })
			synctest.Wait()
			survived = !w.life.dead.Load()
			if survived && step < 8 {
				t.Fatalf("there are only %d steps", step)
			}
			w.play("> start\n")
			if err := w.checkSitesAgainstAgreements(promised); err != nil {
				t.Fatalf("killed at step %d: %v", step, err)
			}

			// The client does not know what happened, and asks again.
			w.play("> at c fail\n")
			if response := w.send("alice", "POST", "/v1/agreements", threeSites, "Idempotency-Key:k"); response.Code != http.StatusCreated {
				t.Fatalf("killed at step %d: the retry gave %s", step, response.Body)
			}
			if all := w.agreements(); len(all) != 1 {
				t.Fatalf("killed at step %d: one key made %d agreements", step, len(all))
			}
		})
		if t.Failed() {
			return
		}
	}
}

func (w *world) agreements() []api.Status {
	var page api.Page[api.Status]
	if err := json.Unmarshal(w.send("alice", "GET", "/v1/agreements", "").Body.Bytes(), &page); err != nil {
		w.t.Fatal(err)
	}
	return page.Items
}

func (w *world) checkSitesAgainstAgreements(promised int) error {
	time.Sleep(time.Minute)
	want, live := map[string]bool{}, 0
	for _, a := range w.agreements() {
		if !a.State.Final() {
			live++
			for _, task := range a.Tasks[:3] {
				want[fmt.Sprintln(task.Site, task.Reservation, task.Start.Unix(), task.End.Unix())] = true
			}
		}
	}
	got := map[string]bool{}
	for name, site := range w.batch {
		for _, r := range site.Book() {
			got[fmt.Sprintln(name, r.Name, r.Start, r.End)] = true
		}
	}
	if promised >= 0 && live != promised {
		return fmt.Errorf("the client was told of %d live agreements, and there are %d", promised, live)
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the sites hold %v, and the agreements say %v", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	return w.audit()
}

func promiseOf(code, expected, live int) int {
	if code != expected {
		return -1
	}
	return live
}

func TestKilledAtEachStepOfACommit(t *testing.T) {
	killAtEachStep(t, func(w *world, light func()) int {
		light()
		return promiseOf(w.send("alice", "POST", "/v1/agreements", threeSites, "Idempotency-Key:k").Code, http.StatusCreated, 1)
	})
}

func TestKilledAtEachStepOfARollback(t *testing.T) {
	killAtEachStep(t, func(w *world, light func()) int {
		w.play("> at c fail reserve deny\n")
		light()
		w.send("alice", "POST", "/v1/agreements", threeSites, "Idempotency-Key:k")
		return 0
	})
}

func TestKilledAtEachStepOfATermination(t *testing.T) {
	killAtEachStep(t, func(w *world, light func()) int {
		location := w.send("alice", "POST", "/v1/agreements", threeSites, "Idempotency-Key:k").Header().Get("Location")
		light()
		return promiseOf(w.send("alice", "DELETE", location, "").Code, http.StatusOK, 0)
	})
}

func TestKilledAtEachStepOfARenegotiation(t *testing.T) {
	for _, change := range []string{"extend=30m", "for=10m", "not_before=2031-03-03T10:30:00Z"} {
		killAtEachStep(t, func(w *world, light func()) int {
			location := w.send("alice", "POST", "/v1/agreements", threeSites, "Idempotency-Key:k").Header().Get("Location")
			light()
			w.send("alice", "POST", location+"/renegotiation?"+change, "")
			return 1
		})
	}
}
