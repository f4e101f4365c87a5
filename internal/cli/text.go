package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"parley.example/parley/agreement/api"
)

// printable keeps other people's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// table prints aligned columns.
type table struct {
	out    io.Writer
	text   *strings.Builder
	writer *tabwriter.Writer
}

func newTable(out io.Writer, headings ...string) table {
	t := table{out: out, text: &strings.Builder{}}
	t.writer = tabwriter.NewWriter(t.text, 0, 0, 2, ' ', 0)
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = printable(cells[i])
	}
	fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
}

func (t table) flush() {
	_ = t.writer.Flush() // a Builder takes everything
	out := bufio.NewWriter(t.out)
	for line := range strings.Lines(t.text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	_ = out.Flush() // as with all that is printed, a reader that has gone is no error
}

func fullTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}

// shortTime is fullTime to the minute, for a table.
func shortTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04")
}

// messageTime writes a time within a sentence, in a form that flags take.
func messageTime(t time.Time) string {
	if t.Second() != 0 {
		return fullTime(t)
	}
	return t.Local().Format("2006-01-02 15:04 MST")
}

// instant matches a name in quotes, or a time as the service writes it.
var instant = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"]*"|\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`) })

// localTimes moves the times in the service's words to the user's zone. It is for texts that come with no facts beside them, such as a task's reason.
func localTimes(text string) string {
	return instant().ReplaceAllStringFunc(text, func(found string) string {
		if t, err := time.Parse(time.RFC3339, found); err == nil {
			return messageTime(t)
		}
		return found
	})
}

// describeLength writes a duration such as "2d 3h" or "20m 5s".
func describeLength(d time.Duration) string {
	var parts []string
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"d", 24 * time.Hour}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}} {
		if n := d / unit.size; n > 0 {
			parts = append(parts, fmt.Sprint(int64(n), unit.name))
			d %= unit.size
		}
	}
	return cmp.Or(strings.Join(parts, " "), "0s")
}

// describeAmounts writes resources such as "96 cores, 4 gpus".
func describeAmounts(amounts api.Amounts) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		switch n := amounts[name]; {
		case name == api.Memory:
			parts = append(parts, humanize.IBytes(uint64(max(0, n))))
		case n == 1 && (name == api.Cores || name == api.Nodes):
			parts = append(parts, "1 "+strings.TrimSuffix(name, "s"))
		default:
			parts = append(parts, fmt.Sprint(n, " ", name))
		}
	}
	if len(parts) == 0 {
		return "-"
	}
	return strings.Join(parts, ", ")
}
