package system

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
)

const (
	continuous = `"mechanism": "k-double", "k": 1, "clearing": {"orders": 1}`
	onCall     = `"mechanism": "combinatorial", "clearing": {"seconds": 31000000}` // the test clears it
	closedFarm = "clients: [bob]"
	mayBuy     = "buy: {max_price: 1}"
)

// partners are two services. Near knows far's site farm as partner, and has an account
// there that carol funds. Far's market has four hours, and bob asks 0.25 for a core-hour.
type partners struct {
	*testing.T
	near, far, alice, bob *service
	start                 time.Time
	// meddle, if set, sees each answer on its way to near. An error loses it.
	meddle atomic.Pointer[func(*http.Response) error]
}

func newPartners(t *testing.T, farm, buy, settings string, wait time.Duration) *partners {
	t.Parallel()
	p := &partners{T: t, far: serve(t, "sites: [{name: farm, nodes: 8, owner: bob, "+farm+"}]")}
	target, _ := url.Parse(p.far.url)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(r *http.Response) error {
		if meddle := p.meddle.Load(); meddle != nil { //nolint:bodyclose // it is a function
			return (*meddle)(r)
		}
		return nil
	}
	between := httptest.NewServer(proxy)
	t.Cleanup(between.Close)
	p.near = serve(t, fmt.Sprintf("sites: [{name: home, nodes: 1}, {name: partner, adapter: parley, owner: carol, parley: {url: %q, token_file: %s, site: farm}, %s}]",
		between.URL, testenv.Write(t, p.far.dir, "near.token", p.far.as("near").token), buy))
	p.alice, p.bob = p.near.as("alice"), p.far.as("bob")
	p.near.fund("alice", "100")
	p.far.fund("near", "50")

	p.start = time.Now().Add(wait).UTC().Truncate(time.Second)
	p.post(p.far, "/v1/markets", fmt.Sprintf(`{"name": "spot", "slots": 4, "lead_seconds": 1, "start": %q, %s}`, p.start.Format(time.RFC3339), settings))
	ask := `"units": 8, "price": "0.25"`
	if strings.Contains(settings, "combinatorial") {
		ask = `"goods": {"cpu": {"units": 8}}, "units": 1, "price": "2.00"`
	}
	p.post(p.bob, "/v1/markets/spot/orders", `{"side": "ask", "site": "farm", "to": 4, `+ask+`}`)
	return p
}

func (s *service) fund(client, amount string) {
	output[ledger.Account](s, "account", "open", client)
	output[ledger.Entry](s, "account", "deposit", client, amount)
}

func (p *partners) post(s *service, path, body string) {
	p.Helper()
	if status, answer := s.call("POST", path, body); status/100 != 2 {
		p.Fatalf("%s: %d %s", path, status, answer)
	}
}

// inFirstHour returns a command line for the market's first hour.
func (p *partners) inFirstHour(args ...string) []string {
	return append(args, "--for=30m", "--not-before="+p.start.Format(time.RFC3339), "--by="+p.start.Add(time.Hour).Format(time.RFC3339))
}

// shop has alice offer what fits only on all of the farm.
func (p *partners) shop() string {
	p.Helper()
	booked := p.alice.status(p.inFirstHour("book", "--cores=8", "--budget=30")...)
	expect(p.T, "the state of the offer", booked.State, api.Pending)
	return booked.ID
}

func (p *partners) awaitBids(n int) {
	p.Helper()
	testenv.Eventually(p, fmt.Sprint("the peer has ", n, " bids"), func() bool { return output[market.Status](p.far, "market", "show", "spot").Bids == n })
}

func (p *partners) clear() { p.post(p.far, "/v1/markets/spot/clearings", "") }

func (p *partners) decided(id string, want api.State, problem string) (a api.Status) {
	p.Helper()
	testenv.Eventually(p, "the offer is decided", func() bool {
		a = p.alice.status("show", id)
		return a.State != api.Pending
	})
	if a.State != want || !strings.Contains(a.Problem, problem) {
		p.Fatalf("it is %s (%s), want %s (%s)", a.State, a.Problem, want, problem)
	}
	return a
}

