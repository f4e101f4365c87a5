package importer_test

import (
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow/importer"
)

func TestALengthInAMessageCanBeTypedBack(t *testing.T) {
	for seconds, want := range map[int64]string{1: "1 s", 90: "1 min 30 s", 3600: "1 hour", 9000: "2 hours 30 min", 86401: "1 day 1 s", 604800: "7 days"} {
		words := api.FormatLength(seconds)
		read, err := importer.ParseLength(words)
		if words != want || err != nil || read != time.Duration(seconds)*time.Second {
			t.Errorf("%d s is written %q, and read as %v (%v)", seconds, words, read, err)
		}
	}
}
