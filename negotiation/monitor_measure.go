package negotiation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
)

const (
	// maxSkew is how far a sender's clock may be ahead of ours.
	maxSkew = time.Minute
	// maxJudgements bounds the work of one batch.
	maxJudgements = 100_000
)

// Measure judges an agreement's guarantees on a batch of measurements, which is
// taken whole or not at all. Key is as in a Creation.
//
// An admin may always measure. The owner may only where Parley is no party,
// since it could otherwise earn penalties with figures of its own making.
func (m *Monitor) Measure(ctx context.Context, client Client, id, key string, body []byte) (api.Status, error) {
	r, err := m.agreements.record(client, id)
	if err != nil {
		return api.Status{}, err
	}
	if !client.Admin && r.Provider != MonitoredTemplate {
		return api.Status{}, agreement.Forbidden.Fault("the service is a party to this agreement, so only an admin may send its measurements")
	}
	batch, err := agreement.ParseMeasurements(body)
	if err != nil {
		return api.Status{}, err
	}
	attempt, err := m.keys.Begin(ctx, client.Name, key, keyedRequest("measure "+id, body))
	if err != nil {
		return api.Status{}, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		return m.agreements.Get(client, id)
	}
	taken := false
	err = m.agreements.Update(context.WithoutCancel(ctx), id, func(r *Record) (*Change, error) {
		expired := r.Expires != 0 && r.Expires <= m.now().Unix()
		if expired || !r.State.Agreed() {
			return nil, nil
		}
		c := &Change{Records: []*Record{r}, reviewed: true, After: func(context.Context) { taken = true }}
		attempt.Record(&c.Writes, keyResult{id})
		v, err := m.openReview(r, c)
		if err != nil {
			return nil, err
		}
		return c, v.measure(slices.Clone(batch))
	})
	if err != nil {
		return api.Status{}, err
	}
	if !taken {
		return api.Status{}, agreement.WrongState.In("agreement "+id, "it is not in force, so it takes no measurements")
	}
	return m.agreements.Get(client, id)
}

func (v *review) measure(batch []agreement.Measurement) error {
	if v.terms == nil {
		return agreement.Invalid.In("agreement "+v.r.ID, "none of its guarantees has an expression to judge")
	}
	if err := v.putInOrder(batch); err != nil {
		return err
	}
	values, err := v.locate()
	if err != nil {
		return err
	}
	for name, latest := range v.log.Latest {
		// A renegotiation may have dropped the variable, or changed its type.
		if variable := v.terms.Pushed[name]; variable != nil {
			if value, err := variable.Read(latest.Value); err == nil {
				values[variable] = value
			}
		}
	}
	judgements := 0
	for _, m := range batch {
		if err := v.take(m, values); err != nil {
			return err
		}
		for _, a := range v.accounts {
			concerns, observes := a.Concerns(m)
			if !concerns {
				continue
			}
			judgements++
			if judgements > maxJudgements {
				return agreement.TooLarge.Fault("the batch has guarantees judged more than %d times: split it", maxJudgements)
			}
			if state := a.Judge(values); observes || state == api.NotDetermined {
				v.observe(a, m.Time, state, values)
			}
		}
	}
	v.save()
	return nil
}

// putInOrder gives each measurement a time, no later than now, and sorts them.
func (v *review) putInOrder(batch []agreement.Measurement) error {
	// Should the clock step back, an untimed measurement is still the newest.
	for _, latest := range v.log.Latest {
		if latest.Time.After(v.now) {
			v.now = latest.Time
		}
	}
	for i, m := range batch {
		batch[i].Time = m.Time.UTC()
		switch {
		case m.Time.After(v.now.Add(maxSkew)):
			return agreement.Invalid.In("time", "%s is in the future (the service's time is %s)", m.Time.Format(time.RFC3339), formatClock(v.monitor.now()))
		case m.Time.IsZero() || m.Time.After(v.now):
			batch[i].Time = v.now
		case m.Time.Unix() < v.r.Watch.Began:
			return agreement.Invalid.In("time", "%s is before the agreement came into force", m.Time.Format(time.RFC3339))
		}
	}
	slices.SortStableFunc(batch, func(a, b agreement.Measurement) int { return a.Time.Compare(b.Time) })
	return nil
}

// take checks a measurement, and makes its values the latest.
func (v *review) take(m agreement.Measurement, values guarantee.Values) (err error) {
	for name, raw := range m.Values {
		refuse := func(format string, args ...any) error {
			return agreement.Invalid.In(fmt.Sprintf("variable %.60q", name), format, args...)
		}
		variable := v.terms.Pushed[name]
		if variable == nil {
			return refuse("the agreement has no such variable that takes measurements")
		}
		values[variable], err = variable.Read(raw)
		if err != nil {
			return refuse("%v", err)
		}
		if latest := v.log.Latest[name].Time; m.Time.Before(latest) {
			return refuse("it already has a later measurement, of %s", latest.Format(time.RFC3339Nano))
		}
		v.log.Latest[name] = reading{m.Time, raw}
	}
	return nil
}