// balances lists each account's balance, and after a plus its escrow.
func (s *service) balances() string {
	var all []string
	for _, a := range output[api.Page[ledger.Account]](s, "account", "list").Items {
		all = append(all, strings.TrimSuffix(fmt.Sprintf("%s %v+%v", a.Name, a.Balance, a.Escrowed), "+0.00"))
	}
	return strings.Join(all, ", ")
}

// settled waits for near's escrows to end, and checks both ledgers.
func (p *partners) settled(near, far string) {
	p.Helper()
	testenv.Eventually(p, "the escrow has ended", func() bool { return !strings.Contains(p.near.balances(), "+") })
	expect(p.T, "the balances here", p.near.balances(), near)
	expect(p.T, "the balances at the peer", p.far.balances(), far)
	p.crash(p.near, p.far)
}

// paid checks that one price has moved on each side.
func (p *partners) paid(price api.Money) {
	p.Helper()
	p.settled(fmt.Sprintf("alice %v, carol %v", 10000-price, price), fmt.Sprintf("bob %v, near %v", price, 5000-price))
}

// crash is kill -9, and an audit of what is left.
func (p *partners) crash(services ...*service) {
	p.Helper()
	for _, s := range services {
		s.kill()
		if out, status := s.run("fsck", "--config", s.configFile()); status != 0 {
			p.Errorf("fsck: %s", out)
		}
	}
}

// rewrite replaces text in the answers from the paths that have a part.
func (p *partners) rewrite(part, pattern, with string) {
	p.meddle.Store(new(func(r *http.Response) error {
		if !strings.Contains(r.Request.URL.Path, part) {
			return nil
		}
		body, err := io.ReadAll(r.Body)
		r.Header.Del("Content-Length")
		r.Body = io.NopCloser(bytes.NewReader(regexp.MustCompile(pattern).ReplaceAll(body, []byte(with))))
		return err
	}))
}

func TestLeaseAtAPeerIsItsBuyersAlone(t *testing.T) {
	p := newPartners(t, "prices: {cores: 0.01}", mayBuy, onCall, time.Hour)
	id := p.shop()
	p.awaitBids(1)
	expect(t, "the balances while it bids", p.near.balances()+"; "+p.far.balances(), "alice 97.50+2.50; near 47.50+2.50")
	p.clear()
	won := p.decided(id, api.Observed, "")
	task := won.Tasks[0]
	if there := p.far.status("show", task.Reservation); task.Site != "partner" || !task.Leased || !there.Tasks[0].Leased || *won.Cost < 200 || *won.Cost > 250 {
		t.Fatalf("it is %+v, and at the peer %+v", won, there)
	}

	p.alice.status("cancel", id)
	dave := p.near.as("dave")
	dave.expectOutput(3, "", p.inFirstHour("book", "--cores=8")...)
	p.crash(p.near)
	p.near.start()
	dave.expectOutput(3, "", p.inFirstHour("book", "--cores=8")...)
	p.alice.expectOutput(3, "", p.inFirstHour("book", "--cores=8", "--leases=none")...)
	again := p.alice.status(p.inFirstHour("book", "--cores=8")...)
	p.alice.status("extend", again.ID, "20m")
	expect(t, "the end at the peer", p.far.status("show", again.Tasks[0].Reservation).End, again.End.Add(20*time.Minute))
	p.alice.expectOutput(3, "", p.inFirstHour("book", "--cores=8")...)
	p.paid(*won.Cost)
}

// The peer prefers a lease to priced cores, and sees all our clients as one.
func TestOthersBookBesideALeaseAtAPeer(t *testing.T) {
	p := newPartners(t, "cores_per_node: 2, prices: {cores: 1}", mayBuy, onCall, time.Hour)
	dave := p.near.as("dave")
	filler := dave.status(append(p.inFirstHour("book", "--cores=8"), "--for=1h")...)
	id := p.shop()
	p.awaitBids(1)
	p.clear()
	p.decided(id, api.Observed, "")
	p.alice.status("cancel", id)
	dave.status("cancel", filler.ID)

	public := dave.status(append(p.inFirstHour("book", "--cores=8"), "--for=1h")...)
	expect(t, "whether dave is in the lease", p.far.status("show", public.Tasks[0].Reservation).Tasks[0].Leased, false)
	expect(t, "whether alice is", p.alice.status(p.inFirstHour("book", "--cores=8")...).Tasks[0].Leased, true)
}

