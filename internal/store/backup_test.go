package store_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/internal/store"
)

// busy is a backup's reader that changes the store each time it is written to.
type busy struct {
	bytes.Buffer
	change func()
}

func (b *busy) Write(p []byte) (int, error) {
	b.change()
	return b.Buffer.Write(p)
}

func backUpUnderLoad(t *testing.T, o opener) {
	const n = 20_000
	s, version := o.open(t), 0.0
	var b store.Batch
	for i := range n {
		notes.Put(&b, fmt.Sprintf("%05d", i), &note{})
	}
	must(t, s.Submit(&b)())
	// Each change has one part that the backup has passed, and one that lies ahead.
	backup := &busy{change: func() {
		var b store.Batch
		version++
		notes.Put(&b, "00000", &note{version})
		notes.Put(&b, fmt.Sprint(n-1), &note{version})
		notes.Delete(&b, fmt.Sprintf("%05.0f", version))
		b.Put("new", fmt.Sprint(version), nil)
		must(t, s.Submit(&b)())
	}}
	must(t, store.Backup(backup, s))

	copied := kinds["bolt"](t).open(t)
	must(t, store.Restore(copied, &backup.Buffer))
	first, err := notes.Get(copied, "00000")
	must(t, err)
	last, err := notes.Get(copied, fmt.Sprint(n-1))
	must(t, err)
	left, _ := copied.Scan(string(notes), store.Range{})
	added, _ := copied.Scan("new", store.Range{})
	if first.N < 2 || first.N != last.N || len(added) != int(first.N) || len(left) != n-len(added) {
		t.Errorf("the copy has the versions %v and %v, %d notes and %d new keys", first.N, last.N, len(left), len(added))
	}
}

func backUp(t *testing.T, keys ...string) []byte {
	t.Helper()
	s := kinds["bolt"](t).open(t)
	for _, key := range keys {
		must(t, put(s, key, 1)())
	}
	var backup bytes.Buffer
	must(t, store.Backup(&backup, s))
	return backup.Bytes()
}

func restoreAgain(t *testing.T, o opener) {
	s, first, second := o.open(t), backUp(t, "first"), backUp(t, "second")
	if err := store.Restore(s, bytes.NewReader(first[:len(first)-1])); !errors.Is(err, store.ErrBadBackup) {
		t.Fatalf("a short backup gave %v", err)
	}
	if _, err := store.Unconfirmed(s); err == nil {
		t.Error("half a restore can be served")
	}
	must(t, store.Restore(s, bytes.NewReader(second)))
	if err := store.Restore(s, bytes.NewReader(first)); err == nil {
		t.Error("a restore replaced records")
	}
	if entries, err := s.Scan(string(notes), store.Range{}); err != nil || len(entries) != 1 || entries[0].Key != "second" {
		t.Errorf("got %q, %v", entries, err)
	}
	if unconfirmed, err := store.Unconfirmed(s); !unconfirmed || err != nil {
		t.Errorf("unconfirmed: %t, %v", unconfirmed, err)
	}
}

func TestOnlyAWholeBackupIsRead(t *testing.T) {
	whole := backUp(t, "a", "b")
	must(t, store.CheckBackup(bytes.NewReader(whole)))
	for n := range whole {
		if store.CheckBackup(bytes.NewReader(whole[:n])) == nil {
			t.Errorf("%d of its %d bytes passed", n, len(whole))
		}
	}
	flipped := slices.Clone(whole)
	flipped[len(whole)-20] ^= 1
	if store.CheckBackup(bytes.NewReader(flipped)) == nil {
		t.Error("a changed bit passed")
	}
	var newer bytes.Buffer
	zipped := gzip.NewWriter(&newer)
	zipped.Comment = fmt.Sprint("Parley backup, format ", store.Format+1)
	must(t, zipped.Close())
	if err := store.CheckBackup(&newer); err == nil || !strings.Contains(err.Error(), "upgrade Parley") {
		t.Errorf("a newer format gave %v", err)
	}
}
