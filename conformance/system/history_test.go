package system

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"parley.example/parley/agreement/api"
)

// The objects of a history: accounts, and hours at a site of one core.
const (
	slots             = 8
	deposit api.Money = 1_000_000_000
)

var accounts = []string{"alice", "bob", "carol"}

// step is what a client did to one object, or saw of it.
type step struct {
	object string
	kind   stepKind
	id     string
	amount api.Money
}

type stepKind int

const (
	paid stepKind = iota
	sawBalance
	booked
	cancelled
	sawLive
	sawEnded
)

// holding is an object's state: what an account has gained, or who has an hour.
type holding struct {
	gain api.Money
	id   string
}

func (h holding) after(s step) (legal bool, next holding) {
	switch s.kind {
	case paid:
		return true, holding{gain: h.gain + s.amount}
	case sawBalance:
		return h.gain == s.amount, h
	case booked:
		return h.id == "", holding{id: s.id}
	case cancelled:
		if h.id == s.id {
			h.id = ""
		}
		return true, h
	}
	return (h.id == s.id) == (s.kind == sawLive), h
}

var model = porcupine.Model{
	Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
		byObject := map[string][]porcupine.Operation{}
		for _, o := range all {
			object := o.Input.(step).object
			byObject[object] = append(byObject[object], o)
		}
		return slices.Collect(maps.Values(byObject))
	},
	Init: func() any { return holding{} },
	Step: func(state, input, _ any) (bool, any) { return state.(holding).after(input.(step)) },
}

// history is what the clients were told, and between which times.
type history struct {
	began      time.Time
	mu         sync.Mutex
	operations []porcupine.Operation
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

func (h *history) record(sent int64, steps ...step) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range steps {
		h.operations = append(h.operations, porcupine.Operation{Input: s, Call: sent, Return: h.now()})
	}
}

func (h *history) bookings() map[string]bool {
	ids := map[string]bool{}
	for _, o := range h.operations {
		if s := o.Input.(step); s.kind == booked {
			ids[s.id] = true
		}
	}
	return ids
}

// check fails unless one copy of each object, changed at instants, would have told them the same.
func (h *history) check(t *testing.T) {
	t.Logf("the history has %d steps", len(h.operations))
	for _, part := range model.Partition(h.operations) {
		if result := porcupine.CheckOperationsTimeout(model, part, time.Minute); result != porcupine.Ok {
			t.Errorf("the history of %s is %s", part[0].Input.(step).object, result)
		}
	}
}

func TestTheModelCatchesWhatIsLostOrDoubled(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]step{
		"a lost transfer":    {{kind: paid, amount: 5}, {kind: sawBalance}},
		"a doubled transfer": {{kind: paid, amount: 5}, {kind: sawBalance, amount: 10}},
		"an hour sold twice": {{kind: booked, id: "a"}, {kind: booked, id: "b"}},
		"a stale read":       {{kind: booked, id: "a"}, {kind: cancelled, id: "a"}, {kind: sawLive, id: "a"}},
	} {
		var all []porcupine.Operation
		for i, s := range steps {
			all = append(all, porcupine.Operation{Input: s, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		expect(t, name+" passes", porcupine.CheckOperations(model, all), false)
	}
}
