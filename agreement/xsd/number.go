package xsd

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseDouble reads an xs:double, INF and NaN included.
func ParseDouble(text string) (float64, error) {
	switch text {
	case "INF":
		return math.Inf(1), nil
	case "-INF":
		return math.Inf(-1), nil
	case "NaN":
		return math.NaN(), nil
	}
	// Go also reads hexadecimal, underscores and words, which XML Schema does not.
	if strings.Trim(text, "0123456789+-.eE") == "" {
		if n, err := strconv.ParseFloat(text, 64); err == nil || math.IsInf(n, 0) {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a number", text)
}

// FormatDouble writes an xs:double with no exponent.
func FormatDouble(n float64) string {
	switch {
	case math.IsInf(n, 1):
		return "INF"
	case math.IsInf(n, -1):
		return "-INF"
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// ParseWhole reads any number that is whole and fits 64 bits, such as 4, 4.0 or 6e9.
func ParseWhole(text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	n, err := ParseDouble(text)
	switch {
	case err != nil:
		return 0, err
	case math.Abs(n) >= math.MaxInt64:
		return 0, fmt.Errorf("%.40s is too large", text)
	case n != math.Trunc(n):
		return 0, fmt.Errorf("%.40s is not a whole number", text)
	}
	return int64(n), nil
}

// ParseBoolean reads an xs:boolean.
func ParseBoolean(text string) (bool, error) {
	switch text {
	case "true", "1":
		return true, nil
	case "false", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}
