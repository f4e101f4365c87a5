package swf_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"parley.example/parley/conformance/swf"
)

const sample = `; MaxNodes: 4
; MaxProcs: 16
2 50 -1 900 4 -1 -1 4 600 -1 0 1 1 -1 -1 -1 -1 -1
1 10 7 99.5 -1 12.25 -1 8 -1 -1 1 1 1 -1 -1 -1 -1 -1 ; no estimate

3 60 40 -1 -1 -1 -1 2 600 -1 5 1 1 -1 -1 -1 -1 -1
4 70 0 30 2 -1 -1 2 600 -1 5 1 1 -1 -1 -1 -1 -1
4 70 0 10 2 -1 -1 2 600 -1 2 1 1 -1 -1 -1 -1 -1
`

func zipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress", err)
	}
	return out.String()
}

func TestRead(t *testing.T) {
	want := &swf.Log{CPUs: 16, Skipped: 1, Jobs: []swf.Job{
		{Number: 1, Submit: 10, Wait: 7, CPUs: 8, Runtime: 100, Estimate: 100, Guessed: true},
		{Number: 2, Submit: 50, Wait: -1, CPUs: 4, Runtime: 600, Estimate: 600, Overran: true},
		{Number: 4, Submit: 70, CPUs: 2, Runtime: 30, Estimate: 600},
	}}
	windows := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")
	for name, text := range map[string]string{
		"plain": sample, "windows": windows, "gzip": zipped(t, windows), "tabs": strings.ReplaceAll(sample, " ", "\t"),
	} {
		if got, err := swf.Read(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"; nothing\n", "no job"},
		{strings.ReplaceAll(sample, "\n", "\r"), "line 1: it has a bare carriage return"},
		{sample + "5 80 0\n", "line 9: a job has 18 numbers"},
		{strings.Replace(sample, "900", "NaN", 1), `line 3: field 4 is "NaN"`},
		{strings.Replace(sample, "900", "1e30", 1), `line 3: field 4 is "1e30"`},
		{zipped(t, sample)[:60], "cannot be read: unexpected EOF"},
		{"\x1f\x8bx", "gzip data is damaged"},
		{strings.Repeat("1", 1<<20), "line 1 cannot be read"},
	} {
		if _, err := swf.Read(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func ExampleRead() {
	log, err := swf.Read(strings.NewReader("1 0 -1 60 8 -1 -1 8 300 -1 1 1 1 -1 -1 -1 -1 -1"))
	if err == nil {
		fmt.Println(log.CPUs, log.Jobs[0].Runtime, log.Jobs[0].Estimate)
	}
	// Output: 8 60 300
}
