package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"parley.example/parley/internal/store"
)

const sampleRecords = 60

// sampleValue is longer than a page for some records.
func sampleValue(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "value %d;", i), 1+i*i/3) }

// sampleFile returns a store's file, up to its last byte in use.
func sampleFile(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "db")
	s, err := store.OpenBolt(path)
	must(t, err)
	for i := range sampleRecords {
		var b store.Batch
		b.Put("samples", fmt.Sprint(i), sampleValue(i))
		b.Put("latest", "key", sampleValue(i))
		must(t, s.Submit(&b)())
	}
	must(t, s.Close())
	file, err := os.ReadFile(path)
	must(t, err)
	page := os.Getpagesize()
	return file[:(len(bytes.TrimRight(file, "\x00"))+page-1)/page*page]
}

func openCopy(t *testing.T, file []byte) (*store.Bolt, error) {
	path := filepath.Join(t.TempDir(), "db")
	must(t, os.WriteFile(path, file, 0o600))
	return store.OpenBolt(path)
}

func TestAFileThatIsCutShortOrAlteredIsRefused(t *testing.T) {
	good := sampleFile(t)
	for name, file := range map[string][]byte{
		"empty":           nil,
		"a few bytes":     good[:100],
		"one page":        good[:os.Getpagesize()],
		"half":            good[:len(good)/2],
		"without its end": good[:len(good)-1],
		"a digit changed": bytes.ReplaceAll(good, []byte("value 7;"), []byte("value 8;")),
	} {
		if _, err := openCopy(t, file); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestABadPageIsRefusedUnlessItWasFree(t *testing.T) {
	good := sampleFile(t)
	size := os.Getpagesize()
	for page := range len(good) / size {
		file := slices.Clone(good)
		clear(file[page*size:][:size])
		s, err := openCopy(t, file)
		if errors.Is(err, store.ErrDamaged) {
			continue
		}
		must(t, err)
		for i := range sampleRecords {
			if value, err := s.Get("samples", fmt.Sprint(i)); !bytes.Equal(value, sampleValue(i)) {
				t.Errorf("without page %d it opens, and record %d is wrong: %v", page, i, err)
			}
		}
		must(t, s.Close())
	}
}

func TestALargeFileFailsOnceItsDamageIsFound(t *testing.T) {
	good := sampleFile(t)
	store.CheckInBackground(t)
	s, err := openCopy(t, bytes.ReplaceAll(good, []byte("value 7;"), []byte("value 8;")))
	if err == nil {
		<-s.Failed()
		err = errors.Join(s.Checked(), s.Close())
	}
	if !errors.Is(err, store.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatAnOlderParleyWroteToIsNotDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	must(t, os.WriteFile(path, sampleFile(t), 0o600))
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("samples")).Put([]byte("7"), []byte("other")) }))
	must(t, db.Close())
	for range 2 {
		s, err := store.OpenBolt(path)
		must(t, err)
		var b store.Batch
		b.Put("samples", "empty", nil)
		b.Delete("samples", "8")
		must(t, errors.Join(s.Submit(&b)(), s.Close()))
	}
}
