package standby

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched"
)

const runs store.Table[run] = "standby-runs" // by runKey

const (
	maxOpenRuns = 16
	pageRuns    = 1000
)

func runKey(id string, number int) string { return fmt.Sprintf("%s.%09d", id, number) }

// Trigger begins a run of an agreement, which the caller has checked to be the
// client's. A repeated key gives the run that it began.
func (p *Provider) Trigger(ctx context.Context, id, key string, given Values) (api.Run, error) {
	triggered := p.config.Now().UTC()
	s, err := p.standby(id)
	if err != nil {
		return api.Run{}, err
	}
	values, err := s.completeValues(given)
	if err != nil {
		return api.Run{}, err
	}
	number, err := p.startOnce(ctx, id, key, triggered, values)
	if err != nil {
		return api.Run{}, err
	}
	r, err := runs.Get(p.config.Store, runKey(id, number))
	if errors.Is(err, store.ErrNotFound) {
		return api.Run{}, agreement.WrongState.In("agreement "+id, "it is not in force, so it takes no triggers")
	}
	if err != nil {
		return api.Run{}, err
	}
	return r.Run, nil
}

// startOnce returns the number of the run that a trigger begins, or that its key began
// before. It returns zero if the agreement is not in force.
func (p *Provider) startOnce(ctx context.Context, id, key string, triggered time.Time, values Values) (number int, err error) {
	attempt, err := p.keys.Begin(ctx, id, key, keyedRequest(values))
	if err != nil {
		return 0, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		return attempt.Earlier.Run, nil
	}
	err = p.host.Visit(ctx, Family, id, func(_ context.Context, t *metasched.Tenancy) (int64, error) {
		st, err := p.begin(t)
		if err != nil {
			return 0, err
		}
		number, err = st.admit(triggered, values)
		if err != nil {
			return 0, err
		}
		attempt.Record(&t.Change().Writes, keyResult{number})
		return st.finish(), nil
	})
	return number, err
}

// completeValues adds the defaults to a trigger's values. It refuses values that some configuration cannot take.
func (s *standby) completeValues(given Values) (Values, error) {
	values, err := s.Application.complete(given)
	if err != nil {
		return nil, err
	}
	for _, option := range s.Options {
		if _, err := option.Installed.programs(values); err != nil {
			return nil, agreement.Invalid.Fault("%v", err)
		}
	}
	return values, nil
}

func (p *Provider) standby(id string) (*standby, error) {
	s, err := standbys.Get(p.config.Store, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, agreement.WrongState.In("agreement "+id, "it is not a standby, so it has no runs")
	}
	return s, err
}

func (p *Provider) run(id string, number int) (*run, error) {
	r, err := runs.Get(p.config.Store, runKey(id, number))
	if errors.Is(err, store.ErrNotFound) {
		return nil, agreement.NotFound.Fault("the agreement has no run %d", number)
	}
	return r, err
}

// Runs returns a page of an agreement's runs, after the one with a number, and whether more follow.
func (p *Provider) Runs(id string, after int) (page []api.Run, more bool, err error) {
	if _, err := p.standby(id); err != nil {
		return nil, false, err
	}
	err = runs.Each(p.config.Store, store.Range{Prefix: id + ".", After: runKey(id, after), Limit: pageRuns + 1}, func(_ string, r *run) error {
		page = append(page, r.Run)
		return nil
	})
	return page[:min(len(page), pageRuns)], len(page) > pageRuns, err
}

// Progress returns how a run stands, with the milestones that any attempt at it has reached.
func (p *Provider) Progress(ctx context.Context, id string, number int) (api.Run, error) {
	s, err := p.standby(id)
	if err != nil {
		return api.Run{}, err
	}
	r, err := p.run(id, number)
	if err != nil {
		return api.Run{}, err
	}
	var printed []byte
	for i := 0; len(s.Application.Milestones) > 0 && i < len(r.Attempts); i++ {
		text, _ := p.host.Output(ctx, id, r.Attempts[i].Attempt) // a site that is down hides only its milestones
		printed = append(printed, text...)
	}
	for _, m := range s.Application.Milestones {
		r.Milestones = append(r.Milestones, api.Milestone{Name: m.Name, Reached: bytes.Contains(printed, []byte(m.Prints))})
	}
	return r.Run, nil
}

// Output returns what the attempt that counts at a run has printed so far.
func (p *Provider) Output(ctx context.Context, id string, number int) ([]byte, error) {
	r, err := p.run(id, number)
	if err != nil || len(r.Attempts) == 0 {
		return nil, err
	}
	return p.host.Output(ctx, id, r.Attempts[max(0, slices.IndexFunc(r.Attempts, func(at attempt) bool { return at.Site == r.Site }))].Attempt)
}

// Terminate ends a run, unless it has ended.
func (p *Provider) Terminate(ctx context.Context, id string, number int) (api.Run, error) {
	if _, err := p.run(id, number); err != nil {
		return api.Run{}, err
	}
	err := p.host.Visit(ctx, Family, id, func(_ context.Context, t *metasched.Tenancy) (int64, error) {
		s, err := p.begin(t)
		if err != nil {
			return 0, err
		}
		if i := slices.IndexFunc(s.open, func(r *run) bool { return r.Number == number && !r.Phase.Final() }); i >= 0 {
			s.cancel(s.open[i])
		}
		return s.finish(), nil
	})
	r, problem := p.run(id, number)
	err = cmp.Or(err, problem)
	if err != nil {
		return api.Run{}, err
	}
	return r.Run, nil
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
