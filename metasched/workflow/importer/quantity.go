package importer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
)

// ParseLength reads a positive length of time: 90s, 1h30m, 2d12h, 1:30:00,
// PT90M, "2 hours 30 min", or a number of seconds.
func ParseLength(text string) (time.Duration, error) {
	seconds, err := parseSeconds(text)
	if err != nil || !(seconds > 0 && seconds <= workflow.MaxSeconds) {
		return 0, fmt.Errorf("%.40q is not a length from 1 s to 10 years, such as 90s, 1h30m or 2d", text)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// unitInWords matches a unit of time that is spelled out. Its first letter is its symbol.
var unitInWords = regexp.MustCompile(`(?i)(days?|hours?|hrs?|minutes?|mins?|seconds?|secs?)\b,?( and\b)?`)

func parseSeconds(text string) (float64, error) {
	text = unitInWords.ReplaceAllStringFunc(text, func(word string) string { return strings.ToLower(word[:1]) })
	text = strings.ReplaceAll(text, " ", "")
	if n, err := xsd.ParseDouble(text); err == nil {
		return n, nil
	}
	if d, err := xsd.ParseDuration(text); err == nil && d.Months == 0 {
		return d.Seconds, nil
	}
	if strings.Contains(text, "-") {
		return 0, errors.New("it has a sign")
	}
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		text = parts[0] + "h" + parts[1] + "m" + parts[2] + "s"
	}
	var days float64
	if before, after, ok := strings.Cut(text, "d"); ok {
		var err error
		days, err = strconv.ParseFloat(before, 64)
		if err != nil {
			return 0, err
		}
		text = cmp.Or(after, "0")
	}
	d, err := time.ParseDuration(text)
	return days*24*60*60 + d.Seconds(), err
}

func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// ParseBytes reads a number of bytes: 4096, 6GB or 1.5GiB. It refuses 6G, 6Gb and
// 1,5GB, which have two readings.
func ParseBytes(text string) (int64, error) {
	if n, err := xsd.ParseWhole(text); err == nil && n >= 0 {
		return n, nil
	}
	n, err := humanize.ParseBytes(text)
	if err == nil && strings.ContainsAny(text[len(text)-1:], "KMGT") {
		return 0, fmt.Errorf("%.40q has two readings: write %[1]siB for what Slurm means by it, or %[1]sB", text)
	}
	if err != nil || n > math.MaxInt64 || !strings.HasSuffix(text, "B") || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%.40q is not a number of bytes, such as 4096, 6GB or 1.5GiB", text)
	}
	return int64(n), nil
}

// numbers reads the numbers of one place in a file, and keeps the first error.
type numbers struct {
	place string
	err   error
}

// read returns zero for no text.
func (n *numbers) read(what, text string) float64 {
	if text == "" {
		return 0
	}
	value, err := parseFinite(text)
	if err != nil && n.err == nil {
		n.err = agreement.Invalid.In(n.place, "%s: %v", what, err)
	}
	return value
}

var condorUnit = regexp.MustCompile(`(?i)\s*([KMGT])B?$`)

// mebibytes returns the bytes in an amount of memory as HTCondor and Pegasus write it.
func (n *numbers) mebibytes(text string) float64 {
	unit := "M"
	if found := condorUnit.FindStringSubmatch(text); found != nil {
		text = strings.TrimSuffix(text, found[0])
		unit = strings.ToUpper(found[1])
	}
	return n.read("memory", text) * math.Pow(1024, float64(1+strings.Index("KMGT", unit)))
}

func parseFinite(text string) (float64, error) {
	n, err := xsd.ParseDouble(text)
	if err == nil && (math.IsNaN(n) || math.IsInf(n, 0)) {
		return 0, fmt.Errorf("%.40q is not a finite number", text)
	}
	return n, err
}
