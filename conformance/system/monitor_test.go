package system

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/testenv"
)

const oneSite = "sites: [{name: only, nodes: 1}]\n"

func (s *service) mustCall(want int, method, path, body string) []byte {
	s.t.Helper()
	status, answer := s.call(method, path, body)
	if status != want {
		s.t.Fatalf("%s %s: %d %.600s", method, path, status, answer)
	}
	return answer
}

// bookSLA makes an agreement of the monitored template's example: latency under 200.
func (s *service) bookSLA() string {
	template, err := agreement.Parse(s.mustCall(http.StatusOK, "GET", "/v1/templates/monitored", ""))
	if err != nil {
		s.t.Fatal(err)
	}
	offer, _ := template.Draft().Offer()
	return s.status("book", testenv.Write(s.t, s.t.TempDir(), "sla.xml", string(offer.XML()))).ID
}

func (s *service) push(id, body string) {
	s.t.Helper()
	s.mustCall(http.StatusOK, "POST", "/v1/agreements/"+id+"/measurements", body)
}

func TestAtosAgreementsHaveTheRightViolations(t *testing.T) {
	t.Parallel()
	const (
		slow     = `{"ResponseTime": 100},`
		discount = "GT_ResponseTime: 35.00 % discount for P1D"
	)
	fiveSlow := "[" + strings.Repeat(slow, 5) + `{"ResponseTime": 99.9}]`
	withSMS := append(slices.Repeat([]string{discount}, 4), discount+", service sms for P1M")
	s := serve(t, oneSite)
	for name, c := range map[string]struct {
		batch string
		want  []string
	}{
		"agreement01": {`[{"ResponseTime": 0.89, "Performance": 0.11}, {"ResponseTime": 0.9}, {"Performance": 0.1}]`,
			[]string{"GT_ResponseTime: ", "GT_Performance: 100.00 euro discount"}},
		"agreement02": {"[" + strings.Repeat(`{"Performance": 0.5},`, 8) + `{"Performance": 0}, {"Performance": 0}, {"Performance": 0}]`,
			[]string{"GT_Performance: 99.00 EUR", "GT_Performance: ", "GT_Performance: 99.00 EUR"}},
		"agreement03":         {`[{"ResponseTime": 200, "Performance": 0.1}, {"ResponseTime": 200.1, "Performance": 1}]`, []string{"GT_ResponseTime: "}},
		"agreement04":         {`{"metric1": 0.12, "metric2": 0.12, "metric3": 0.12}`, []string{"GT_Metric2: ", "GT_Metric3: "}},
		"agreement-a":         {`[{"Performance": 0.5}, {"Performance": 0.4}]`, []string{"GT_Performance: 35.00 % discount for P1D"}},
		"agreement10":         {fiveSlow, withSMS},
		"test_parse_business": {fiveSlow, withSMS},
	} {
		made := s.status("book", testenv.Shared(t, "corpus/atos/"+name+".xml"), "--template=monitored", "--expires=+1h")
		if len(made.Guarantees) == 0 || slices.ContainsFunc(made.Guarantees, func(g api.GuaranteeStatus) bool { return g.State != api.NotDetermined }) {
			t.Errorf("%s: with no data: %v", name, made.Guarantees)
		}
		s.push(made.ID, c.batch)
		var got []string
		for _, v := range output[api.Page[api.Violation]](s, "violations", made.ID).Items {
			var owed []string
			for _, p := range v.Penalties {
				owed = append(owed, p.Owed())
			}
			got = append(got, v.Guarantee+": "+strings.Join(owed, ", "))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}

	// A published template with no job is served by the same provider.
	s.mustCall(http.StatusCreated, "PUT", "/v1/templates/template01", string(testenv.Read(t, testenv.Shared(t, "corpus/atos/template01.xml"))))
	id := s.status("book", testenv.Shared(t, "corpus/atos/agreement01.xml"), "--expires=never").ID
	if got := s.status("measure", id, "ResponseTime=.95").Guarantees; got[0].State != api.Violated || got[1].State != api.NotDetermined {
		t.Errorf("got %v", got)
	}
}

func TestAVariableIsReadFromTheAgreement(t *testing.T) {
	t.Parallel()
	offer := string(testenv.Read(t, testenv.Shared(t, "schemas/examples/valid/offer.xml")))
	offer = strings.ReplaceAll(offer, "2030-", fmt.Sprint(time.Now().Year()+1, "-"))
	s := serve(t, "sites: [{name: only, nodes: 4, cores_per_node: 8, execute: [admin]}]")
	s.mustCall(http.StatusCreated, "PUT", "/v1/templates/1", fmt.Sprintf("<Template xmlns=%q><Terms/></Template>", agreement.WSAG.URI))
	for objective, want := range map[string]api.GuaranteeState{"ge 4": api.Fulfilled, "gt 4": api.Violated} {
		file := testenv.Write(t, t.TempDir(), "offer.xml", strings.Replace(offer, "ge 4", objective, 1))
		for _, verb := range []string{"quote", "book"} {
			if got := s.status(verb, file).Guarantees; !slices.Equal(got, []api.GuaranteeStatus{{Name: "g", State: want}}) {
				t.Errorf("%s, %s: %v", verb, objective, got)
			}
		}
	}
}

func TestWatchFollowsAnAgreementAcrossAShutdown(t *testing.T) {
	t.Parallel()
	s := serve(t, oneSite)
	id, other := s.bookSLA(), s.bookSLA()
	watch := s.command("watch", id)
	printed, _ := watch.StdoutPipe()
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	first := make([]byte, 1)
	if _, err := printed.Read(first); err != nil {
		t.Fatal(err)
	}
	s.push(other, `{"latency": 999}`)
	s.push(id, `{"latency": 250}`)
	// A stream that stayed open would make the shutdown time out, and fail.
	if err := s.process.Process.Signal(syscall.SIGTERM); err != nil || s.process.Wait() != nil {
		t.Fatal("the service did not stop cleanly", err)
	}
	s.start()
	s.status("cancel", id)
	out, _ := io.ReadAll(printed)
	var got []string
	for line := range strings.Lines(string(out)) {
		got = append(got, strings.Join(strings.Fields(line)[3:], " "))
	}
	want := []string{
		"booked", "fast is violated", "fast was violated by the provider: latency lt 200 does not hold; latency = 250",
		"fast has a penalty: the provider owes 5.00 EUR", "being cancelled", "cancelled",
	}
	if err := watch.Wait(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestWatchSaysWhetherTheWorkWasDone(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: only, nodes: 4, execute: [admin]}]")
	workflow := func(command string, flags ...string) string {
		file := testenv.Write(t, t.TempDir(), "w.json", `{"tasks": [{"name": "a", "seconds": 60, "command": ["`+command+`"]}]}`)
		return s.status(append([]string{"book", file}, flags...)...).ID
	}
	bag := func(last string) string {
		return s.status("book", "--range=i=1..3", "--for=1m", "--", "test", "{i}", "-le", last).ID
	}
	s.expectOutput(0, "done", "watch", workflow("true"))
	s.expectOutput(1, `the task "a" did not succeed`, "watch", workflow("false"))
	s.expectOutput(1, "parley logs", "watch", workflow("false"))
	s.expectOutput(1, `the task "a" did not succeed`, "watch", s.status("cancel", workflow("true", "--not-before=+1h")).ID)
	s.expectOutput(0, "done", "watch", bag("3"))
	s.expectOutput(1, "2 of 3 tasks succeeded", "watch", bag("2"))

	block := s.status("book", "--for=1h").ID
	s.expectOutput(0, "", "run", block, "--", "true")
	s.expectOutput(0, "", "watch", block)
}

func TestWebhooksAreSignedAndInOrderAcrossFailures(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var key []byte
	var taken []string
	refusals, up := 0, false
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		var e api.Event
		if !up {
			refusals++
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if json.Unmarshal(body, &e) == nil && r.Header.Get("Webhook-Signature") == "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			taken = append(taken, e.Detail[len(e.Detail)-3:])
		}
	}))
	defer receiver.Close()
	locked := func(f func() bool) func() bool {
		return func() bool {
			mu.Lock()
			defer mu.Unlock()
			return f()
		}
	}
	s := serve(t, oneSite+fmt.Sprintf("allowed_addresses: [%q]", receiver.URL+"/hooks"))
	s.mustCall(http.StatusUnprocessableEntity, "POST", "/v1/webhooks", fmt.Sprintf(`{"url": %q}`, receiver.URL+"/other"))
	hook := output[api.Webhook](s, "webhook", "add", receiver.URL+"/hooks", "--type=guarantee.violation")
	mu.Lock()
	key, _ = base64.StdEncoding.DecodeString(strings.TrimPrefix(hook.Secret, "whsec_"))
	mu.Unlock()
	s.push(s.bookSLA(), `[{"latency": 301}, {"latency": 302}, {"latency": 303}]`)
	testenv.Eventually(t, "a delivery is refused", locked(func() bool { return refusals > 0 }))
	s.kill()
	s.start()
	testenv.Eventually(t, "it is refused again", locked(func() bool { up = refusals > 1; return up }))
	testenv.Eventually(t, "all arrive in order", locked(func() bool { return slices.Equal(taken, []string{"301", "302", "303"}) }))

	if list, _ := s.run("webhook", "list", "--json"); !strings.Contains(list, hook.ID) || strings.Contains(list, "whsec_") {
		t.Errorf("the list is %s", list)
	}
	s.expectOutput(0, "guarantee.violation", "webhook", "list")
	s.expectOutput(0, "Nothing more is posted", "webhook", "remove", hook.ID)
	s.mustCall(http.StatusNotFound, "DELETE", "/v1/webhooks/"+hook.ID, "")
}

func TestAReaderThatStallsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := serve(t, oneSite)
	id := s.bookSLA()
	next, stop := iter.Pull2(client.New(s.url, s.token).Events(t.Context(), api.EventFilter{}, ""))
	defer stop()
	if _, err, _ := next(); err != nil {
		t.Fatal(err)
	}
	for range 3 { // some 15 MB of events, which is more than the sockets hold
		s.push(id, "["+strings.Repeat(`{"latency": 999},`, 9999)+`{"latency": 999}]`)
	}
	booked := s.status("book", "--for=1h").ID
	for want := uint64(2); ; want++ {
		if e, err, _ := next(); err != nil || e.ID != want {
			t.Fatalf("event %d: got %d, %v", want, e.ID, err)
		} else if e.Agreement == booked {
			break
		}
	}
}

// The time is from sending a measurement to reading its violation from the stream.
func BenchmarkViolationEvent(b *testing.B) {
	s := serve(b, oneSite)
	id := s.bookSLA()
	next, stop := iter.Pull2(client.New(s.url, s.token).Events(b.Context(), api.EventFilter{Types: []string{"guarantee.violation"}}, ""))
	defer stop()
	var latencies []time.Duration
	for b.Loop() {
		began := time.Now()
		s.push(id, `{"latency": 250}`)
		if e, err, _ := next(); e.Violation == nil {
			b.Fatal(e, err)
		}
		latencies = append(latencies, time.Since(began))
	}
	slices.Sort(latencies)
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
}

// One client sends batches of 1,000 to one agreement.
func BenchmarkMeasurements(b *testing.B) {
	for _, violating := range []int{10, 1000} {
		b.Run(fmt.Sprint(violating, " violate"), func(b *testing.B) {
			s := serve(b, oneSite)
			all := append(slices.Repeat([]string{`{"latency": 20}`}, 1000-violating), slices.Repeat([]string{`{"latency": 250}`}, violating)...)
			id, batch := s.bookSLA(), "["+strings.Join(all, ",")+"]"
			for b.Loop() {
				s.push(id, batch)
			}
			b.ReportMetric(float64(b.N)*1000/b.Elapsed().Seconds(), "measurements/s")
		})
	}
}
