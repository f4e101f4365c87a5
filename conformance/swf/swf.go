// Package swf reads job logs in the Standard Workload Format of the Parallel
// Workloads Archive. Times are seconds.
package swf

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a log.
const (
	MaxLines = 20_000_000
	maxValue = 5e9 // of a field that is used
)

// Log is the jobs that a site ran.
type Log struct {
	Jobs []Job // by time of submission, then number; never empty
	// CPUs is the header's MaxProcs, or else the largest of its MaxNodes, the widest job and the most that were busy at once.
	CPUs int64
	// Skipped counts the lines of jobs that never ran, or that lack a time or a size.
	Skipped int
}

// Job is one job, which ran for no longer than its estimate.
type Job struct {
	Number, Submit, CPUs int64
	Wait                 int64 // as logged; -1 if unknown
	Runtime, Estimate    int64
	Guessed              bool // the log has no estimate, so it is the runtime
	Overran              bool // the logged runtime was cut to the estimate
}

// The fields that are used, by position.
const (
	number, submit, wait, runtime, allocated = 0, 1, 2, 3, 4
	requested, estimate, status              = 7, 8, 10
	fieldCount                               = 18
)

// Read reads a log, which may be gzipped.
func Read(source io.Reader) (*Log, error) {
	buffered := bufio.NewReader(source)
	source = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) { // the scanner meets any error again
		var err error
		source, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
	}
	lines := bufio.NewScanner(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	var r reader
	line := 1
	for ; lines.Scan() && lines.Err() == nil; line++ {
		if line > MaxLines {
			return nil, fmt.Errorf("it has more than %d lines: replay a part of it", MaxLines)
		}
		if err := r.readLine(lines.Text()); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d cannot be read: %w", line, err)
	}
	if len(r.Jobs) == 0 {
		return nil, errors.New("it has no job with a submit time, a runtime and a number of processors")
	}
	slices.SortStableFunc(r.Jobs, func(a, b Job) int {
		return cmp.Or(cmp.Compare(a.Submit, b.Submit), cmp.Compare(a.Number, b.Number))
	})
	if r.CPUs == 0 {
		r.CPUs = max(r.atLeast, mostBusy(r.Jobs))
	}
	return &r.Log, nil
}

// mostBusy returns the most CPUs that were in use at once, by the jobs whose start is known.
func mostBusy(jobs []Job) (most int64) {
	changes := map[int64]int64{} // by time
	for _, j := range jobs {
		if j.Wait >= 0 {
			changes[j.Submit+j.Wait] += j.CPUs
			changes[j.Submit+j.Wait+j.Runtime] -= j.CPUs
		}
	}
	var busy int64
	for _, at := range slices.Sorted(maps.Keys(changes)) {
		busy += changes[at]
		most = max(most, busy)
	}
	return most
}

type reader struct {
	Log
	atLeast int64 // the CPUs that the site must have had
}

func (r *reader) readLine(line string) error {
	if strings.ContainsRune(strings.TrimSpace(line), '\r') {
		return errors.New("it has a bare carriage return: save the log with LF or CRLF line ends")
	}
	data, comment, _ := strings.Cut(line, ";")
	fields := strings.Fields(data)
	if len(fields) == 0 {
		r.readHeader(comment)
		return nil
	}
	if len(fields) < fieldCount {
		return fmt.Errorf("a job has %d numbers with spaces between them, and a comment starts with \";\", but this is %.60q", fieldCount, line)
	}
	var values [fieldCount]int64
	for _, i := range [...]int{number, submit, wait, runtime, allocated, requested, estimate, status} {
		value, err := strconv.ParseFloat(fields[i], 64)
		if err != nil || !(math.Abs(value) <= maxValue) {
			return fmt.Errorf("field %d is %.40q: write a number up to %.0f, or -1 if it is unknown", i+1, fields[i], maxValue)
		}
		values[i] = int64(math.Ceil(value))
		if value < 0 {
			values[i] = -1
		}
	}
	// Statuses 2 to 4 mark the parts of a checkpointed job, which also has a line for the whole.
	if values[status] < 2 || values[status] > 4 {
		r.add(&values)
	}
	return nil
}

func (r *reader) add(values *[fieldCount]int64) {
	j := Job{
		Number:   values[number],
		Submit:   values[submit],
		Wait:     values[wait],
		CPUs:     values[allocated],
		Runtime:  values[runtime],
		Estimate: values[estimate],
	}
	if j.CPUs <= 0 {
		j.CPUs = values[requested]
	}
	if j.Submit < 0 || j.Runtime <= 0 || j.CPUs <= 0 {
		r.Skipped++
		return
	}
	j.Guessed = j.Estimate <= 0
	if j.Guessed {
		j.Estimate = j.Runtime
	}
	j.Overran = j.Runtime > j.Estimate
	j.Runtime = min(j.Runtime, j.Estimate)
	r.Jobs = append(r.Jobs, j)
	r.atLeast = max(r.atLeast, j.CPUs)
}

// readHeader takes the site's size from a comment. Any other comment is free text.
func (r *reader) readHeader(comment string) {
	name, value, _ := strings.Cut(comment, ":")
	var size int64
	if _, err := fmt.Sscan(value, &size); err != nil || size <= 0 || size > maxValue {
		return
	}
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "maxprocs":
		r.CPUs = size
	case "maxnodes":
		r.atLeast = max(r.atLeast, size)
	}
}
