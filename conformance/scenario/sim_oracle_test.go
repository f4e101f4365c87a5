package scenario

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
	"parley.example/parley/negotiation"
)

// deal is what a client has been told of an agreement.
type deal struct {
	id, name, kind, client string

	state    api.State
	revision int
	tasks    []api.TaskStatus // as they were first told in that revision
	terms    []byte           // the offer that the store then had
}

// firstAsk returns the one agreement that a seed begins with.
func (s *simulation) firstAsk() *deal {
	id := slices.Collect(maps.Keys(s.holdings.records))[0]
	s.names.set("ask", id)
	return &deal{id: id, name: "ask", kind: "order", client: "bob", state: api.Pending}
}

// hear takes in a reply.
func (s *simulation) hear(r reply) error {
	r.underWay--
	var told struct {
		api.Status `json:",inline"`
		Number     int    `json:"number"` // of a run
		Code       string `json:"code"`
		Detail     string `json:"detail"`
	}
	outcome, err := "granted", error(nil)
	switch {
	case r.lost, r.Code >= 500 && !r.intact:
		outcome, r.doubtful = "in doubt", true
	case r.kind == "transfer" && r.Code < 300:
		err = r.granted(fmt.Sprint("entry ", decoded[ledger.Entry](s.world, r.Body.Bytes()).ID))
	case json.Unmarshal(r.Body.Bytes(), &told) != nil, r.Code == http.StatusInternalServerError:
		err = fmt.Errorf("%s got %d %s", r.name, r.Code, r.Body)
	case r.Code >= 300 && r.answer != "" && r.kind != "cancellation" && r.kind != "acceptance":
		err = fmt.Errorf("%s was granted, and is refused when it is repeated: %s", r.name, r.Body)
	case r.Code >= 300:
		outcome = "refused"
	case r.kind == "trigger":
		err = r.granted(fmt.Sprint("run ", told.Number))
	default:
		err = r.granted(told.ID)
		s.learn(r.request, told.Status)
	}
	s.tally[r.kind+": "+outcome]++
	if err != nil {
		outcome = "wrong"
	}
	fmt.Fprintln(&s.history, "#", time.Now().UTC().Format(time.TimeOnly), r.name, outcome+":", r.Code, s.names.shorten(cmp.Or(told.Detail, places(told.Status))))
	return err
}

func places(status api.Status) string {
	parts := []string{string(status.State)}
	for _, t := range status.Tasks {
		parts = append(parts, fmt.Sprint(t.Name, " ", t.Site, t.Hosts, " ", clockSpan(t.Start, t.End)))
	}
	return strings.Join(parts, ", ")
}

func (r *request) granted(answer string) error {
	r.answer = cmp.Or(r.answer, answer)
	if r.answer != answer {
		return fmt.Errorf("%s had two effects under one key: %s and %s", r.name, r.answer, answer)
	}
	return nil
}

func (s *simulation) learn(r *request, status api.Status) {
	if r.makes && r.made == nil {
		r.made = &deal{id: status.ID, name: r.name, kind: r.kind, client: r.client}
		s.deals = append(s.deals, r.made)
		s.names.set(r.name, status.ID)
	}
	d := cmp.Or(r.made, r.about)
	if progress(status.State) >= progress(d.state) {
		d.state = status.State
	}
	if status.Revision > d.revision || status.Revision == d.revision && len(d.tasks) == 0 {
		d.revision = status.Revision
		d.tasks = status.Tasks
		d.terms = nil
	}
}

// progress orders the states that an agreement never goes back from.
func progress(s api.State) int {
	if s.Final() {
		return 2
	} else if s.Agreed() {
		return 1
	}
	return 0
}

// holdings is what the store holds, read without the service's help.
type holdings struct {
	records map[string]*negotiation.Record
	tasks   map[string][]*storedTask // of the live agreements
	journal []*ledger.Entry
}

type storedTask struct {
	Name           string `json:"name"`
	Site           string `json:"site"`
	adapters.Claim `json:",inline"`
	Reservation    string `json:"reservation"`
	Flexible       bool   `json:"flexible"`
	Freed          bool   `json:"freed"`
	Lost           bool   `json:"lost"`
	Phase          string `json:"phase"`
}

func readHoldings(r store.Reader) (*holdings, error) {
	h := &holdings{records: map[string]*negotiation.Record{}, tasks: map[string][]*storedTask{}}
	return h, errors.Join(
		negotiation.EachRecord(r, func(record *negotiation.Record) error {
			h.records[record.ID] = record
			if record.State.Final() {
				return nil
			}
			return store.Table[storedTask]("tasks").Each(r, store.Range{Prefix: record.ID + "."}, func(_ string, t *storedTask) error {
				h.tasks[record.ID] = append(h.tasks[record.ID], t)
				return nil
			})
		}),
		store.Table[ledger.Entry]("ledger").Each(r, store.Range{}, func(_ string, e *ledger.Entry) error {
			h.journal = append(h.journal, e)
			return nil
		}))
}

