package scenario

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The sites are small, so that requests contend. Home and east are free of
// charge; bob is paid for west, and sells the farm.
var (
	batchSites   = []string{"east", "west"}
	openSites    = []string{"east", "east", "west", "home"}
	builtinCores = map[string]int64{"home": 4, "farm": 8}
)

func (s *simulation) furnish() {
	for _, line := range []string{
		"store " + oneOf(s, "embedded", "shared"),
		fmt.Sprintf("site home builtin nodes=%d price=%d", builtinCores["home"], s.IntN(2)*6),
		fmt.Sprintf("site farm builtin nodes=%d private=bob", builtinCores["farm"]),
		"site east batch nodes=4" + oneOf(s, "", "", " max_reservations=3"),
		"site west batch nodes=3 price=6",
		"start",
		"alice POST /v1/accounts",
		"bob POST /v1/accounts",
		fmt.Sprintf(`admin POST /v1/accounts/alice/deposits {"amount": %d}`, oneOf(s, 5, 100)),
		`admin POST /v1/accounts/bob/deposits {"amount": 20}`,
		`admin POST /v1/markets {"name": "m", "mechanism": "k-double", "slots": 2, "start": "@10:00", "clearing": ` + oneOf(s, `{"orders": 1}`, `{"seconds": 90}`) + "}",
		`bob POST /v1/markets/m/orders {"side": "ask", "site": "farm", "units": 5, "to": 2, "price": "0.10"}`,
		`alice PUT /v1/applications/fit {"configurations": [{"site": "home", "seconds": 9, "command": ["9s"]}, {"site": "east", "seconds": 9, "command": ["9s"]}]}`,
	} {
		fmt.Fprintln(&s.history, ">", line)
		if out := s.run(line); out != "" && out[0] != '2' {
			s.t.Fatal(out)
		}
	}
	s.check()
	s.deals = []*deal{s.firstAsk()}
}

// shortProgram begins the names of programs that wait for nothing, and need one core at home for an hour.
const shortProgram = "short"

var workload = []move{
	{"block", 3, func(s *simulation) {
		s.offer("block", fmt.Sprintf("/v1/agreements?site=%s&nodes=%d&for=%ds&%s%s", oneOf(s, openSites...), 1+s.IntN(3), s.length(), s.window(), oneOf(s, "", "", "&flexible=true", "&pending=true")), "")
	}},
	{"co-allocation", 3, func(s *simulation) {
		s.offer("co-allocation", "/v1/agreements?"+s.window(), `{"tasks": [`+s.task("a", "east", "")+", "+s.task("b", "west", "")+", "+s.task("c", "home", "")+`], "together": [["a", "b", "c"]]}`)
	}},
	{"graph", 2, func(s *simulation) { s.offer("graph", "/v1/agreements?"+s.window(), s.graph(false)) }},
	{"program", 2, func(s *simulation) { s.offer("program", "/v1/agreements?for=90s", s.graph(true)) }},
	{"overrun", 2, func(s *simulation) {
		first := fmt.Sprintf(`{"name": "a", "sites": [%q], "runtime": "60s", "command": [%q]}`, oneOf(s, openSites...), oneOf(s, "70s", "100s", "200s"))
		s.offer("overrun", "/v1/agreements?"+s.window(), `{"tasks": [`+first+`, {"name": "b", "runtime": "30s", "command": ["20s"], "after": ["a"]}]}`)
	}},
	{"penalty", 2, func(s *simulation) {
		// West earns the most, whichever site fails. A near deadline leaves no room for a repair.
		body := fmt.Sprintf("offer(job(a west 1c 300s) job(b east 1c 300s) penalty(%s 2 EUR))", s.in(oneOf(s, 450, 450, 9000)))
		s.ask(request{kind: "penalty", makes: true, client: "alice", method: "POST", target: "/v1/agreements?not_before=" + s.in(120), body: body})
		if s.chance(50) { // left to chance, a site would seldom fail just this agreement
			s.inflict(maintenance)
		}
	}},
	{"short programs", 1, func(s *simulation) {
		tasks := make([]string, oneOf(s, 3, 20))
		for i := range tasks {
			tasks[i] = fmt.Sprintf(`{"name": "%s%d", "command": ["5s"]}`, shortProgram, i)
		}
		s.offer("short programs", "/v1/agreements?site=home&for=1h", `{"tasks": [`+strings.Join(tasks, ", ")+"]}")
	}},
	{"hold", 2, func(s *simulation) {
		s.offer("hold", fmt.Sprintf("/v1/holds?for=%ds&group=%s&site=%s&length=%ds&%s", oneOf(s, 20, 200), oneOf(s, "", "g"), oneOf(s, openSites...), s.length(), s.window()), "")
	}},
	{"bag", 1, func(s *simulation) {
		s.offer("bag", fmt.Sprintf("/v1/agreements?range=i=1..%d", 2+s.IntN(6)), `{"tasks": [{"runtime": "30s", "command": ["25s"]}]}`)
	}},
	{"standby", 2, func(s *simulation) {
		s.offer("standby", "/v1/agreements", fmt.Sprintf("standby(fit 0 none PT60S %s %s)", s.in(5), s.in(oneOf(s, 200, 900))))
	}},
	{"purchase", 1, func(s *simulation) { // only the farm is wide enough, and only a lease gives alice that
		s.ask(request{kind: "purchase", makes: true, client: "alice", method: "POST", target: "/v1/agreements?cores=5&for=20m&budget=4&not_before=@10:00&by=@12:00"})
	}},
	{"order", 2, func(s *simulation) {
		side := oneOf(s, [2]string{"alice", `"bid", "price": "0.30"`}, [2]string{"alice", `"bid", "price": "0.05"`}, [2]string{"bob", `"ask", "site": "farm", "price": "0.20"`})
		s.ask(request{kind: "order", makes: true, client: side[0], method: "POST", target: "/v1/markets/m/orders", body: fmt.Sprintf(`{"side": %s, "units": %d, "to": 2}`, side[1], 1+s.IntN(3))})
	}},
	{"leased block", 1, func(s *simulation) {
		s.ask(request{kind: "leased block", makes: true, client: "alice", method: "POST", target: "/v1/agreements?site=farm&for=30m&not_before=@10:00"})
	}},
	{"transfer", 2, func(s *simulation) {
		pair := oneOf(s, [2]string{"alice", "bob"}, [2]string{"bob", "alice"})
		s.ask(request{
			kind: "transfer", client: pair[0], method: "POST", target: "/v1/accounts/" + pair[0] + "/transfers",
			body: fmt.Sprintf(`{"to": %q, "amount": %d, "memo": "r%d"}`, pair[1], oneOf(s, 1, 4, 19), len(s.requests)+1),
		})
	}},
	{"renegotiation", 5, func(s *simulation) {
		change := oneOf(s, "extend=2m", "extend=30m", "for=1m", "nodes=1", "nodes=2", "site=east", s.window())
		s.followUp("renegotiation", "/v1/agreements/$%s/renegotiation?"+change, "block", "co-allocation", "graph", "program", "penalty", "hold", "leased block", "purchase")
	}},
	{"acceptance", 3, func(s *simulation) { s.followUp("acceptance", "/v1/holds/$%s/accept", "hold") }},
	{"trigger", 3, func(s *simulation) { s.followUp("trigger", "/v1/agreements/$%s/runs", "standby") }},
	{"cancellation", 3, func(s *simulation) { s.ask(*s.cancellation(oneOf(s, s.deals...))) }},
	{"repetition", 3, func(s *simulation) {
		if len(s.requests) > 0 {
			s.tally["repetition: granted"]++
			s.attempt(oneOf(s, s.requests[max(0, len(s.requests)-5):]...), false)
			s.check()
		}
	}},
}

