package command

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
)

const (
	// Unlimited is the length, in seconds, of a job with no time limit.
	Unlimited = 365 * 24 * 60 * 60
	// MaxQueued bounds the queued jobs for which room is left, as Slurm's own
	// backfill does by default.
	MaxQueued = 500
)

// Environ returns this process's environment with the settings added, and with
// those that make tools read and print times in UTC, in English.
func Environ(settings ...string) []string {
	return slices.Concat(os.Environ(), []string{"TZ=UTC0", "LC_ALL=C"}, settings)
}

// Time writes a time for a tool that runs in Environ.
func Time(unix int64, layout string) string { return time.Unix(unix, 0).UTC().Format(layout) }

var word = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`)

// Plain refuses a value that a tool could read as a list, a pattern, an option
// or a second setting.
func Plain(values ...string) error {
	for _, v := range values {
		if !word.MatchString(v) {
			return fmt.Errorf("%q is not a plain name", v)
		}
	}
	return nil
}

// CheckRequest returns ErrDenied for a reservation or a user that a tool could misread.
func CheckRequest(want adapters.Reservation, users ...adapters.User) error {
	values := append([]string{want.Key}, want.Hosts...)
	for _, user := range users {
		values = append(values, user.Name)
		if user.Account != "" {
			values = append(values, user.Account)
		}
	}
	err := Plain(values...)
	if len(want.Hosts) == 0 {
		err = errors.New("it names no nodes")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	}
	return nil
}

// CheckKey refuses a key under which somebody else's reservation might be found.
func CheckKey(key string) error {
	if !adapters.IsKey(key) || Plain(key) != nil {
		return fmt.Errorf("%q is not the key of one of Parley's reservations", key)
	}
	return nil
}

// Numbers reads the numbers of one record, and remembers if any was not one.
type Numbers struct{ Failed bool }

// Int reads a whole number.
func (n *Numbers) Int(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	n.Failed = n.Failed || err != nil
	return value
}

// Seconds reads [[hours:]minutes:]seconds.
func (n *Numbers) Seconds(text string) (seconds int64) {
	for part := range strings.SplitSeq(text, ":") {
		seconds = seconds*60 + n.Int(part)
	}
	return seconds
}

// Time reads a time from a tool that runs in Environ.
func (n *Numbers) Time(text, layout string) int64 {
	t, err := time.Parse(layout, text)
	n.Failed = n.Failed || err != nil
	return t.Unix()
}

// Bytes reads a size such as 23.5G or 4096kb, in powers of 1,024. No text is no bytes.
func (n *Numbers) Bytes(text string) int64 {
	if text == "" {
		return 0
	}
	text = strings.TrimSuffix(strings.ToLower(text), "b")
	digits := strings.TrimRight(text, "kmgtp")
	value, err := strconv.ParseFloat(digits, 64)
	n.Failed = n.Failed || err != nil
	return int64(value * float64(int64(1)<<(10*max(0, strings.Index(" kmgtp", text[len(digits):])))))
}

// Unreadable reports output that is not what the tool is known to print.
func Unreadable(tool, text string) error {
	return fmt.Errorf("cannot read this from %s: %.80q", tool, strings.TrimSpace(text))
}
