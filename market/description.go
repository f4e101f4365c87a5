package market

import (
	"cmp"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/combinatorial"
	"parley.example/parley/market/fitness"
	"parley.example/parley/market/kdouble"
)

// Mechanism names a kind of auction.
type Mechanism string

// The mechanisms.
const (
	KDouble       Mechanism = "k-double"
	Combinatorial Mechanism = "combinatorial"
	Fitness       Mechanism = "fitness"
)

// Kind says which side of a market its opener keeps to itself.
type Kind string

// The kinds of market.
const (
	TwoSided Kind = "exchange" // anyone asks and bids
	Forward  Kind = "forward"  // only the opener asks
	Reverse  Kind = "reverse"  // only the opener bids
)

const (
	// horizon bounds a period's length and how far ahead it begins, in seconds.
	horizon = 366 * 24 * 60 * 60
	// maxSteps bounds the effort that an opener may ask of a clearing.
	maxSteps = 2_000_000_000
	maxRuns  = 10_000
)

// Description is what a market is opened from. docs/markets.md explains it.
type Description struct {
	Name      string        `json:"name"`
	Mechanism Mechanism     `json:"mechanism"`
	Kind      Kind          `json:"kind,omitzero"`
	Traders   []string      `json:"traders,omitempty"` // who may trade besides the opener; anyone, if empty
	Goods     auction.Goods `json:"goods,omitzero"`

	Start       time.Time `json:"start,omitzero"` // of the first renting period
	Slots       int       `json:"slots"`
	SlotSeconds int64     `json:"slot_seconds,omitzero"`
	LeadSeconds int64     `json:"lead_seconds,omitzero"` // from the end of trading to the period's start
	Repeat      bool      `json:"repeat,omitzero"`
	Clearing    Schedule  `json:"clearing,omitzero"`

	K          *float64        `json:"k,omitzero"`
	Pricing    kdouble.Pricing `json:"pricing,omitzero"`
	Steps      int64           `json:"steps,omitzero"`
	Bargaining *fitness.Config `json:"bargaining,omitzero"`
	Runs       []fitness.Run   `json:"runs,omitempty"`
}

// Schedule says when a market clears, besides at the end of trading.
type Schedule struct {
	Seconds int64 `json:"seconds,omitzero"` // at this interval
	Orders  int   `json:"orders,omitzero"`  // after so many new ones
	// Rounds, if set, makes clearings give only quotes, until the last.
	Rounds int `json:"rounds,omitzero"`
}

func validName(name string) bool { return agreement.IsName(name, "_.-") }

// complete fills in the defaults, and checks all but the mechanism's settings.
func (d *Description) complete(now int64) error {
	d.Kind = cmp.Or(d.Kind, TwoSided)
	d.SlotSeconds = cmp.Or(d.SlotSeconds, 3600)
	d.LeadSeconds = cmp.Or(d.LeadSeconds, 60)
	switch c := d.Clearing; {
	case !validName(d.Name):
		return agreement.Invalid.In("name", "it must be 1 to 64 letters, digits, '_', '.' and '-'")
	case !slices.Contains([]Kind{TwoSided, Forward, Reverse}, d.Kind):
		return agreement.Invalid.In("kind", "it must be %q, %q or %q", TwoSided, Forward, Reverse)
	case d.Slots < 1 || d.Slots > auction.MaxSlots:
		return agreement.Invalid.In("slots", "it must be from 1 to %d", auction.MaxSlots)
	case d.SlotSeconds < 1 || d.SlotSeconds > horizon/int64(d.Slots):
		return agreement.Invalid.In("slot_seconds", "it must be positive, and all slots together at most 366 days")
	case d.LeadSeconds < 1 || d.LeadSeconds > horizon:
		return agreement.Invalid.In("lead_seconds", "it must be from 1 to %d", horizon)
	case min(c.Seconds, int64(c.Orders), int64(c.Rounds)) < 0 || c.Seconds > horizon:
		return agreement.Invalid.In("clearing", "nothing in it can be negative, or longer than 366 days")
	}
	if d.Start.IsZero() { // leaves at least one whole slot for trading
		d.Start = time.Unix(((now+d.LeadSeconds)/d.SlotSeconds+2)*d.SlotSeconds, 0)
	}
	d.Start = d.Start.UTC().Truncate(time.Second)
	if start := d.Start.Unix(); start-d.LeadSeconds <= now || start > now+3*horizon {
		return agreement.BadWindow.In("start", "it must be more than %d s and at most three years ahead (the service's time is %s)",
			d.LeadSeconds, instant(now).Format(time.RFC3339))
	}
	return nil
}

// build sets up the mechanism that the description names, and checks its settings.
func (d *Description) build() (auction.Mechanism, error) {
	switch {
	case d.Mechanism != KDouble && (d.K != nil || d.Pricing != ""):
		return nil, agreement.Invalid.Fault("k and pricing are for the k-double auction")
	case d.Mechanism != Fitness && (d.Bargaining != nil || d.Runs != nil):
		return nil, agreement.Invalid.Fault("bargaining and runs are for the fitness auction")
	case d.Steps > maxSteps || d.Mechanism == Fitness && d.Steps != 0:
		return nil, agreement.Invalid.In("steps", "it is at most %d, and not for the fitness auction", int64(maxSteps))
	}
	switch d.Mechanism {
	case KDouble:
		return kdouble.New(kdouble.Config{Slots: d.Slots, Goods: d.Goods, K: d.K, Pricing: d.Pricing, Steps: d.Steps})
	case Combinatorial:
		if d.Goods != (auction.Goods{}) {
			return nil, agreement.Invalid.In("goods", "in a combinatorial market each order names its own")
		}
		return combinatorial.New(combinatorial.Config{Slots: d.Slots, Steps: d.Steps})
	case Fitness:
		config := *cmp.Or(d.Bargaining, &fitness.Config{})
		if config.Slots != 0 || config.Goods != (auction.Goods{}) {
			return nil, agreement.Invalid.In("bargaining", "slots and goods belong beside it, not in it")
		}
		config.Slots = d.Slots
		config.Goods = d.Goods
		return fitness.New(config)
	}
	return nil, agreement.Invalid.In("mechanism", "it must be %q, %q or %q", KDouble, Combinatorial, Fitness)
}

// learn returns an estimator that has seen the measured runs.
func learn(runs []fitness.Run) (*fitness.Estimator, error) {
	if len(runs) > maxRuns {
		return nil, agreement.TooLarge.In("runs", "a market keeps at most %d", maxRuns)
	}
	learned := &fitness.Estimator{}
	for _, run := range runs {
		if err := learned.Observe(run); err != nil {
			return nil, err
		}
	}
	return learned, nil
}

// goodsOf returns what one unit of a leaf holds.
func (d *Description) goodsOf(leaf *auction.Node) auction.Goods {
	return cmp.Or(leaf.Goods, d.Goods, auction.OneCPU)
}

func (d *Description) periodSeconds() int64 { return int64(d.Slots) * d.SlotSeconds }

// slotStart returns when a slot of a period begins.
func (d *Description) slotStart(period time.Time, slot int) time.Time {
	return instant(period.Unix() + int64(slot)*d.SlotSeconds)
}

func instant(unix int64) time.Time { return time.Unix(unix, 0).UTC() }
