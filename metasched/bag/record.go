package bag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/negotiation"
)

// The provider's tables.
const (
	summaries store.Table[summary] = "bags"      // by agreement
	histories store.Table[history] = "bag-tasks" // by historyKey, once a task has been started
)

func historyKey(id string, task int) string { return fmt.Sprintf("%s.%07d", id, task) }

// summary is how a bag stands.
type summary struct {
	// FailedBySites counts the tasks that were given up through the faults of sites alone.
	FailedBySites int `json:"failed_by_sites,omitzero"`
	// Admitted is how many tasks, in order of merit, it is to run.
	Admitted   int                   `json:"admitted"`
	Groups     []api.GroupTally      `json:"groups"`
	Guarantees []api.GuaranteeStatus `json:"guarantees,omitempty"`
	Problem    string                `json:"problem,omitempty"`
	// Spent is the seconds that its runs have taken, and Allowed what was planned for those.
	Spent   float64 `json:"spent,omitzero"`
	Allowed float64 `json:"allowed,omitzero"`
	// Stuck is since when it has had tasks and no lane, and Obstacle says why.
	Stuck    int64  `json:"stuck,omitzero"`
	Obstacle string `json:"obstacle,omitempty"`
}

func (b *Bag) newSummary(admitted int) *summary {
	s := &summary{Admitted: admitted}
	for _, name := range b.groups {
		s.Groups = append(s.Groups, api.GroupTally{Name: name})
	}
	for i, task := range b.byMerit() {
		g := &s.Groups[b.group(task)]
		g.Tasks++
		if i >= admitted {
			g.Skipped++
		}
	}
	for _, promise := range b.promises {
		s.Guarantees = append(s.Guarantees, api.GuaranteeStatus{Name: promise.Name, State: api.NotDetermined})
	}
	return s
}

func (s *summary) total() (sum api.Tally) {
	for _, g := range s.Groups {
		sum.Tasks += g.Tasks
		sum.Running += g.Running
		sum.Succeeded += g.Succeeded
		sum.Failed += g.Failed
		sum.Skipped += g.Skipped
	}
	return sum
}

// pace returns how much longer than planned its tasks take. It is never below one.
func (s *summary) pace() float64 {
	if s.Allowed == 0 {
		return 1
	}
	return max(1, s.Spent/s.Allowed)
}

// complete adds the bag to the status of its blocks.
func (s *summary) complete(blocks api.Status) api.Status {
	blocks.Bag = &api.BagStatus{Tally: s.total()}
	blocks.Guarantees = s.Guarantees
	blocks.Problem = cmp.Or(s.Obstacle, s.Problem, blocks.Problem)
	if blocks.Outcome == api.OutcomeDone && s.Problem != "" {
		blocks.Outcome = api.OutcomeFailed
	}
	if len(s.Groups) > 1 {
		blocks.Bag.Groups = s.Groups
	}
	return blocks
}

// history is what has happened to a task.
type history struct {
	Task     int       `json:"task"`
	Phase    api.Phase `json:"phase,omitempty"` // once it is final
	Attempts int       `json:"attempts"`
	Failures int       `json:"failures,omitzero"` // its own
	Mishaps  int       `json:"mishaps,omitzero"`  // its sites'
	Active   []*stint  `json:"active,omitempty"`
	Results  []result  `json:"results,omitempty"`
	// Last is the attempt that counts, or else the latest.
	Last     dispatch.Attempt `json:"last"`
	ExitCode *int             `json:"exit_code,omitzero"`
	Reason   string           `json:"reason,omitempty"`
}

// stint is an attempt that is under way.
type stint struct {
	dispatch.Attempt
	Place   string  `json:"place"`
	Lane    int     `json:"lane"`
	Node    string  `json:"node"`
	Allowed float64 `json:"allowed"` // the seconds that were planned for it
	Limit   int64   `json:"limit"`   // when it is killed, however long its block
}

// result is what a successful attempt printed, in a bag that compares.
type result struct {
	Key    string `json:"key"`
	Node   string `json:"node"`
	Digest string `json:"digest"`
}

// pageTasks is the most tasks in one answer.
const pageTasks = 5000

// Tasks returns how a bag's tasks stand, after the first so many, and whether more follow.
func (p *Provider) Tasks(status api.Status, after int) (page []api.BagTask, more bool, err error) {
	b, err := p.ranked(status.ID)
	if err != nil {
		return nil, false, err
	}
	s, err := summaries.Get(p.store, status.ID)
	if err != nil {
		return nil, false, err
	}
	after = min(max(0, after), b.size)
	for task := after; task < min(b.size, after+pageTasks); task++ {
		page = append(page, api.BagTask{Name: b.name(task), Group: b.groups[b.group(task)], Phase: api.Waiting})
		if b.rank[task] >= s.Admitted || status.State.Final() {
			page[task-after].Phase = api.Skipped
		}
	}
	within := store.Range{Prefix: status.ID + ".", After: historyKey(status.ID, after-1), Limit: pageTasks}
	err = histories.Each(p.store, within, func(_ string, h *history) error {
		if h.Task < after+len(page) {
			t := &page[h.Task-after]
			t.Phase = cmp.Or(h.Phase, t.Phase)
			t.Site = h.Last.Site
			t.Attempts = h.Attempts
			t.ExitCode = h.ExitCode
			t.Reason = h.Reason
			if len(h.Active) > 0 {
				t.Phase = api.Running
			}
		}
		return nil
	})
	return page, after+len(page) < b.size, err
}

// Log returns what the attempt that counts at a task has printed.
func (p *Provider) Log(ctx context.Context, id, name string) ([]byte, error) {
	b, err := p.ranked(id)
	if err != nil {
		return nil, err
	}
	task, err := strconv.Atoi(name)
	task--
	if err != nil || task < 0 || task >= b.size || b.name(task) != name {
		column, named := b.columns[nameColumn]
		task = slices.IndexFunc(b.rows, func(row []string) bool { return named && len(b.sweeps) == 0 && row[column] == name })
		if task < 0 {
			return nil, agreement.NotFound.Fault("the bag has no task %.60q", name)
		}
	}
	h, err := histories.Get(p.store, historyKey(id, task))
	if errors.Is(err, store.ErrNotFound) {
		h = &history{Last: dispatch.Attempt{Task: name}}
		err = nil
	}
	if err != nil {
		return nil, err
	}
	return p.host.Output(ctx, id, h.Last)
}

func (p *Provider) stored(id string) (*Bag, error) {
	offer, err := negotiation.ReadOffer(p.store, id)
	if err != nil {
		return nil, err
	}
	return Read(offer)
}

// Forget implements negotiation.Forgetter.
func (p *Provider) Forget(r *negotiation.Record, b *store.Batch) error {
	summaries.Delete(b, r.ID)
	return errors.Join(histories.DeleteAll(b, p.store, r.ID+"."), p.host.Forget(r, b))
}
