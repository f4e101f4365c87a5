package system

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// future moves a sample's dates on, so that the tests never depend on today's.
func future(sample []byte) string {
	return strings.ReplaceAll(string(sample), "2031-", fmt.Sprint(time.Now().Year()+4, "-"))
}

func serveExample(t *testing.T) *service {
	t.Helper()
	config := string(testenv.Read(t, testenv.Shared(t, "design/examples/parley.yaml")))
	config = regexp.MustCompile(`(?m)^(listen|data):.*$`).ReplaceAllString(config, "")
	return serve(t, strings.ReplaceAll(config, "/etc/slurm/", "absent/"))
}

func TestTheCoupledClimateRun(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"workflow.xml", "workflow.json"} {
		s := serveExample(t)
		path := testenv.Write(t, s.dir, file, future(testenv.Read(t, testenv.Shared(t, "design/examples/"+file))))
		var got []string
		for _, task := range s.status("book", path).Tasks {
			got = append(got, fmt.Sprint(task.Name, " ", task.Site, " ", task.Start.Format("15:04:05")))
		}
		if want := "mesh beta 10:00:00, ocean alpha 10:21:00, atmosphere beta 10:21:00, coupling link 10:21:00"; strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q", file, got)
		}
	}
}

func TestEveryAnswerInXMLIsValid(t *testing.T) {
	t.Parallel()
	s := serveExample(t)
	offer := future(testenv.Read(t, testenv.Shared(t, "design/examples/workflow.xml")))
	id := s.status("book", testenv.Write(t, s.dir, "offer.xml", offer)).ID
	_, template := s.call("GET", "/v1/templates/workflow", "")
	var answers [][]byte
	for _, c := range []struct {
		method, path, body string
		want               int
	}{
		{"PUT", "/v1/templates/team%2Fa", strings.ReplaceAll(string(template), "workflow", "team/a"), 201},
		{"GET", "/v1/templates/team/a", "", 200},
		{"GET", "/v1/templates", "", 200},
		{"POST", "/v1/quotes", offer, 200},
		{"POST", "/v1/agreements?cores=2&for=60&name=%3C%26%01", "", 201},
		{"POST", "/v1/agreements", strings.Replace(offer, "T18:", "T13:", 1), 409},
		{"POST", "/v1/agreements", offer[:900], 400},
		{"POST", "/v1/agreements", strings.Replace(offer, ">48<", ">-1<", 1), 422},
		{"POST", "/v1/agreements", strings.Repeat(" ", 33<<20), 413},
		{"POST", "/v1/tokens", `{"subject": "alice"}`, 201},
		{"GET", "/v1/agreements", "", 200},
		{"DELETE", "/v1/agreements/" + id, "", 200},
		{"GET", "/v1/agreements/%00", "", 404},
		{"PATCH", "/v1/agreements", "", 405},
		{"GET", "/v1/sites", "", 200},
		{"GET", "/v1/sites/alpha/slots", "", 200},
		{"GET", "/v1/sites/gamma/slots", "", 503},
	} {
		status, body := s.call(c.method, c.path, c.body, "Accept:application/xml")
		if status != c.want {
			t.Errorf("%s %s: got %d, want %d\n%.400s", c.method, c.path, status, c.want, body)
		}
		answers = append(answers, body)
	}
	if err := testenv.Validate(t, answers...); err != nil {
		t.Error(err)
	}

	alternative := regexp.MustCompile(`(?s)<wsag:AgreementOffer.*</wsag:AgreementOffer>`).Find(answers[5])
	if status, body := s.call("POST", "/v1/agreements", string(alternative)); status != http.StatusCreated {
		t.Errorf("the alternative, cut out of the fault, gave %d\n%s", status, body)
	}
}

// acknowledged books from several clients at once until stop says so, and
// returns the ids that were acknowledged.
func acknowledged(s *service, stop func(status, booked int) bool) []string {
	var mu sync.Mutex
	var ids []string
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 2000 {
				status, body := s.call("POST", "/v1/agreements?for=1h&not_before=2200-01-01T00:00:00Z", "", "Accept:application/json")
				mu.Lock()
				if status == http.StatusCreated {
					ids = append(ids, string(body[len(`{"id":"`):][:36]))
				}
				done := stop(status, len(ids))
				mu.Unlock()
				if done {
					return
				}
			}
		})
	}
	group.Wait()
	return ids
}

// expectKept checks that a one-core site has the agreements, and none that overlap.
func expectKept(s *service, ids []string) {
	s.t.Helper()
	s.status("book", "--for=1h", "--not-before=2200-01-01T00:00:00Z")
	stored, starts := map[string]bool{}, map[time.Time]bool{}
	for _, a := range output[api.Page[api.Status]](s, "list").Items {
		if starts[a.Start] {
			s.t.Errorf("two agreements start at %v", a.Start)
		}
		stored[a.ID], starts[a.Start] = true, true
	}
	for _, id := range ids {
		if !stored[id] {
			s.t.Errorf("%s was acknowledged, and is gone", id)
		}
	}
}

func TestWhatWasAcknowledgedSurvivesKill(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: one, nodes: 1}]")
	ids := acknowledged(s, func(status, booked int) bool {
		if booked >= 300 {
			_ = s.process.Process.Kill()
		}
		return status != http.StatusCreated
	})
	if len(ids) < 300 {
		t.Fatalf("only %d were booked", len(ids))
	}
	s.kill()
	s.start()
	expectKept(s, ids)
}

// HEFT gives the two long tasks a site each, and ends after 7 s. The optimum is 6 s.
func TestEffortAndBound(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: a, nodes: 1}, {name: b, nodes: 1}]")
	offer := testenv.Write(t, s.dir, "offer.json", `{"not_before": "`+time.Now().Add(time.Hour).UTC().Format("2006-01-02T15:04:00Z")+`",
		"tasks": [{"seconds": 3}, {"seconds": 3}, {"seconds": 2}, {"seconds": 2}, {"seconds": 2}]}`)
	for effort, seconds := range map[string]int{"fast": 7, "best": 6} {
		quote := s.status("quote", offer, "--effort", effort)
		expect(t, "the quote at "+effort, [2]int{quote.End.Second(), quote.Bound.Second()}, [2]int{seconds, 6})
		booked := s.status("book", offer, "--effort", effort)
		expect(t, "the booking at "+effort, booked.End, quote.End)
		s.status("cancel", booked.ID)
	}
	status, _ := s.call("POST", "/v1/quotes?for=1h&effort=hard", "")
	expect(t, "an unknown effort", status, http.StatusUnprocessableEntity)
}
