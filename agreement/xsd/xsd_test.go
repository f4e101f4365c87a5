package xsd_test

import (
	"fmt"
	"testing"

	"parley.example/parley/agreement/xsd"
)

func expect[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := parse(text)
		got := fmt.Sprint(value)
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestDurations(t *testing.T) {
	expect(t, xsd.ParseDuration, map[string]string{
		"PT5M": "PT300S", "P5M": "P5M", "P1Y2DT0.5S": "P12MT172800.5S", "-P1D": "-PT86400S", "P300Y": "P3600M", "PT0S": "PT0S",
		"P": "refused", "PT": "refused", "P1DT": "refused", "P1W": "refused", "P1.5D": "refused", "PT1S1H": "refused",
	})
}

func TestDateTimes(t *testing.T) {
	expect(t, xsd.ParseDateTime, map[string]string{
		"2031-03-03T10:00:00-08:00": "2031-03-03T18:00:00Z", "2031-03-03T10:00:00.25": "2031-03-03T10:00:00.25",
		"2031-12-31T24:00:00Z": "2032-01-01T00:00:00Z", "2031-03-03T24:00:01Z": "refused", "2031-02-29T00:00:00Z": "refused",
		"2031-03-03T10:00:00+15:00": "refused", "2031-03-03": "refused", "0000-01-01T00:00:00Z": "refused",
	})
}

func TestNumbers(t *testing.T) {
	expect(t, xsd.ParseWhole, map[string]string{
		"4.0": "4", "+4": "4", "6e9": "6000000000", "9223372036854775807": "9223372036854775807",
		"1e19": "refused", "4.5": "refused", "NaN": "refused", "INF": "refused", "1_0": "refused", "": "refused",
	})
}

func ExampleParseDuration() {
	d, _ := xsd.ParseDuration("P1DT12H")
	fmt.Println(d.Seconds / 3600)
	// Output: 36
}
