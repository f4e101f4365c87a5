package scenario

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/adapters"
)

var (
	seeds   = flag.String("seeds", "1-40", "the seeds to simulate, as N or FIRST-LAST")
	history = flag.Bool("history", false, "print each seed's history and the service's log, even if it passes")
	twice   = flag.Bool("twice", false, "run each seed twice, and count those whose histories differ")
)

// simSteps is how many requests, faults and pauses a seed has before its faults stop.
const simSteps = 50

// TestSimulation runs the whole service under a random workload and random faults.
func TestSimulation(t *testing.T) {
	var first, last uint64
	if n, _ := fmt.Sscanf(*seeds, "%d-%d", &first, &last); n == 1 {
		last = first
	} else if n == 0 || last < first {
		t.Fatalf("-seeds %q: give N or FIRST-LAST", *seeds)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is tiny, so the collector would run all the time
	tally := map[string]int{}
	for seed := first; seed <= last; seed++ {
		if once := simulate(t, seed, tally); *twice && simulate(t, seed, map[string]int{}) != once {
			tally["seeds whose second history differs"]++
		}
	}
	for _, what := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%7d %s", tally[what], what)
	}
	// A workload that the service has come to refuse would keep every invariant.
	for _, kind := range workload {
		if last-first >= 39 && tally[kind.name+": granted"] == 0 {
			t.Errorf("no %s was granted", kind.name)
		}
	}
}

// simulation is one seed's world, and what its clients know.
type simulation struct {
	*world
	*rand.Rand
	history strings.Builder
	tally   map[string]int

	callFaults []move   // those of the seed's that are aimed at a request
	frail      []string // the batch sites that may be made to fail

	requests []*request
	deals    []*deal
	replies  chan reply
	// tampered has the sites that may have lost or changed a reservation unasked.
	tampered map[string]bool
	// struck has the batch sites at which any fault was inflicted.
	struck   map[string]bool
	audited  int // the store's commits at the last audit
	holdings *holdings
}

// simulate returns the seed's history.
func simulate(t *testing.T, seed uint64, tally map[string]int) string {
	s := &simulation{tally: tally, tampered: map[string]bool{}, struck: map[string]bool{}}
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { // after the world's own, when all is still
				if *history {
					t.Logf("the service's log:\n%s", &s.log)
				}
				if t.Failed() || *history {
					t.Logf("history:\n%s\nrerun: go test ./conformance/scenario -run Simulation -v -seeds %d -history -count 20 -failfast", &s.history, seed)
				}
			})
			s.world, s.replies = newWorld(t), make(chan reply, 10*simSteps)
			s.live(seed)
		})
	})
	return s.history.String()
}

func (s *simulation) live(seed uint64) {
	s.Rand = rand.New(rand.NewPCG(seed, 0))
	s.furnish()
	// A seed leaves out some kinds of request and of fault, so that the rest meet more often.
	requests, faults := s.some(workload), s.some(faults)
	s.callFaults = slices.DeleteFunc(slices.Clone(faults), func(m move) bool { return !slices.Contains(midCall, m.name) })
	// Only while a site is spared can its owner be shown to have paid unjustly.
	s.frail = oneOf(s, batchSites, batchSites, []string{"east"}, []string{"west"})
	for step := range uint64(simSteps) {
		// Each step has its own numbers, so one that goes another way does not shift the rest.
		s.Rand = rand.New(rand.NewPCG(seed, step+1))
		switch n := s.IntN(100); {
		case !s.life.intact() && n < 70:
			s.revive()
		case n < 55 && s.life != nil:
			oneOf(s, requests...).do(s)
		case n < 72 && s.life != nil:
			s.inflict(oneOf(s, faults...))
		default:
			s.command("wait %ds", oneOf(s, 1, 2, 5, 11, 31, 60, 120))
		}
	}
	s.calm()
	s.windUp()
}

// move is a kind of step.
type move struct {
	name   string
	weight int
	do     func(*simulation)
}

// some returns the first move and most of the others, each as often as its weight.
func (s *simulation) some(all []move) (chosen []move) {
	for i, m := range all {
		if s.chance(70) || i == 0 {
			chosen = append(chosen, slices.Repeat([]move{m}, m.weight)...)
		}
	}
	return chosen
}

func oneOf[T any](s *simulation, all ...T) T { return all[s.IntN(len(all))] }

func (s *simulation) chance(percent int) bool { return s.IntN(100) < percent }

