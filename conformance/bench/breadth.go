package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// MeteredCommand is the hidden command under which the binary runs another of its
// commands, and then writes the bytes that it has allocated to standard error.
const MeteredCommand = "metered"

// Cost is the processor time and the allocations of a service, its programs and a command together.
type Cost struct {
	Millis float64 `json:"ms"`
	MB     float64 `json:"mb"`
}

// Growth is the cost of a feature through one interface, for two inputs of which one is ten
// times as large.
type Growth struct {
	Feature string `json:"feature"`
	Via     string `json:"via"`
	Size    int    `json:"size"` // of the small input
	Small   Cost   `json:"small"`
	Large   Cost   `json:"large"`
}

// subject is a group of features that are measured on one service.
type subject struct {
	name  string
	size  int
	sites string
	run   func(t *trial)
}

// Subjects returns the names that MeasureBreadth takes.
func Subjects() (names []string) {
	for _, s := range subjects {
		names = append(names, s.name)
	}
	return names
}

// MeasureBreadth runs each of the named subjects on two fresh services, at its size
// times a scale and at ten times that.
func MeasureBreadth(ctx context.Context, binary string, names []string, scale float64) (all []Growth, err error) {
	for _, s := range subjects {
		if !slices.Contains(names, s.name) {
			continue
		}
		n := max(2, int(float64(s.size)*scale))
		small := &trial{n: n}
		large := &trial{n: 10 * n}
		for _, t := range []*trial{small, large} {
			if _, err := withService(ctx, binary, s.sites, func(service Service) error {
				t.Service = service
				t.ctx = ctx
				t.binary = binary
				t.random = 11
				s.run(t)
				return t.err
			}); err != nil {
				return nil, fmt.Errorf("%s, at a size of %d: %w", s.name, t.n, err)
			}
		}
		for i, row := range small.rows {
			all = append(all, Growth{s.name + ": " + row.feature, row.via, n, row.Cost, large.rows[i].Cost})
		}
	}
	return all, nil
}

// trial is the measurement of one subject at one size. After its first error it makes no more calls.
type trial struct {
	Service
	ctx    context.Context
	binary string
	n      int
	random splitMix

	commands Cost // what they have cost so far
	rows     []measured
	err      error
}

type measured struct {
	feature, via string
	Cost
}

func (t *trial) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// once measures work that cannot be repeated.
func (t *trial) once(feature, via string, work func()) { t.measure(feature, via, 1, work) }

// often measures work. If the work is quick, it takes the mean of several calls.
func (t *trial) often(feature, via string, work func()) { t.measure(feature, via, 30, work) }

func (t *trial) measure(feature, via string, most int, work func()) {
	const enough = 60 // ms
	t.settle()
	// Reading the metrics allocates too, so two readings in a row say how much.
	idle := t.allocated()
	bytes := t.allocated()
	began := t.settle()
	calls := 0
	for ; calls == 0 || calls < most && t.spent()-began < enough; calls++ {
		work()
	}
	took := t.settle() - began
	t.rows = append(t.rows, measured{feature, via, Cost{took / float64(calls), max(0, t.allocated()-bytes-(bytes-idle)) / float64(calls)}})
}

// settle waits until the service is quiet, and returns the milliseconds spent so far. A call
// is thus charged for the background work that it causes.
func (t *trial) settle() float64 {
	const pause, quiet, most = 15 * time.Millisecond, 0.3, 200
	spent := t.spent()
	for range most {
		time.Sleep(pause)
		was := spent
		spent = t.spent()
		if spent-was < quiet {
			break
		}
	}
	return spent
}

func (t *trial) allocated() float64 {
	values, err := t.metrics(t.ctx)
	t.fail(err)
	return values["go_memstats_alloc_bytes_total"]/1e6 + t.commands.MB
}

// spent returns the processor time so far, in milliseconds. It does not use the service's
// metrics, which count only whole ticks and leave out child processes.
func (t *trial) spent() float64 {
	const processClock, childrenTicks, tick = 2, 13, 10
	var own unix.Timespec
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", t.pid))
	err = errors.Join(err, unix.ClockGettime(int32(^t.pid<<3|processClock), &own))
	if err != nil {
		t.fail(fmt.Errorf("cannot read the service's processor time, which needs Linux: %w", err))
		return 0
	}
	total := millis(time.Duration(own.Nano())) + t.commands.Millis
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[childrenTicks:][:2] {
		ticks, _ := strconv.ParseFloat(field, 64) // the kernel writes a number
		total += ticks * tick
	}
	return total
}

func (t *trial) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, t.binary, args...)
	cmd.Env = []string{"PARLEY_URL=" + t.URL, "PARLEY_TOKEN=" + t.Token, "PATH=" + os.Getenv("PATH"), "HOME=" + t.data}
	cmd.Dir = t.data
	return cmd
}

// cli runs a command whose words are parted by spaces, and returns what it prints.
func (t *trial) cli(words, input string) string {
	if t.err != nil {
		return ""
	}
	cmd := t.command(strings.Fields(MeteredCommand + " " + words)...)
	remarks := new(strings.Builder)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = remarks
	out, err := cmd.Output()
	if err != nil {
		t.fail(fmt.Errorf("parley %s: %w: %.400s", words, err, remarks))
		return ""
	}
	allocated, err := strconv.ParseFloat(remarks.String()[strings.LastIndexByte(remarks.String(), '\n')+1:], 64)
	t.fail(err)
	t.commands.Millis += millis(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime())
	t.commands.MB += allocated / 1e6
	return string(out)
}
