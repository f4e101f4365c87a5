package bag

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/negotiation"
)

const (
	// maxMishaps is how many attempts at a task sites' faults may waste.
	maxMishaps = 5
	// After shunAfter of those, the bag leaves the site for shunFor seconds, if it has another.
	shunAfter, shunFor = 3, 10 * 60
	// maxResults is how many results of a task are compared before it is given up.
	maxResults = 3
	// patience is how many seconds a bag waits for a lane, once its deadline has passed or if it has none.
	patience = 60 * 60
)

// TaskFailed is the event of a task that is given up. Successes are too many to announce.
const TaskFailed api.EventType = "bag.task-failed"

// board is a live bag in memory. Only the summary and the histories are stored:
// who runs what next is worked out again after a restart.
type board struct {
	*Bag
	*summary
	open    map[int]*history // the tasks that have been started, and are not final
	running map[int]*history // those of them with an active attempt
	ended   []bool           // by task
	lanes   []*lane
	spill   []int // waiting tasks that are in no lane's queue

	shunned map[string]int64 // until when a site that keeps losing tasks gets no blocks
	placing map[int]*placing // by task

	stale    bool  // the queues no longer fit the lanes
	arranged int64 // when they were last made
}

// step is a board during one step of its agreement.
type step struct {
	*board
	*metasched.Tenancy
	host *metasched.Provider
	id   string
	// losers are the blocks that have lost a task once too often in this step, with that task.
	losers map[string]int
}

// begin takes the board out of memory, so that a step that fails leaves none behind.
func (p *Provider) begin(t *metasched.Tenancy) (*step, error) {
	s := &step{Tenancy: t, host: p.host, id: t.Record().ID, losers: map[string]int{}}
	p.mu.Lock()
	s.board = p.boards[s.id]
	delete(p.boards, s.id)
	p.mu.Unlock()
	if s.board != nil {
		return s, nil
	}
	b, err := p.stored(s.id)
	if err != nil {
		return nil, err
	}
	whole := b.whole()
	t.KeepToSites(whole)
	b.keepTo(whole)
	s.board = &board{
		Bag:     b,
		open:    map[int]*history{},
		running: map[int]*history{},
		ended:   make([]bool, b.size),
		shunned: map[string]int64{},
		placing: map[int]*placing{},
		stale:   true,
	}
	s.summary, err = summaries.Get(p.store, s.id)
	if err != nil {
		return nil, err
	}
	err = histories.Each(p.store, store.Range{Prefix: s.id + "."}, func(_ string, h *history) error {
		s.track(h)
		return nil
	})
	for _, task := range b.byMerit()[:s.Admitted] {
		if !s.ended[task] {
			s.spill = append(s.spill, slices.Repeat([]int{task}, s.wanted(s.open[task]))...)
		}
	}
	return s, err
}

// wanted returns how many more runs of a task to start, given its history, if it has one.
func (b *board) wanted(h *history) int {
	if h == nil {
		return b.copies()
	}
	return max(0, max(b.copies()-len(h.Results), 1)-len(h.Active))
}

func (b *board) track(h *history) {
	b.open[h.Task] = h
	b.running[h.Task] = h
	if len(h.Active) == 0 {
		delete(b.running, h.Task)
	}
	b.ended[h.Task] = h.Phase.Final()
	if b.ended[h.Task] {
		delete(b.open, h.Task)
	}
}

// update stores what change does to a history, and keeps the counts.
func (s *step) update(h *history, change func()) {
	tally := &s.Groups[s.group(h.Task)]
	tally.Running -= min(1, len(h.Active))
	change()
	if h.Phase.Final() {
		for _, st := range h.Active {
			s.Stop(st.Attempt)
			s.vacate(st)
		}
		h.Active = nil
	}
	tally.Running += min(1, len(h.Active))
	switch h.Phase {
	case api.Succeeded:
		tally.Succeeded++
	case api.Failed:
		tally.Failed++
		s.Emit(TaskFailed, "%s: %s", s.name(h.Task), h.Reason)
	}
	s.track(h)
	histories.Put(&s.Change().Writes, historyKey(s.id, h.Task), h)
}

// Step implements metasched.Tenant.
func (p *Provider) Step(ctx context.Context, t *metasched.Tenancy) (next int64, err error) {
	s, err := p.begin(t)
	if err != nil {
		return 0, err
	}
	err = s.collect(ctx)
	if err != nil {
		return 0, err
	}
	if s.total().Open() > 0 {
		next, err = s.dispatch(ctx)
		if err != nil {
			return 0, err
		}
	}
	s.judge()
	if s.total().Open() == 0 || s.hopeless() {
		s.close()
		return metasched.Done, nil
	}
	summaries.Put(&s.Change().Writes, s.id, s.summary)
	s.Change().Merge(&negotiation.Change{After: func(context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.boards[s.id] = s.board
	}})
	if s.Now() < s.Deadline {
		next = min(next, s.Deadline)
	}
	return next, nil
}

// Vacate implements metasched.Tenant.
func (p *Provider) Vacate(t *metasched.Tenancy) error {
	if t.Done() {
		return nil
	}
	s, err := p.begin(t)
	if err != nil {
		return err
	}
	s.close()
	return nil
}

// close stops what runs, and skips what waits.
func (s *step) close() {
	for _, task := range slices.Sorted(maps.Keys(s.running)) {
		h := s.running[task]
		s.update(h, func() { h.Phase = api.Cancelled })
	}
	for i := range s.Groups {
		s.Groups[i].Skipped += s.Groups[i].Open()
	}
	s.Obstacle = ""
	summaries.Put(&s.Change().Writes, s.id, s.summary)
}