// kept returns the tasks that a site should be keeping room for.
func (h *holdings) kept(site string, now int64) (kept []*storedTask) {
	for _, tasks := range h.tasks {
		for _, t := range tasks {
			if t.Site == site && !t.Freed && !t.Lost && t.End > now {
				kept = append(kept, t)
			}
		}
	}
	return kept
}

// invariants checks all six. The audits have 1, 2, 3 and 5, by the service's own records.
func (s *simulation) invariants() (err error) {
	if commits := s.memory.Commits(); commits != s.audited {
		s.audited = commits
		s.holdings, err = readHoldings(s.memory)
		if err != nil {
			return err
		}
		err = errors.Join(s.audit(), s.withinCapacity())
	}
	errs := []error{err, s.trespassed(), s.nothingUnasked()}
	for _, site := range batchSites {
		if !s.tampered[site] {
			errs = append(errs, s.reallyHeld(site))
		}
	}
	for _, d := range s.deals {
		errs = append(errs, s.asTold(d))
	}
	for _, r := range s.requests {
		if r.kind == "transfer" {
			errs = append(errs, s.paidOnce(r))
		}
	}
	return errors.Join(errs...)
}

// withinCapacity counts cores, so as not to rely on the tables that the audit shares with the service.
func (s *simulation) withinCapacity() error {
	now := s.now().Unix()
	for site, capacity := range builtinCores {
		kept := s.holdings.kept(site, now)
		for _, t := range kept {
			at, cores := max(t.Start, now), int64(0)
			for _, other := range kept {
				if other.Start <= at && at < other.End {
					cores += other.Amounts()[api.Cores]
				}
			}
			if cores > capacity {
				return fmt.Errorf("%s has %d cores, and %d are booked at %s", site, capacity, cores, time.Unix(at, 0).UTC())
			}
		}
	}
	return nil
}

// reallyHeld checks that a site has the reservations that agreements count on.
func (s *simulation) reallyHeld(site string) error {
	book, now := s.batch[site].Book(), max(time.Now().Unix(), s.now().Unix())
	for _, t := range s.holdings.kept(site, now) {
		rest := t.Claim
		rest.Start = max(rest.Start, now)
		// While a move is under way, the site has the new place and the store the old.
		moving := func() bool {
			value, _ := s.memory.Get("reservations", t.Reservation)
			return bytes.Contains(value, []byte(`"pending"`))
		}
		if !slices.ContainsFunc(book, func(r adapters.Reservation) bool { return r.Key == t.Reservation && r.Covers(rest) }) && !moving() {
			return fmt.Errorf("the task %s counts on %s, which %s does not hold for it", t.Name, t.Reservation, site)
		}
	}
	return nil
}

// nothingUnasked checks that each agreement that no client has heard of may be
// from a request in doubt. A refusal or a repeated key has then made none.
func (s *simulation) nothingUnasked() error {
	unheard := map[string]int{}
	for _, r := range s.holdings.records {
		// The buying agent bids for alice.
		if (r.Provider != market.Family || r.Owner != "alice") && !slices.ContainsFunc(s.deals, func(d *deal) bool { return d.id == r.ID }) {
			unheard[r.Owner]++
		}
	}
	for _, r := range s.requests {
		if r.makes && r.made == nil && r.mayHaveActed() {
			unheard[r.client]--
		}
	}
	for client, n := range unheard {
		if n > 0 && len(s.deals) > 0 {
			return fmt.Errorf("%s has %d more agreements than its requests can have made", client, n)
		}
	}
	return nil
}

// asTold checks that the store has an agreement as its client knows it, or further on.
func (s *simulation) asTold(d *deal) error {
	record, least, most := s.holdings.records[d.id], 0, 0
	for _, r := range s.requests {
		if r.kind == "renegotiation" && r.about == d && r.mayHaveActed() {
			most++
			if r.answer != "" {
				least++
			}
		}
	}
	switch {
	case record == nil:
		return fmt.Errorf("%s was acknowledged, and is not in the store", d.id)
	case progress(record.State) < progress(d.state), d.state.Final() && record.State != d.state, d.state.Agreed() && record.State == api.Rejected:
		return fmt.Errorf("%s was said to be %s, and is %s", d.id, d.state, record.State)
	case record.Revision < max(least, d.revision) || record.Revision > most:
		return fmt.Errorf("%s has %d revisions, and its client asked for %d to %d", d.id, record.Revision, least, most)
	case record.Revision > d.revision:
		return nil // with consent, to terms that the client has not heard
	}
	return s.promiseStands(d)
}

