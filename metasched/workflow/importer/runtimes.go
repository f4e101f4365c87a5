package importer

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
)

// Runtimes are seconds, by the name of a task or of its kind: its rule, process,
// transformation or submit file. Of several measurements, the longest counts.
type Runtimes map[string]float64

// MeasuredNote starts the note of an offer that has taken some.
const MeasuredNote = "measured runtimes taken: "

// benchmarkKey starts the name of a benchmark whose rule is somewhere in its path.
const benchmarkKey = "/"

// sample reads one row of a table: the names that it is for, and its time.
type sample func(row []string) (names []string, length string)

// Add reads a table of names and lengths, a Snakemake benchmark or a Nextflow
// trace. A benchmark that does not name its rule is for the first one in its path.
func (r Runtimes) Add(path string, data []byte) error {
	if firstRune(data) == '{' {
		return r.addJSONLines(path, plainText(data))
	}
	rows, comma, err := readTable(data)
	if err != nil {
		return agreement.Malformed.In(path, "%v", err)
	}
	header := slices.IndexFunc(rows, func(row []string) bool { return slices.ContainsFunc(row, isTimeHeading) })
	read := twoColumns
	unit := 1.0
	if header >= 0 {
		read, unit = layout(path, rows[header])
	}
	for i, row := range rows {
		names, length := read(row)
		if i <= header || strings.Join(row, "") == "" || names == nil {
			continue
		}
		seconds, err := parseMeasured(length, unit)
		if err != nil || comma == ';' && thousands.MatchString(length) {
			return agreement.Invalid.In(fmt.Sprintf("%s, row %d", path, i+1),
				"%.40q is not a length with one reading, such as 90s or 1h30m: each row needs a name and a length, parted by %q", length, comma)
		}
		for _, name := range names {
			r[name] = max(r[name], seconds)
		}
	}
	return nil
}

// addJSONLines reads a Snakemake benchmark that has an object for each run.
func (r Runtimes) addJSONLines(path string, text []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		var run struct {
			Seconds *wfNumber `json:"s"`
			Rule    string    `json:"rule_name"`
		}
		err := json.UnmarshalDecode(decoder, &run)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || run.Seconds == nil {
			return agreement.Malformed.In(path, `it is not a Snakemake benchmark, with the seconds of a run as "s" on each line`)
		}
		name := cmp.Or(run.Rule, benchmarkKey+filepath.ToSlash(path))
		r[name] = max(r[name], float64(*run.Seconds))
	}
}

func readTable(data []byte) (rows [][]string, comma rune, err error) {
	text := plainText(data)
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.Comment = '#'
	if i := bytes.IndexAny(text, "\t;"); i >= 0 {
		reader.Comma = rune(text[i])
	}
	rows, err = reader.ReadAll()
	for _, row := range rows {
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
	}
	return rows, reader.Comma, err
}

// units are the headings of a plain table's times, and the seconds in a bare number there.
var units = map[string]float64{"runtime": 1, "length": 1, "seconds": 1, "minutes": 60, "hours": 3600}

func isTimeHeading(cell string) bool {
	return cell == "h:m:s" || cell == "realtime" || units[strings.ToLower(cell)] > 0
}

func isNameHeading(cell string) bool {
	return slices.Contains([]string{"name", "task", "job", "rule", "process"}, strings.ToLower(cell))
}

func twoColumns(row []string) ([]string, string) {
	return row[:1], strings.TrimRight(strings.Join(row[1:], "|"), "|")
}

// layout tells a table's kind from its headings.
func layout(path string, first []string) (read sample, unit float64) {
	field := func(row []string, heading string) string {
		if i := slices.Index(first, heading); i >= 0 && i < len(row) {
			return row[i]
		}
		return ""
	}
	switch {
	case slices.Contains(first, "h:m:s"):
		return func(row []string) ([]string, string) {
			if rule := field(row, "rule_name"); rule != "" {
				return []string{rule}, field(row, "s")
			}
			return []string{benchmarkKey + filepath.ToSlash(path)}, field(row, "s")
		}, 1
	case slices.Contains(first, "realtime"):
		return func(row []string) ([]string, string) {
			name := cmp.Or(field(row, "name"), field(row, "process"))
			process, _, _ := strings.Cut(name, " (")
			if !slices.Contains([]string{"", "COMPLETED", "CACHED"}, field(row, "status")) || field(row, "realtime") == "-" {
				return nil, ""
			}
			return []string{name, process, process[strings.LastIndexByte(process, ':')+1:]}, field(row, "realtime")
		}, 0.001
	}
	name := max(0, slices.IndexFunc(first, isNameHeading))
	time := slices.IndexFunc(first, isTimeHeading)
	return func(row []string) ([]string, string) {
		if len(row) > len(first) { // a decimal comma, perhaps
			return twoColumns(row)
		}
		return []string{field(row, first[name])}, field(row, first[time])
	}, units[strings.ToLower(first[time])]
}

var (
	decimalComma = regexp.MustCompile(`^(\d+),(\d\d?|\d{4,})$`) // not one between thousands
	thousands    = regexp.MustCompile(`^\d{1,3}\.\d{3}$`)       // where semicolons part columns, it may be
)

func parseMeasured(text string, unit float64) (float64, error) {
	seconds, err := parseFinite(decimalComma.ReplaceAllString(text, "$1.$2"))
	seconds *= unit
	if err != nil {
		seconds, err = parseSeconds(strings.ReplaceAll(text, " ", ""))
	}
	if err != nil {
		return seconds, err
	}
	if !(seconds >= 0) {
		err = strconv.ErrRange
	}
	return seconds, err
}

// resolve returns the runtimes with each benchmark under its rule, and the names
// that are of no use to the nodes.
func (r Runtimes) resolve(nodes []node) (resolved Runtimes, unused []string) {
	kinds := map[string]bool{}
	names := map[string]bool{}
	for _, n := range nodes {
		kinds[n.kind] = true
		names[n.name] = true
		names[n.family] = true
	}
	resolved = Runtimes{}
	for name, seconds := range r {
		if path, ok := strings.CutPrefix(name, benchmarkKey); ok {
			parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '.' })
			name = path
			if slices.ContainsFunc(parts, func(part string) bool { return kinds[part] }) {
				name = parts[slices.IndexFunc(parts, func(part string) bool { return kinds[part] })]
			}
		}
		resolved[name] = max(resolved[name], seconds)
		if !kinds[name] && !names[name] {
			unused = append(unused, name)
		}
	}
	slices.Sort(unused)
	return resolved, unused
}

// of returns a node's measured runtime, or nil.
func (r Runtimes) of(n node) *float64 {
	for _, name := range []string{n.name, n.family, n.kind} {
		if seconds, known := r[name]; known && name != "" {
			return &seconds
		}
	}
	return nil
}