// hopeless reports whether the tasks that are left are to be given up.
func (s *step) hopeless() bool {
	if s.BestEffort || s.Aim == most {
		return s.Now() >= s.Deadline || s.Stuck > 0 && !s.BestEffort
	}
	return s.Stuck > 0 && s.Now() >= s.Stuck+patience
}

// judge gives the verdicts on the guarantees, as soon as they are known.
func (s *step) judge() {
	state := api.Fulfilled
	party := api.ConsumerParty
	evidence := ""
	switch total := s.total(); {
	case total.Failed > 0:
		state = api.Violated
		evidence = fmt.Sprintf("%d of its tasks failed", total.Failed)
		if s.FailedBySites == total.Failed {
			party = api.ProviderParty
		}
		s.Problem = evidence
	case total.Open() > 0 && (s.Now() >= s.Deadline && s.Aim != most && !s.BestEffort || s.Stuck > 0 && s.hopeless()):
		state = api.Violated
		evidence = fmt.Sprintf("%d of its tasks were not done in time", total.Open())
		if s.pace() > 1 {
			evidence += fmt.Sprintf(": they take %.1f times as long as they should", s.pace()*margin)
		} else if !s.overrunning() {
			party = api.ProviderParty
		}
		s.Problem = evidence
	case total.Open() > 0:
		return
	}
	for i, promise := range s.promises {
		g := &s.Guarantees[i]
		if g.State == api.NotDetermined && (state == api.Fulfilled || promise.ByEnd) {
			g.State = state
			s.Judge(g.Name, state, party, evidence)
		}
	}
}

func (s *step) overrunning() bool {
	for _, h := range s.running {
		if slices.ContainsFunc(h.Active, func(st *stint) bool { return float64(s.Now()-st.Ordered-1) > st.Allowed }) {
			return true
		}
	}
	return false
}

// collect takes in the attempts that have ended.
func (s *step) collect(ctx context.Context) error {
	for _, task := range slices.Sorted(maps.Keys(s.running)) {
		h := s.running[task]
		for i := 0; i < len(h.Active); {
			st := h.Active[i]
			outcome := s.Follow(st.Attempt)
			if !outcome.Over() {
				i++
				continue
			}
			var printed []byte
			if outcome.Party == "" && s.Compare {
				var err error
				printed, err = s.host.Output(ctx, s.id, st.Attempt)
				if err != nil {
					outcome.Party = api.ProviderParty
					outcome.Cause = fmt.Sprint("its output cannot be read: ", err)
				}
			}
			before := s.wanted(h)
			s.vacate(st)
			s.update(h, func() {
				h.Active = slices.Delete(h.Active, i, i+1)
				s.weigh(h, st, outcome, printed)
			})
			if !h.Phase.Final() && s.wanted(h) > before {
				s.spill = slices.Insert(s.spill, 0, task)
			}
		}
	}
	return ctx.Err()
}

// weigh decides what an attempt's end means for its task.
func (s *step) weigh(h *history, st *stint, outcome dispatch.Outcome, printed []byte) {
	took := float64(s.Now() - st.Ordered)
	if outcome.Ended != 0 {
		took = float64(outcome.Ended-outcome.Began)/1000 + handover
	}
	h.Last = st.Attempt
	h.ExitCode = nil
	h.Reason = outcome.Cause
	if outcome.Stage == adapters.Exited && outcome.Code >= 0 {
		h.ExitCode = &outcome.Code
	}
	switch killed := outcome.Stage == adapters.Killed; {
	case outcome.Party == "":
		s.Spent += took
		s.Allowed += st.Allowed
		s.vote(h, result{st.Key, st.Node, fmt.Sprintf("%x", sha256.Sum256(printed))})
	case killed && st.Deadline == st.Limit && s.Now() >= st.Limit: // and not at its block's end
		h.Failures++
		h.Reason = "it was killed at its limit of " + api.FormatLength(st.Limit-st.Ordered)
	case killed && s.BestEffort:
		h.Reason = "it was preempted"
	case outcome.Party == api.ConsumerParty:
		h.Failures++
	default:
		h.Mishaps++
		if killed && took > st.Allowed { // its block ended under it, so it needs a longer one
			s.Spent += 2 * took
			s.Allowed += st.Allowed
		} else if !killed && h.Mishaps >= shunAfter {
			s.losers[st.Place] = h.Task
		}
	}
	if outcome.Final || h.Failures > s.Retries || h.Mishaps >= maxMishaps {
		h.Phase = api.Failed
		if outcome.Party == api.ProviderParty && h.Failures <= s.Retries {
			s.FailedBySites++
		}
	}
}

// vote accepts a result that needs no second, or that agrees with an earlier one.
func (s *step) vote(h *history, r result) {
	if !s.Compare || slices.ContainsFunc(h.Results, func(other result) bool { return other.Digest == r.Digest }) {
		h.Phase = api.Succeeded
		h.Reason = ""
		if len(h.Results) > 1 {
			h.Reason = "one of its three runs printed something else"
		}
		return
	}
	h.Results = append(h.Results, r)
	if len(h.Results) == maxResults {
		h.Phase = api.Failed
		h.Reason = fmt.Sprintf("no two of its %d runs printed the same", maxResults)
	}
}