func (s *simulation) promiseStands(d *deal) error {
	terms, err := s.memory.Get("offers", d.id)
	if d.terms == nil {
		d.terms = terms
	}
	if err != nil || !bytes.Equal(terms, d.terms) {
		return errors.Join(fmt.Errorf("the terms of %s changed without consent", d.id), err)
	}
	if d.kind == "bag" || d.kind == "standby" { // they promise results, not blocks
		return nil
	}
	for _, t := range s.holdings.tasks[d.id] {
		i := slices.IndexFunc(d.tasks, func(told api.TaskStatus) bool { return told.Name == t.Name })
		if i < 0 || t.Flexible || t.Freed || t.Start == d.tasks[i].Start.Unix() && t.End == d.tasks[i].End.Unix() {
			continue
		}
		if found, err := s.memory.Scan("violations", store.Range{Prefix: d.id + "."}); len(found) == 0 {
			return errors.Join(fmt.Errorf("the task %s of %s moved from %s to %s, with no consent and no violation",
				t.Name, d.id, clockSpan(d.tasks[i].Start, d.tasks[i].End), clockSpan(time.Unix(t.Start, 0), time.Unix(t.End, 0))), err)
		}
	}
	return nil
}

func (s *simulation) paidOnce(r *request) error {
	var entries []string
	for _, e := range s.holdings.journal {
		if e.Memo == r.name {
			entries = append(entries, fmt.Sprint("entry ", e.ID))
		}
	}
	if found := strings.Join(entries, ", "); len(entries) > 1 || r.answer != "" && found != r.answer || found != "" && !r.mayHaveActed() {
		return fmt.Errorf("the transfer %s was answered with %q, and the journal has %q", r.name, r.answer, found)
	}
	return nil
}

// sitesAgree checks that the batch sites hold what the agreements need, and nothing that has no owner.
func (s *simulation) sitesAgree() error {
	var errs []error
	for _, site := range batchSites {
		errs = append(errs, s.reallyHeld(site))
		for _, r := range s.batch[site].Book() {
			owned := false
			for _, tasks := range s.holdings.tasks {
				owned = owned || slices.ContainsFunc(tasks, func(t *storedTask) bool { return t.Reservation == r.Key && !t.Freed })
			}
			// A clock that is ahead takes a reservation for over a little before its site does.
			if !owned && r.Key != "" && r.End > s.now().Unix() {
				errs = append(errs, fmt.Errorf("%s keeps %s for %s, which has no owner", site, r.Key, clockSpan(time.Unix(r.Start, 0), time.Unix(r.End, 0))))
			}
		}
	}
	return errors.Join(errs...)
}

// nothingLeft checks the sites, and the service's memory, once all that can be cancelled has been.
func (s *simulation) nothingLeft() error {
	errs := []error{s.sitesAgree()}
	for _, r := range s.requests {
		if r.underWay > 0 {
			errs = append(errs, fmt.Errorf("%s has had no reply", r.name))
		}
	}
	for id, r := range s.holdings.records {
		// A deal that a market has made is binding.
		if !r.State.Final() && (r.Provider != market.Family || !r.State.Agreed()) {
			errs = append(errs, fmt.Errorf("%s is still %s", id, r.State))
		}
	}
	balances := map[ledger.Purse]api.Money{}
	for _, e := range s.holdings.journal {
		for _, m := range e.Moves {
			balances[m.From], balances[m.To] = balances[m.From]-m.Amount, balances[m.To]+m.Amount
		}
	}
	for _, a := range decoded[api.Page[ledger.Account]](s.world, s.send("admin", "GET", "/v1/accounts", "").Body.Bytes()).Items {
		if want := balances[ledger.Purse(a.Name)]; a.Balance != want || a.Escrowed != 0 {
			errs = append(errs, fmt.Errorf("%s has %v and %v in escrow, and by the journal %v", a.Name, a.Balance, a.Escrowed, want))
		}
	}
	for _, site := range s.sites {
		from := s.now().Add(2 * maxSkew).UTC().Format(time.RFC3339)
		slots := s.send("bob", "GET", "/v1/sites/"+site.Name+"/slots?from="+from, "").Body
		if site.Name != "farm" && len(decoded[api.Page[api.Slot]](s.world, slots.Bytes()).Items) != 1 {
			errs = append(errs, fmt.Errorf("the service still counts part of %s as taken: %s", site.Name, slots))
		}
		errs = append(errs, site.Executor.(*executor).idle())
	}
	return errors.Join(errs...)
}

func (e *executor) idle() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.runs {
		if time.Now().Before(p.end) {
			return fmt.Errorf("the task %s of %s still runs", p.task, p.agreement)
		}
	}
	return nil
}