func TestBidAtAPeerIsRaised(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, continuous, time.Hour)
	p.rewrite("/book", `"price":0.25`, `"price":0.16`) // as if for another time
	tasks := make([]string, 10)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 1800}`, i)
	}
	offer := testenv.Write(t, p.near.dir, "ten.json", `{"budget": 30, "tasks": [`+strings.Join(tasks, ",")+`]}`)
	won := p.decided(p.alice.status(p.inFirstHour("book", offer)...).ID, api.Observed, "")
	// It needs four cores besides the one at home, and bids 0.20 and then 0.30 for each.
	expect(t, "the cost", *won.Cost, 120)
	p.paid(120)
}

func TestBidAtAPeerIsNeverPartlyFilled(t *testing.T) {
	p := newPartners(t, closedFarm, "buy: {max_price: 0.30}", continuous, time.Hour)
	p.far.fund("admin", "1")
	p.post(p.far, "/v1/markets/spot/orders", `{"side": "bid", "units": 4, "to": 1, "price": "0.25"}`)
	testenv.Eventually(t, "half of the first hour is sold", func() bool { return strings.Contains(p.far.balances(), "bob 1.00") })
	offer := testenv.Write(t, p.near.dir, "seven.json", `{"budget": 30, "tasks": [{"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "d"}, {"name": "e"}, {"name": "f"}, {"name": "g"}]}`)
	id := p.alice.status(append(p.inFirstHour("book", offer), "--for=1h")...).ID
	p.awaitBids(1)
	p.clear()
	expect(t, "the escrow, which max_price bounds", p.near.balances(), "alice 98.20+1.80")
	output[market.Status](p.far, "market", "close", "spot")
	p.decided(id, api.Rejected, "the bid was not matched")
	p.settled("alice 100.00", "admin 0.00, bob 1.00, near 50.00")
}

func TestCancellingWithdrawsABidAtAPeer(t *testing.T) {
	p := newPartners(t, closedFarm, "buy: {max_price: 0.50}", `"mechanism": "combinatorial"`, time.Hour)
	id := p.shop()
	p.awaitBids(1)
	expect(t, "the escrow in a sealed market", p.near.balances(), "alice 96.00+4.00")
	p.far.kill()
	expect(t, "the state", p.alice.status("cancel", id).State, api.Terminated)
	p.crash(p.near)
	p.near.start()
	expect(t, "the escrow while the peer is silent", p.near.balances(), "alice 96.00+4.00")
	p.far.start()
	p.awaitBids(0)
	p.settled("alice 100.00", "near 50.00")
}

// loseAnswers loses the answer to the first POST to a path, and all later ones.
func (p *partners) loseAnswers(path string) {
	var cut atomic.Bool
	p.meddle.Store(new(func(r *http.Response) error {
		cut.CompareAndSwap(false, r.Request.Method == http.MethodPost && r.Request.URL.Path == path)
		if cut.Load() {
			return io.ErrUnexpectedEOF
		}
		return nil
	}))
}

func TestBuyerIsKilledBeforeItHearsOfItsBid(t *testing.T) {
	for how, name := range map[string]string{"it finds the bid": "bid ", "it repeats the key": "hidden "} {
		t.Run(how, func(t *testing.T) {
			p := newPartners(t, closedFarm, mayBuy, onCall, time.Hour)
			p.loseAnswers("/v1/agreements")
			id := p.shop()
			p.awaitBids(1)
			p.crash(p.near)
			p.clear()
			p.rewrite("/v1/agreements", `"name":"bid `, `"name":"`+name)
			p.near.start()
			p.paid(*p.decided(id, api.Observed, "").Cost)
		})
	}
}

func TestWinWaitsForAPeerThatHasGoneSilent(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, onCall, time.Hour)
	id := p.shop()
	p.awaitBids(1)
	p.rewrite("/v1/sites", `"healthy":true`, `"healthy":false`)
	testenv.Eventually(t, "the site is unhealthy", func() bool {
		out, _ := p.near.run("sites")
		return strings.Contains(out, "cannot reach")
	})
	p.clear()
	testenv.Eventually(t, "a booking has been put off", func() bool {
		return bytes.Contains(testenv.Read(t, filepath.Join(p.near.dir, "log")), []byte("a lease waits for its site"))
	})
	p.meddle.Store(nil)
	p.paid(*p.decided(id, api.Observed, "").Cost)
}

func TestPeerThatLiesIsNotPaid(t *testing.T) {
	for name, lie := range map[string][2]string{
		"more than was bid": {`"price":"[\d.]+","leaf"`, `"price":"2.51","leaf"`},
		"a negative price":  {`"price":"[\d.]+","leaf"`, `"price":"-1.00","leaf"`},
		"fewer cores":       {`"cores":8`, `"cores":7`},
		"another time":      {`"end":"2`, `"end":"3`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPartners(t, closedFarm, mayBuy, `"mechanism": "combinatorial", "clearing": {"orders": 1}`, time.Hour)
			p.rewrite("/orders/", lie[0], lie[1])
			p.decided(p.shop(), api.Rejected, "a trade that was not bid for")
			expect(t, "the balances", p.near.balances(), "alice 100.00")
			p.crash(p.near)
		})
	}
}

