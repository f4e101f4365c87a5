package feed_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation/feed"
)

// countingStore counts its scans and the entries that they return.
type countingStore struct {
	store.Store
	work atomic.Int64
}

func (s *countingStore) Scan(table string, r store.Range) ([]store.Entry, error) {
	entries, err := s.Store.Scan(table, r)
	s.work.Add(int64(1 + len(entries)))
	return entries, err
}

type fixture struct {
	t     *testing.T
	store *countingStore
	log   *feed.Log
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := new(store.Memory).Open()
		f := &fixture{t: t, store: &countingStore{Store: s}}
		f.check(err)
		defer s.Close()
		f.reopen()
		test(t, f)
	})
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) reopen() {
	log, err := feed.Open(f.t.Context(), f.store)
	f.check(err)
	f.log = log
}

func (f *fixture) write(owner string, count int) {
	events := slices.Repeat([]api.Event{{Type: "task.moved", Owner: owner}}, count)
	f.check(f.log.Submit(&store.Batch{}, events, time.Now())())
}

func (f *fixture) reader(owner string, filter api.EventFilter) *feed.Reader {
	r, err := f.log.Reader(owner, filter, "")
	f.check(err)
	return r
}

// drain returns the ids of the events that come within a minute.
func drain(r *feed.Reader) (ids []uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		events, err := r.Next(ctx)
		if err != nil {
			return ids
		}
		for _, e := range events {
			ids = append(ids, e.ID)
		}
	}
}

func TestAnotherClientsEventsAreNeitherReadNorWakeAReader(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.write("busy", 20_000)
		f.write("quiet", 1)
		ids := make(chan []uint64)
		go func() { ids <- drain(f.reader("quiet", api.EventFilter{})) }()
		for range 200 {
			synctest.Wait()
			f.write("busy", 100)
		}
		f.write("quiet", 1)
		if got := <-ids; !slices.Equal(got, []uint64{20_001, 40_002}) {
			t.Errorf("read %v", got)
		}
		if work := f.store.work.Load(); work > 1000 {
			t.Errorf("reading two events took %d scans and entries", work)
		}
	})
}

func TestReadersSeeAllTheirEventsAcrossRestartsAndRetention(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		owners := []string{"al", "alice", "bob", ""}
		var kept []api.Event
		for range 300 {
			switch random.IntN(30) {
			case 0:
				f.reopen()
			case 1:
				before := time.Now().Add(-time.Duration(random.IntN(2)) * 20 * time.Second)
				f.check(f.log.Forget(t.Context(), before))
				kept = slices.DeleteFunc(kept, func(e api.Event) bool { return e.Time.Before(before) })
			case 2, 3, 4:
				var want []uint64
				for _, e := range kept {
					if e.Owner == "al" || e.Owner == "" {
						want = append(want, e.ID)
					}
				}
				if got := drain(f.reader("al", api.EventFilter{Types: []string{"task."}})); !slices.Equal(got, want) {
					t.Fatalf("read %v, want %v", got, want)
				}
			default:
				owner := owners[random.IntN(len(owners))]
				count := []int{1, 1, 255, 600}[random.IntN(4)]
				for i := range count {
					kept = append(kept, api.Event{ID: f.log.Last() + uint64(i) + 1, Owner: owner, Time: time.Now()})
				}
				f.write(owner, count)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestEventsFromBeforeTheIndexAreFound(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var b store.Batch
		for id := 1; id <= 2000; id++ {
			b.Put("events", fmt.Sprintf("%020d", id), fmt.Appendf(nil, `{"id":%d,"type":"task.moved","owner":"client-%d"}`, id, id%900))
		}
		b.Put("counters", "events", []byte("2000"))
		f.check(f.store.Submit(&b)())
		f.reopen()
		if got := drain(f.reader("client-700", api.EventFilter{})); !slices.Equal(got, []uint64{700, 1600}) {
			t.Errorf("read %v", got)
		}
	})
}
