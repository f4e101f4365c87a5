package metasched

import (
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
)

// The provider's tables.
const (
	schedules    store.Table[schedule]    = "schedules"    // by agreement id
	tasks        store.Table[task]        = "tasks"        // by taskKey
	reservations store.Table[reservation] = "reservations" // by key
	checkpoints  store.Table[checkpoint]  = "checkpoints"  // by site
)

// schedule is what an agreement has besides its tasks.
type schedule struct {
	Promises []workflow.Promise `json:"promises,omitempty"`
	Notes    []string           `json:"notes,omitempty"`
}

// task is where and when one task runs.
type task struct {
	Name string `json:"name"`
	Site string `json:"site"`
	adapters.Claim
	Reservation     string `json:"reservation"`                // its key
	ReservationName string `json:"reservation_name,omitempty"` // at a foreign site
	Lost            bool   `json:"lost,omitzero"`
}

func taskKey(id string, i int) string { return fmt.Sprintf("%s.%06d", id, i) }

func readTasks(r store.Reader, id string) ([]*task, error) {
	var all []*task
	err := tasks.Each(r, store.Range{Prefix: id + "."}, func(_ string, t *task) error {
		all = append(all, t)
		return nil
	})
	return all, err
}

// reservation is capacity that we hold, mean to hold or have held at a site. At
// a built-in site it is only ever held.
type reservation struct {
	Key   string `json:"key"`
	Site  string `json:"site"`
	Owner string `json:"owner"` // an agreement's id
	State state  `json:"state"`
	adapters.Claim

	// At a foreign site only.
	User adapters.User `json:"user,omitzero"`
	Name string        `json:"name,omitempty"` // the site's own
	Made int64         `json:"made,omitzero"`  // when the site last confirmed making it

	changed uint64 // the site's clock at the last change; not stored
}

func (r *reservation) foreign() bool { return adapters.IsKey(r.Key) }

// state is how far a reservation has come. It never goes back.
type state string

const (
	intended  state = "intended"  // recorded; the site may have it
	held      state = "held"      // committed with its agreement
	lost      state = "lost"      // removed or changed by the site's admin
	releasing state = "releasing" // a tombstone; the site may still have it
	released  state = "released"  // a tombstone; a late call could still bring it back
)

var stateOrder = map[state]int{intended: 0, held: 1, lost: 2, releasing: 3, released: 4}

// occupies reports whether the reservation counts against our view of the site.
func (s state) occupies() bool { return s != lost && s != released }

func (s state) tombstone() bool { return s == releasing || s == released }
