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
	"parley.example/parley/internal/testenv"
)

type note struct{ N float64 }

const notes store.Table[note] = "notes"

// opener opens one store, as often as it is called.
type opener func() (store.Database, error)

// kinds make a new store of each kind.
var kinds = map[string]func(*testing.T) opener{
	"bolt": func(t *testing.T) opener {
		path := filepath.Join(t.TempDir(), "db")
		return func() (store.Database, error) { return store.OpenBolt(path) }
	},
	"memory": func(*testing.T) opener {
		var m store.Memory
		return func() (store.Database, error) { return m.Open() }
	},
	"redis": func(t *testing.T) opener {
		shared := connect(t, testenv.StartRedis(t).URL())
		return func() (store.Database, error) { return shared.Acquire(t.Context(), "http://writer") }
	},
}

// TestContract holds each kind of store to the same rules.
func TestContract(t *testing.T) {
	for kind, create := range kinds {
		for name, rule := range map[string]func(*testing.T, opener){
			"batches land in order and survive reopening": landInOrder,
			"ranges":                               ranges,
			"keys and values are bytes":            anyBytes,
			"a failed write fails all later calls": failedWrite,
			"a record that cannot be encoded fails only its batch": badRecord,
			"a newer format is refused":                            newerFormat,
			"a backup under load is of one moment":                 backUpUnderLoad,
			"a restore replaces nothing and can be repeated":       restoreAgain,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) { rule(t, create(t)) })
		}
	}
}

func (o opener) open(t *testing.T) store.Database {
	t.Helper()
	s, err := o()
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(s store.Store, key string, n float64) store.Receipt {
	var b store.Batch
	notes.Put(&b, key, &note{n})
	return s.Submit(&b)
}

func landInOrder(t *testing.T, o opener) {
	s := o.open(t)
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
	s = o.open(t)
	for w := range 8 {
		if got, err := notes.Get(s, fmt.Sprint(w)); err != nil || got.N != 199 {
			t.Errorf("writer %d: got %v, %v; want its last write", w, got, err)
		}
	}
	if _, err := notes.Get(s, "8"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("a missing key gave %v", err)
	}
}

func ranges(t *testing.T, o opener) {
	s := o.open(t)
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

func failedWrite(t *testing.T, o opener) {
	s := o.open(t)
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
	if entries, err := o.open(t).Scan(string(notes), store.Range{}); err != nil || len(entries) > 0 {
		t.Errorf("after reopening: %v, %v; want nothing", entries, err)
	}
}

func badRecord(t *testing.T, o opener) {
	s := o.open(t)
	if err := put(s, "bad", math.NaN())(); err == nil {
		t.Error("NaN was stored")
	}
	if err := put(s, "good", 1)(); err != nil {
		t.Error(err)
	}
}

func newerFormat(t *testing.T, o opener) {
	s := o.open(t)
	var b store.Batch
	b.Put("meta", "format", fmt.Append(nil, store.Format+1))
	if err := errors.Join(s.Submit(&b)(), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := o(); err == nil || !strings.Contains(err.Error(), "upgrade Parley") {
		t.Errorf("got %v", err)
	}
}

func anyBytes(t *testing.T, o opener) {
	s := o.open(t)
	var b store.Batch
	for _, key := range []string{"a\x00", "a\xff", "a\xff\xff", "b", "gone"} {
		b.Delete("raw", key)
		b.Put("raw", key, []byte(key))
	}
	b.Delete("raw", "gone")
	b.Put("raw", "empty", nil)
	must(t, s.Submit(&b)())
	for prefix, want := range map[string]string{"a\xff": `[{"a\xff" "a\xff"} {"a\xff\xff" "a\xff\xff"}]`, "a\x00": `[{"a\x00" "a\x00"}]`, "e": `[{"empty" ""}]`, "g": "[]", "\xff": "[]"} {
		if got, err := s.Scan("raw", store.Range{Prefix: prefix}); err != nil || fmt.Sprintf("%q", got) != want {
			t.Errorf("%q: got %q, %v", prefix, got, err)
		}
	}
	if value, err := s.Get("raw", "empty"); err != nil || len(value) > 0 {
		t.Errorf("an empty value: got %q, %v", value, err)
	}
}