// command takes a step as a scenario would.
func (s *simulation) command(format string, args ...any) {
	command := fmt.Sprintf(format, args...)
	fmt.Fprintln(&s.history, ">", command)
	if words := strings.Fields(command); words[0] == "at" && !slices.Contains([]string{"mend", "up"}, words[2]) && command != "at "+words[1]+" fail" {
		s.struck[words[1]] = true
	}
	if out := s.run(command); out != "" && out[0] != '2' {
		s.t.Fatal(out)
	}
	s.check()
}

// request is something that a client wants done once, however often it asks.
type request struct {
	kind, name, client, method, target, body string
	// about is the agreement that it acts on. If it makes one, that is made.
	about, made *deal
	makes       bool

	underWay int
	doubtful bool   // an attempt has ended with no answer that can be trusted
	answer   string // what identifies its effect, once it is granted
}

// mayHaveActed reports whether the client must reckon with the request's effect.
func (r *request) mayHaveActed() bool { return r.answer != "" || r.doubtful || r.underWay > 0 }

type reply struct {
	*request
	*httptest.ResponseRecorder
	lost   bool
	intact bool // the service was, when it replied
	at     time.Time
}

// ask sends a new request, under a key of its own.
func (s *simulation) ask(r request) {
	r.name = fmt.Sprint("r", len(s.requests)+1)
	s.requests = append(s.requests, &r)
	if s.chance(20) {
		s.inflict(oneOf(s, s.callFaults...))
	}
	s.attempt(&r, s.chance(12))
	if s.chance(8) {
		s.attempt(&r, false)
	}
	if s.chance(85) { // or else the next step races with it
		s.check()
	}
}

// attempt sends a request, and does not wait for the reply.
func (s *simulation) attempt(r *request, lose bool) {
	if s.life == nil {
		return
	}
	fmt.Fprintf(&s.history, "> %s = %s %s %s Idempotency-Key:%[1]s %[5]s\n", r.name, r.client, r.method, r.target, r.body)
	l, target, body := s.life, s.expand(r.target), expandXML(s.expand(r.body))
	r.underWay++
	s.pending.Go(func() {
		response := s.sendTo(l, r.client, r.method, target, body, "Idempotency-Key:"+r.name)
		s.replies <- reply{r, response, lose || l.dead.Load(), l.intact(), time.Now()}
	})
}

// check lets all come to rest, takes in the replies, and checks the invariants.
func (s *simulation) check() {
	synctest.Wait()
	var arrived []reply
	for len(s.replies) > 0 {
		arrived = append(arrived, <-s.replies)
	}
	// Two attempts that end in one instant may reach the channel in either order. A refusal can only have come first.
	slices.SortStableFunc(arrived, func(a, b reply) int {
		return cmp.Or(strings.Compare(a.name, b.name), a.at.Compare(b.at), b.Code-a.Code)
	})
	for _, r := range arrived {
		s.insist(s.hear(r))
	}
	s.insist(s.invariants())
}

func (s *simulation) insist(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("at %s: %v", time.Now().UTC().Format(time.TimeOnly), s.names.shorten(err.Error()))
	}
}

// calm stops the faults, and has the clients find out what became of their requests.
func (s *simulation) calm() {
	fmt.Fprintln(&s.history, "# The faults stop.")
	if s.life != nil {
		s.life.fuse.Store(0)
	}
	s.command("store sound")
	for _, site := range batchSites {
		s.command("at %s fail", site)
		s.command("at %s mend", site)
		s.command("runs %s work", site)
		s.batch[site].Administer(func(state *adapters.Survey) {
			for i := range state.Nodes {
				state.Nodes[i].Down = false
			}
		})
	}
	s.command("runs home work")
	if !s.life.intact() {
		s.command("start")
	}
	s.command("wait 2m")
	for _, r := range s.requests {
		if r.doubtful && r.answer == "" {
			s.attempt(r, false)
			s.check()
		}
	}
	// The clock stays where it is, and the service needs as long as it was set back.
	s.command("wait %v", 2*time.Minute+2*maxSkew)
	s.insist(s.sitesAgree())
	s.insist(s.nothingWaits())
	s.insist(s.penaltiesAreJust())
}

// windUp ends every agreement, after which nothing may be left.
func (s *simulation) windUp() {
	s.command("admin DELETE /v1/markets/m")
	for _, d := range s.deals {
		if !s.holdings.records[d.id].State.Final() {
			s.attempt(s.cancellation(d), false)
		}
	}
	s.command("wait 1m")
	s.insist(s.nothingLeft())
}