func TestAbsurdAskAtAPeerGetsNoBid(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, onCall, 5*time.Second)
	p.rewrite("/book", `"price":0.25`, `"price":1e300`)
	p.decided(p.shop(), api.Rejected, "no ask that covered the need")
	p.settled("alice 100.00", "near 50.00")
}

func TestBidAtASilentPeerIsWrittenOff(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, onCall, 6*time.Second)
	id := p.shop()
	p.awaitBids(1)
	p.far.kill()
	p.decided(id, api.Rejected, "did not say in time")
	expect(t, "the balances", p.near.balances(), "alice 100.00")
	p.crash(p.near)
}

func TestPeerRefusesABid(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, onCall, time.Hour)
	output[ledger.Entry](p.far.as("near"), "account", "withdraw", "near", "49")
	if a := p.decided(p.shop(), api.Rejected, "insufficient-funds"); strings.Contains(a.Problem, "1.00") {
		t.Errorf("it tells of the service's account: %s", a.Problem)
	}
	p.settled("alice 100.00", "near 1.00")
}

func TestEndOfConsentWithdrawsABidAtAPeer(t *testing.T) {
	p := newPartners(t, closedFarm, mayBuy, onCall, time.Hour)
	id := p.shop()
	p.awaitBids(1)
	testenv.Write(t, p.near.dir, "parley.yaml", strings.Replace(string(testenv.Read(t, p.near.configFile())), mayBuy, "", 1))
	p.near.expectOutput(0, "", "site", "reload")
	p.decided(id, api.Rejected, "the admin has stopped buying there")
	p.near.expectOutput(1, "the peer has not opened it", "site", "check", "partner")
	p.settled("alice 100.00", "near 50.00")
}

func TestBuyingAtAPeerNeedsConsent(t *testing.T) {
	p := newPartners(t, "prices: {cores: 1}", "", onCall, time.Hour)
	p.alice.expectOutput(3, "", p.inFirstHour("book", "--cores=8", "--budget=30")...)
	for config, want := range map[string]string{
		"{name: a, nodes: 1, buy: {max_price: 1}}":                               "with adapter: parley",
		strings.Replace(p.far.asPeer("a", "farm"), "name:", "buy: {}, name:", 1): "needs max_price",
	} {
		if out, _ := p.near.reconfigure("sites: [" + config + "]"); !strings.Contains(out, want) {
			t.Errorf("%s: got %s, want %s", config, out, want)
		}
	}
}
