package facet

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"

	"parley.example/parley/agreement/xsd"
)

// order is how two values compare. XML Schema's order is partial.
type order int

const (
	less order = iota - 1
	equal
	greater
	unordered
)

// value is a point in the value space of one type.
type value interface{ compare(other value) order }

type text string

func (t text) compare(other value) order {
	if t == other {
		return equal
	}
	return unordered
}

func parseBoolean(s string) (value, error) {
	b, err := xsd.ParseBoolean(s)
	return text(fmt.Sprint(b)), err
}

// octets is the value of a binary type, whose length is in bytes.
type octets string

func (o octets) compare(other value) order {
	if o == other {
		return equal
	}
	return unordered
}

type double float64

func parseDouble(s string) (value, error) {
	n, err := xsd.ParseDouble(s)
	return double(n), err
}

func parseFloat(s string) (value, error) {
	n, err := xsd.ParseDouble(s)
	return double(float32(n)), err
}

func (d double) compare(other value) order {
	o, _ := other.(double)
	if math.IsNaN(float64(d)) != math.IsNaN(float64(o)) {
		return unordered
	}
	return order(cmp.Compare(d, o))
}

type decimal struct {
	number          *big.Rat
	whole, fraction int // significant digits
}

var decimalForm = regexp.MustCompile(`^[+-]?(\d*)(?:\.(\d*))?$`)

func parseDecimal(s string) (value, error) {
	parts := decimalForm.FindStringSubmatch(s)
	if parts == nil || parts[1]+parts[2] == "" || max(len(parts[1]), len(parts[2])) > 400 {
		return nil, fmt.Errorf("%.40q is not a decimal number", s)
	}
	number, _ := new(big.Rat).SetString(s)
	return decimal{number, len(strings.TrimLeft(parts[1], "0")), len(strings.TrimRight(parts[2], "0"))}, nil
}

func (d decimal) compare(other value) order {
	o, _ := other.(decimal)
	return order(d.number.Cmp(o.number))
}

var integerBounds = map[string][2]string{
	"integer": {}, "nonNegativeInteger": {"0"}, "positiveInteger": {"1"},
	"nonPositiveInteger": {1: "0"}, "negativeInteger": {1: "-1"},
	"byte": {"-128", "127"}, "short": {"-32768", "32767"}, "int": {"-2147483648", "2147483647"},
	"long":         {"-9223372036854775808", "9223372036854775807"},
	"unsignedByte": {"0", "255"}, "unsignedShort": {"0", "65535"}, "unsignedInt": {"0", "4294967295"},
	"unsignedLong": {"0", "18446744073709551615"},
}

// integerParser returns the parser of an integer type, whose bounds may be empty.
func integerParser(name string, bounds [2]string) func(string) (value, error) {
	least, _ := parseDecimal(bounds[0])
	most, _ := parseDecimal(bounds[1])
	return func(s string) (value, error) {
		v, err := parseDecimal(s)
		if err != nil || strings.Contains(s, ".") || least != nil && v.compare(least) == less || most != nil && v.compare(most) == greater {
			return nil, fmt.Errorf("%.40q is not an xs:%s", s, name)
		}
		return v, nil
	}
}

type instant xsd.DateTime

func parseInstant(s string) (value, error) {
	t, err := xsd.ParseDateTime(s)
	return instant(t), err
}

// compare reads a time that has no zone as UTC, as libxml2 and xmlschema do,
// but never as equal to one that has a zone.
func (t instant) compare(other value) order {
	o, _ := other.(instant)
	if t.Zoned != o.Zoned && t.Time.Equal(o.Time) {
		return unordered
	}
	return order(t.Time.Compare(o.Time))
}

type duration xsd.Duration

func parseDuration(s string) (value, error) {
	d, err := xsd.ParseDuration(s)
	return duration(d), err
}

// compare orders two durations only if they compare alike from each of the four
// dates that XML Schema names, after which months are longest and shortest.
func (d duration) compare(other value) order {
	o, _ := other.(duration)
	var verdict order
	for i, date := range [][2]int{{1696, 9}, {1697, 2}, {1903, 3}, {1903, 7}} {
		end := func(d duration) float64 {
			months := int(max(-1e8, min(d.Months, 1e8)))
			return float64(time.Date(date[0], time.Month(date[1]+months), 1, 0, 0, 0, 0, time.UTC).Unix()) + d.Seconds
		}
		if v := order(cmp.Compare(end(d), end(o))); i == 0 {
			verdict = v
		} else if v != verdict {
			return unordered
		}
	}
	return verdict
}
