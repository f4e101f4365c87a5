package api

import (
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Money is an amount in minor units. As text it has two decimals.
type Money int64

// Overflow is where Plus and Times stop. It is beyond every limit, so one
// comparison after a calculation catches an overflow anywhere in it.
const Overflow Money = math.MaxInt64

// Plus adds amounts that are not negative.
func (m Money) Plus(other Money) Money { return m + min(other, Overflow-m) }

// Times multiplies an amount and a count, neither of them negative.
func (m Money) Times(count int64) Money {
	high, low := bits.Mul64(uint64(m), uint64(count))
	if high != 0 {
		return Overflow
	}
	return Money(min(low, uint64(Overflow)))
}

var decimal = regexp.MustCompile(`^(-?\d+)(?:\.(\d{1,2})0*)?$`)

// ParseMoney reads an amount such as "12.50".
func ParseMoney(text string) (Money, error) {
	found := decimal.FindStringSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("%.40q is not an amount with at most two decimals, such as 12.50", text)
	}
	minor, err := strconv.ParseInt(found[1]+(found[2] + "00")[:2], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the amount %.40s is too large", text)
	}
	return Money(minor), nil
}

func (m Money) String() string {
	digits, negative := strings.CutPrefix(fmt.Sprintf("%+04d", int64(m)), "-")
	digits = strings.TrimPrefix(digits, "+")
	if negative {
		digits = "-" + digits
	}
	return digits[:len(digits)-2] + "." + digits[len(digits)-2:]
}

// MarshalJSONTo writes a string, which no reader will round.
func (m Money) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return encoder.WriteToken(jsontext.String(m.String()))
}

// UnmarshalJSONFrom reads a string or a number.
func (m *Money) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	*m, err = ParseMoney(token.String())
	return err
}
