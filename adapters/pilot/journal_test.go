package pilot

import (
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestAJournalOutlivesALineThatWasCutShort(t *testing.T) {
	writer := newsIn(t.TempDir())
	reader := *writer
	var keys []string
	read := func(want ...string) {
		t.Helper()
		if err := reader.read(func(n news) { keys = append(keys, n.Key) }); err != nil || !slices.Equal(keys, want) {
			t.Fatalf("read %q, %v, want %q", keys, err, want)
		}
	}
	write := func(text string) {
		t.Helper()
		if err := os.WriteFile(writer.path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(`{"key":"a"}` + "\n" + `{"key":"b`)
	read("a")
	write(`{"key":"a"}` + "\n" + `{"key":"b"}` + "\n" + `{"key":"c`)
	read("a", "b")
	if err := writer.append(news{Key: "d"}); err != nil {
		t.Fatal(err)
	}
	read("a", "b", "d")
}

func TestAJournalIsNeverAPipe(t *testing.T) {
	j := newsIn(t.TempDir())
	if err := syscall.Mkfifo(j.path, 0o600); err != nil {
		t.Fatal(err)
	}
	if j.read(func(news) {}) == nil || j.append(news{}) == nil {
		t.Error("a pipe was used")
	}
}
