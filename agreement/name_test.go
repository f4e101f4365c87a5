package agreement_test

import (
	"strings"
	"testing"

	"parley.example/parley/agreement"
)

func TestNamesAreLettersDigitsAndInnerMarks(t *testing.T) {
	for text, want := range map[string]bool{
		"a": true, "7.é-東": true, strings.Repeat("é", 64): true,
		"": false, ".a": false, "a@b": false, "a b": false, "a\n": false, "a\xff": false, strings.Repeat("a", 65): false,
	} {
		if got := agreement.IsName(text, ".-"); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
