package system

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
)

var faults = flag.Int("faults", 3, "how often TestFaults kills, pauses or cuts off the writer")

const (
	faultClients = 8
	// calm is how long the load runs between faults.
	calm = 300 * time.Millisecond
	// patience is how long a client repeats one call.
	patience = 30 * time.Second
	// thinkTime bounds the load, and with it the length of the history.
	thinkTime = 10 * time.Millisecond
)

// load is clients that spread their calls over the replicas, and repeat each until it is answered.
type load struct {
	*replicas
	history
	t    *testing.T
	keys atomic.Int64
	ids  [slots]atomic.Pointer[string] // the last agreement for each
	// doubtful has, by name, when each booking was sent that was refused while an
	// earlier try of it was unanswered. A paused replica may deliver that later.
	doubtful sync.Map
	// served has, for each replica, when the last write that it acknowledged was sent.
	served map[*service]*atomic.Int64
}

// Three replicas serve under load while their writer meets one fault after another.
func TestFaults(t *testing.T) {
	t.Parallel()
	l := &load{replicas: replicate(t, 3, "sites: [{name: a, nodes: 1}]"), t: t, history: history{began: time.Now()}, served: map[*service]*atomic.Int64{}}
	for _, s := range l.all {
		l.served[s] = new(atomic.Int64)
	}
	tokens := map[string]string{}
	for _, name := range accounts {
		tokens[name] = l.all[0].as(name).token
		output[ledger.Account](l.all[0], "account", "open", name)
		output[ledger.Entry](l.all[0], "account", "deposit", name, deposit.String())
	}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for i := range faultClients {
		clients.Go(func() { l.act(ctx, rand.New(rand.NewPCG(1, uint64(i))), tokens) })
	}
	defer clients.Wait()
	defer stop()

	outages := map[string][]time.Duration{}
	for i := range *faults {
		name := []string{"killed", "paused", "cut off"}[i%3]
		outages[name] = append(outages[name], l.strike(name))
		if i%20 == 1 {
			outages["Redis killed"] = append(outages["Redis killed"], l.strike("Redis killed"))
		}
	}
	stop()
	clients.Wait()
	for name, all := range outages {
		slices.Sort(all)
		t.Logf("%s, %d times: service was back after %v at the median and %v at worst", name, len(all), all[len(all)/2].Round(time.Millisecond), slices.Max(all).Round(time.Millisecond))
	}

	for _, name := range accounts {
		l.readBalance(name, tokens[name])
	}
	l.readAll()
	l.check(t)
	l.all[0].expectOutput(0, "Every invariant holds", "fsck", "--config", l.all[0].configFile())
}

// strike causes a fault, and returns how long it took until a write that was sent
// after it was acknowledged. It then mends the fault, and waits until all replicas serve.
func (l *load) strike(fault string) time.Duration {
	time.Sleep(calm)
	victim, mend := l.writer(), func() {}
	struck := time.Now()
	switch fault {
	case "killed":
		victim.kill()
		mend = victim.start
	case "paused":
		victim.signal(syscall.SIGSTOP)
		mend = func() { victim.signal(syscall.SIGCONT) }
	case "cut off":
		mend = l.cables[victim].Cut()
	default:
		l.redis.Kill()
		l.redis.Start()
	}
	since := l.now() + int64(100*time.Millisecond) // a signal takes a moment, in which the victim may yet serve
	serves := func(s *service) bool { return l.served[s].Load() > since || l.t.Failed() }
	testenv.Eventually(l.t, "service is back", func() bool { return slices.ContainsFunc(l.all, serves) })
	outage := time.Since(struck)
	mend()
	since = l.now()
	for _, s := range l.all {
		testenv.Eventually(l.t, "each replica serves", func() bool { return serves(s) })
	}
	return outage
}

func (l *load) act(ctx context.Context, random *rand.Rand, tokens map[string]string) {
	for ; ctx.Err() == nil; time.Sleep(time.Duration(random.Int64N(int64(thinkTime)))) {
		slot, from := random.IntN(slots), random.IntN(len(accounts))
		switch id, payer := l.ids[slot].Load(), accounts[from]; random.IntN(5) {
		case 0:
			l.transfer(payer, tokens[payer], accounts[(from+1)%len(accounts)], api.Money(1+random.IntN(1000)))
		case 1:
			l.readBalance(payer, tokens[payer])
		case 2:
			l.book(slot)
		default:
			if id != nil {
				l.visit([]string{"GET", "DELETE"}[random.IntN(2)], slot, *id)
			}
		}
	}
}

// decision is the answer to a call.
type decision[T any] struct {
	status   int
	value    T
	repeated bool
}