func (s *simulation) offer(kind, target, body string) {
	s.ask(request{kind: kind, makes: true, client: oneOf(s, "alice", "bob"), method: "POST", target: target, body: body})
}

// followUp acts on a live agreement of one of some kinds, if a client knows of one.
func (s *simulation) followUp(kind, target string, kinds ...string) {
	picky := s.chance(90)
	fit := slices.DeleteFunc(slices.Clone(s.deals), func(d *deal) bool {
		// Most go to an agreement that can take them.
		state := s.holdings.records[d.id].State
		return !slices.Contains(kinds, d.kind) || picky && (state.Final() || state.Agreed() == (kind == "acceptance"))
	})
	if len(fit) > 0 {
		d := oneOf(s, fit...)
		s.ask(request{kind: kind, about: d, client: d.client, method: "POST", target: fmt.Sprintf(target, d.name)})
	}
}

func (s *simulation) cancellation(d *deal) *request {
	return &request{kind: "cancellation", name: "end_" + d.name, about: d, client: d.client, method: "DELETE", target: "/v1/agreements/$" + d.name}
}

func (s *simulation) in(seconds int) string {
	return "@" + s.now().Add(time.Duration(seconds)*time.Second).UTC().Format(time.TimeOnly)
}

// Some bookings begin and end during a seed, and some outlast it.
func (s *simulation) window() string { return "not_before=" + s.in(oneOf(s, 0, 20, 120, 3600)) }

func (s *simulation) length() int { return oneOf(s, 60, 300, 3600) }

func (s *simulation) task(name, site, rest string) string {
	return fmt.Sprintf(`{"name": %q, "sites": [%q], "seconds": %d%s}`, name, site, s.length(), rest)
}

func (s *simulation) graph(programs bool) string {
	tasks := make([]string, 2+s.IntN(4))
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"name": "t%d"`, i) + oneOf(s, "", `, "sites": ["east"]`)
		if programs {
			tasks[i] += `, "retries": 1, "command": ` + oneOf(s, `["20s"]`, `["70s"]`, `["10s", "1"]`, `["5m"]`)
		} else {
			tasks[i] += fmt.Sprint(`, "seconds": `, s.length())
		}
		if i > 0 && s.chance(70) {
			tasks[i] += fmt.Sprintf(`, "after": ["t%d"]`, s.IntN(i))
		}
	}
	return `{"tasks": [` + strings.Join(tasks, "}, ") + "}]}"
}
