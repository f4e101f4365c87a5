package book_test

import (
	"bytes"
	"testing"

	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/auction/book"
)

func TestExamples(t *testing.T) {
	for name, want := range map[string]int64{"book-kdouble.json": 300, "book-combinatorial.json": 580} {
		clean := testenv.Read(t, testenv.Shared(t, "design/examples/"+name))
		windows := append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))...)
		for _, data := range [][]byte{clean, windows} {
			result, err := book.Clear(data)
			if err != nil {
				t.Fatal(err)
			}
			if welfare, bound := result.Totals(); welfare != want || bound != want {
				t.Errorf("%s: welfare %d and bound %d, want %d", name, welfare, bound, want)
			}
		}
	}
}