// insist repeats a call, under one idempotency key, until a replica decides on
// it. The answer must be among those wanted.
func insist[T any](l *load, token, method, path, body string, wanted ...int) (d decision[T]) {
	key, until := l.keys.Add(1), time.Now().Add(patience)
	for try := key; time.Now().Before(until); try++ {
		s, sent := l.all[try%int64(len(l.all))], l.now()
		status, answer := s.callWithin(time.Second, method, path, body, "Authorization:Bearer "+token, "Accept:application/json", fmt.Sprint("Idempotency-Key:", key))
		switch {
		case status == 0 || status == http.StatusServiceUnavailable:
			time.Sleep(thinkTime)
			continue
		case !slices.Contains(wanted, status) || status < http.StatusBadRequest && json.Unmarshal(answer, &d.value) != nil:
			l.t.Errorf("%s %s: %d %s", method, path, status, answer)
			return d
		case status == http.StatusCreated:
			l.served[s].Store(sent)
		}
		d.status, d.repeated = status, try > key
		return d
	}
	l.t.Errorf("%s %s was never answered", method, path)
	return d
}

func (l *load) transfer(payer, token, payee string, amount api.Money) {
	sent := l.now()
	insist[ledger.Entry](l, token, "POST", "/v1/accounts/"+payer+"/transfers", fmt.Sprintf(`{"to": %q, "amount": "%v"}`, payee, amount), http.StatusCreated)
	l.record(sent, step{object: payer, kind: paid, amount: -amount}, step{object: payee, kind: paid, amount: amount})
}

func (l *load) readBalance(name, token string) {
	sent := l.now()
	account := insist[ledger.Account](l, token, "GET", "/v1/accounts/"+name, "", http.StatusOK).value
	l.record(sent, step{object: name, kind: sawBalance, amount: account.Balance - deposit})
}

func slotStart(slot int) time.Time { return time.Date(2200, 1, 1, slot, 0, 0, 0, time.UTC) }

// book records no refusal: an hour is rightly refused while another's booking of it may yet fail.
func (l *load) book(slot int) {
	sent, name := l.now(), fmt.Sprint("booking ", l.keys.Add(1))
	path := "/v1/agreements?not_before=" + slotStart(slot).Format(time.RFC3339) + "&by=" + slotStart(slot+1).Format(time.RFC3339)
	offer := fmt.Sprintf(`{"name": %q, "tasks": [{"name": "a", "seconds": 3600}]}`, name)
	switch a := insist[api.Status](l, l.all[0].token, "POST", path, offer, http.StatusCreated, http.StatusConflict); {
	case a.status == http.StatusCreated:
		l.record(sent, step{object: fmt.Sprint(slot), kind: booked, id: a.value.ID})
		l.ids[slot].Store(&a.value.ID)
	case a.repeated:
		l.doubtful.Store(name, sent)
	}
}

// visit reads or cancels an agreement. One that is still terminating may or may not have its hour.
func (l *load) visit(method string, slot int, id string) {
	sent := l.now()
	ask := func() api.Status {
		return insist[api.Status](l, l.all[0].token, method, "/v1/agreements/"+id, "", http.StatusOK).value
	}
	a := ask()
	for until := time.Now().Add(patience); method == "DELETE" && a.State.Terminating() && time.Now().Before(until); {
		a = ask()
	}
	if method == "DELETE" {
		l.record(sent, step{object: fmt.Sprint(slot), kind: cancelled, id: id})
	}
	l.saw(sent, a)
}

func (l *load) saw(sent int64, a api.Status) {
	kind := sawLive
	if a.State.Final() {
		kind = sawEnded
	}
	l.record(sent, step{object: fmt.Sprint(a.Start.Hour()), kind: kind, id: a.ID})
}

// readAll checks that the agreements are just those that were acknowledged, or left in doubt.
func (l *load) readAll() {
	sent, acknowledged := l.now(), l.bookings()
	l.t.Logf("%d agreements were acknowledged", len(acknowledged))
	for _, a := range output[api.Page[api.Status]](l.all[0], "list").Items {
		if since, late := l.doubtful.LoadAndDelete(a.Name); late {
			l.t.Logf("%s was made by a try that its client had given up on", a.Name)
			l.record(since.(int64), step{object: fmt.Sprint(a.Start.Hour()), kind: booked, id: a.ID})
			l.saw(sent, a)
		} else if !acknowledged[a.ID] {
			l.t.Errorf("no client was told of %s, %s", a.ID, a.Name)
		} else {
			delete(acknowledged, a.ID)
			if !a.State.Final() {
				l.saw(sent, a)
			}
		}
	}
	expect(l.t, "the agreements that are lost", len(acknowledged), 0)
}
