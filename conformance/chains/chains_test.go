package chains

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"parley.example/parley/conformance/swf"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

func sharedLog(t *testing.T, path string) *swf.Log {
	t.Helper()
	log, err := swf.Read(bytes.NewReader(testenv.Read(t, testenv.Shared(t, "workloads/"+path))))
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func prepare(t *testing.T, log *swf.Log, o Options) *Experiment {
	t.Helper()
	e, err := New(log, o)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func results(t *testing.T, log *swf.Log, o Options) Results {
	t.Helper()
	got, err := prepare(t, log, o).Run(t.Context(), func(int, int) {})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// drive runs a replay, and calls back after each instant.
func drive(t *testing.T, r *replay, after func()) {
	t.Helper()
	for r.now = r.next(); r.now != slottable.Never; r.now = r.next() {
		if err := r.step(); err != nil {
			t.Fatal(err)
		}
		after()
	}
}

// The logs hold the waits that another simulator, pyss, gave each job.
func TestBackfillingAgreesWithPyss(t *testing.T) {
	for _, name := range []string{"SDSC-SP2", "KTH-SP2"} {
		log := sharedLog(t, "reference/easy/"+name+".pyss-easy.swf.gz")
		s := newSite(log.CPUs, log.Jobs, slottable.Span{End: slottable.Never})
		r, started := &replay{sites: []*site{s}}, map[job]bool{}
		drive(t, r, func() {
			for _, j := range s.running {
				if j.start == r.now {
					started[j] = true
				}
			}
		})
		var same, waits int64
		for _, j := range log.Jobs {
			waits += j.Wait
			if started[job{submit: j.Submit, cpus: j.CPUs, runtime: j.Runtime, estimate: j.Estimate, start: j.Submit + j.Wait}] {
				same++
			}
		}
		t.Logf("%s: %d of %d waits are the same; the mean is %d s against %d s", name, same, s.count, s.waits/s.count, waits/s.count)
		if s.count != int64(len(log.Jobs)) || same < s.count*95/100 || math.Abs(float64(s.waits)/float64(waits)-1) > 0.01 {
			t.Errorf("%s: want 95%% the same, and the means within 1%%", name)
		}
	}
}

// The reference is a simulator that shares no code with Parley. It left out the
// jobs with no estimate.
func TestAgreesWithReference(t *testing.T) {
	log, o := sharedLog(t, "swf/SDSC-SP2-1998-4.2-cln.swf.gz"), Defaults()
	log.Jobs = slices.DeleteFunc(log.Jobs, func(j swf.Job) bool { return j.Guessed })
	o.CPUs, o.Minutes = []int64{16}, []int64{60}
	if e := prepare(t, log, o); e.Chains != 215 || len(e.jobs[0]) != 20796 || len(e.jobs[1]) != 20429 || len(e.jobs[2]) != 12249 {
		t.Fatalf("got %d chains, and stretches of %d s", e.Chains, e.Stretch)
	}
	reference := string(testenv.Read(t, testenv.Shared(t, "workloads/reference/simulation-results.tsv")))
	for i, row := range results(t, log, o) {
		_, rest, _ := strings.Cut(reference, "\n"+[]string{"a", "b/Q", "c/Q", "d/Q", "a2"}[i]+"\t1\t16\t60\t")
		for column, got := range map[int]float64{0: row[0].Turnaround, 4: row[0].Wait} {
			want, err := strconv.ParseFloat(strings.Fields(rest)[column], 64)
			t.Logf("%s: %.2f h against %.2f h", row[0].Strategy, got, want)
			if err != nil || math.Abs(got/want-1) > 0.03 {
				t.Errorf("%s is more than 3%% off (%v)", row[0].Strategy, err)
			}
		}
	}
}

// busyLog loads a site of 16 CPUs to about 80%, with jobs that end early.
func busyLog(seed uint64) *swf.Log {
	random, log := rand.New(rand.NewPCG(seed, 0)), &swf.Log{CPUs: 16}
	for i := range int64(600) {
		runtime := 600 * (1 + random.Int64N(12))
		log.Jobs = append(log.Jobs, swf.Job{Submit: 1800 * i, CPUs: 1 << random.IntN(5), Runtime: runtime, Estimate: runtime * (1 + random.Int64N(4))})
	}
	return log
}

func small() Options {
	return Options{Sites: 3, CPUs: []int64{4, 8}, Minutes: []int64{30}, Every: 5 * time.Hour, Runs: 2, Seed: 1}
}

func TestKeptViewsChangeNothing(t *testing.T) {
	for seed := range uint64(8) {
		o := small()
		o.YieldToAll = seed%2 == 0
		e := prepare(t, busyLog(seed), o)
		for _, s := range strategies[2:4] {
			var outcomes [2]outcome
			for twin := range outcomes {
				r := e.newReplay(s)
				r.workflow, r.arrivals = r.newWorkflow(8, 30), e.arrivals(0)
				drive(t, r, func() {
					for _, c := range r.active[:twin*len(r.active)] {
						for i := range c.sites {
							c.sites[i].View = nil
						}
					}
				})
				outcomes[twin] = r.outcome
			}
			if outcomes[0] != outcomes[1] || outcomes[0].chains != e.Chains || outcomes[0].missed > 0 {
				t.Errorf("seed %d, %s: got %+v", seed, s.name, outcomes)
			}
		}
	}
}

func TestOnlyTheSeedChangesResults(t *testing.T) {
	log, o := busyLog(1), small()
	first, again := results(t, log, o), results(t, log, o)
	o.Seed++
	if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, results(t, log, o)) {
		t.Errorf("got %v, then %v", first, again)
	}
}

// Site 0 is full for what is estimated as five hours, but takes one.
func TestStrategiesByHand(t *testing.T) {
	const hour = 3600
	for i, want := range []int64{4, 8, 4, 3, 3} {
		r := &replay{Options: &Options{}, strategy: strategies[i], arrivals: []int64{1}, sites: []*site{
			newSite(8, []swf.Job{{CPUs: 8, Runtime: hour + 1, Estimate: 5*hour + 1}}, slottable.Span{}),
			newSite(8, nil, slottable.Span{}),
		}}
		r.workflow = r.newWorkflow(8, 60)
		if err := r.run(t.Context()); err != nil || r.turnarounds != want*hour || r.missed > 0 {
			t.Errorf("%s: got %+v and %v, want %d h", r.name, r.outcome, err, want)
		}
	}
}

func TestLateTaskIsAMissedPromise(t *testing.T) {
	e := prepare(t, busyLog(1), small())
	r := e.newReplay(strategies[1])
	r.workflow, r.arrivals = r.newWorkflow(8, 30), e.arrivals(0)[:1]
	drive(t, r, func() {
		for _, c := range r.active {
			c.promised = slices.Clone(c.booked)
			c.promised[2].End--
		}
	})
	if r.missed != 1 {
		t.Errorf("got %d missed", r.missed)
	}
}

func TestInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := small()
	o.Runs = 100
	if _, err := prepare(t, busyLog(1), o).Run(ctx, func(int, int) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
