package agent

import (
	"context"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

// drift is by how many seconds the clocks may part before a reservation is moved.
const drift = 2

// measure bounds the skew by a poll that took so long. It keeps a value that is
// within the bounds, so that a slow network moves no reservation.
func (a *Agent) measure(c Command, took time.Duration) {
	const second = 1000
	most := a.config.Now().UnixMilli() - c.Sent
	least := most - max(0, took.Milliseconds()-c.Waited)
	if known := a.skew.Load() * second; known < least-second || known > most+second {
		skew := int64((time.Duration(least+most) * time.Millisecond / 2).Round(time.Second) / time.Second)
		a.skew.Store(skew)
		a.config.Log.Warn("this clock and the service's have moved apart or together", "seconds_ahead", skew)
	}
	a.heard.Store(a.now())
}

// skewOf returns the skew by which an entry's times are converted: the one that
// it was booked with if that is near enough, so that it reads back as it was asked for.
func (a *Agent) skewOf(e entry) int64 {
	skew := a.skew.Load()
	if e.live() && max(e.Skew-skew, skew-e.Skew) <= drift {
		return e.Skew
	}
	return skew
}

func shift(r adapters.Reservation, by int64) adapters.Reservation {
	r.Start += by
	r.End += by
	if r.HeldUntil != 0 {
		r.HeldUntil += by
	}
	return r
}

// realign moves reservations back to their agreed times after a clock has been
// set. One that cannot be moved is listed where it is, and the service repairs it.
func (a *Agent) realign(ctx context.Context) {
	a.tend(ctx, byClock, func(key string, e entry) (wire.Request, bool) {
		agreed := shift(adapters.Reservation{Key: key, HeldUntil: e.HeldUntil, Claim: e.Claim}, -e.Skew)
		return wire.Request{Op: wire.Amend, Reservation: agreed}, e.Client != "" && a.skewOf(e) != e.Skew
	})
}
