package store_test

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"parley.example/parley/internal/store"
)

type note struct{ N float64 }

const notes store.Table[note] = "notes"

func open(t *testing.T, path string) *store.Bolt {
	t.Helper()
	s, err := store.OpenBolt(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func put(s store.Store, key string, n float64) store.Receipt {
	var b store.Batch
	notes.Put(&b, key, &note{n})
	return s.Submit(&b)
}

func TestBatchesLandInOrderAndSurviveReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	var group sync.WaitGroup
	for w := range 8 {
		group.Go(func() {
			for n := range 200 {
				put(s, fmt.Sprint(w), float64(n))
			}
		})
	}
	group.Wait()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s = open(t, path)
	for w := range 8 {
		if got, err := notes.Get(s, fmt.Sprint(w)); err != nil || got.N != 199 {
			t.Errorf("writer %d: got %v, %v; want its last write", w, got, err)
		}
	}
	if _, err := notes.Get(s, "8"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("a missing key gave %v", err)
	}
}

func TestRanges(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"))
	var b store.Batch
	for _, prefix := range []string{"a/", "b/", "c/"} {
		for n := range 2500 {
			notes.Put(&b, fmt.Sprintf("%s%04d", prefix, n), &note{float64(n)})
		}
	}
	notes.Delete(&b, "c/0000")
	if err := s.Submit(&b)(); err != nil {
		t.Fatal(err)
	}
	for within, want := range map[store.Range]string{
		{}:                                   "7499 a/0000 c/2499",
		{Prefix: "b/"}:                       "2500 b/0000 b/2499",
		{Prefix: "c/", Limit: 1500}:          "1500 c/0001 c/1500",
		{Prefix: "b/", After: "b/2497"}:      "2 b/2498 b/2499",
		{After: "a/2499", Limit: 1}:          "1 b/0000 b/0000",
		{Prefix: "a/", Limit: 1024}:          "1024 a/0000 a/1023",
		{Prefix: "b/", After: "a", Limit: 2}: "2 b/0000 b/0001",
	} {
		var keys []string
		err := notes.Each(s, within, func(key string, _ *note) error {
			keys = append(keys, key)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(len(keys), " ", keys[0], " ", keys[len(keys)-1]); got != want {
			t.Errorf("%+v: got %s, want %s", within, got, want)
		}
	}
}

func TestAFailedWriteFailsAllLaterCalls(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	var b store.Batch
	notes.Put(&b, "first", &note{})
	notes.Put(&b, strings.Repeat("k", 1<<16), &note{}) // longer than bbolt allows
	_, readErr := func() (*note, error) { _ = s.Submit(&b)(); return notes.Get(s, "first") }()
	<-s.Failed()
	for _, err := range []error{readErr, put(s, "later", 1)()} {
		if !errors.Is(err, store.ErrFailed) {
			t.Errorf("got %v, want ErrFailed", err)
		}
	}
	_ = s.Close()
	if entries, err := open(t, path).Scan(string(notes), store.Range{}); err != nil || len(entries) > 0 {
		t.Errorf("after reopening: %v, %v; want nothing", entries, err)
	}
}

func TestARecordThatCannotBeEncodedFailsOnlyItsBatch(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"))
	if err := put(s, "bad", math.NaN())(); err == nil {
		t.Error("NaN was stored")
	}
	if err := put(s, "good", 1)(); err != nil {
		t.Error(err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	var b store.Batch
	b.Put("meta", "format", fmt.Append(nil, store.Format+1))
	if err := errors.Join(s.Submit(&b)(), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := store.OpenBolt(path); err == nil || !strings.Contains(err.Error(), "upgrade Parley") {
		t.Errorf("got %v", err)
	}
}
