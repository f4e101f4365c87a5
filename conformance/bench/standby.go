package bench

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/conformance/plot"
	"parley.example/parley/metasched/standby"
)

// SpinCommand is the hidden command under which the binary calls Spin.
const SpinCommand = "spin"

// Spin computes until it has hashed so many thousand times, or ctx ends.
func Spin(ctx context.Context, thousands int64) (sum [sha256.Size]byte) {
	for ; thousands > 0 && ctx.Err() == nil; thousands-- {
		for range 1000 {
			sum = sha256.Sum256(sum[:])
		}
	}
	return sum
}

// ShareTrial is some runs at one share. Lengths are in seconds from the trigger.
type ShareTrial struct {
	Loaded bool  `json:"loaded"`
	Share  int64 `json:"share"`
	Runs   int   `json:"runs"`
	Met    int   `json:"met"`
	// Expected is the compute time that the agreement states. Bound is the time that it promises.
	Expected float64 `json:"expected"`
	Bound    float64 `json:"bound"`
	Mean     float64 `json:"mean"`
	// Deviation is the standard deviation over the mean.
	Deviation float64 `json:"deviation"`
	// Start and LatestStart are the median and the longest time until the process had begun.
	Start       float64 `json:"start"`
	LatestStart float64 `json:"latest_start"`
}

// MeasureShares reruns the experiment of Keahey and Motawi: a program that takes
// about length on a whole core is triggered again and again under ever tighter
// bounds. The load is two busy processes for each core and, given a second core,
// another standby's run on all of that.
func MeasureShares(ctx context.Context, binary string, length time.Duration, runs int) (all []ShareTrial, err error) {
	work, seconds, err := calibrate(ctx, binary, length)
	if err != nil {
		return nil, err
	}
	sites := fmt.Sprintf("[{name: here, nodes: %d, execute: [admin], shares: {minimum: 10}}]", runtime.NumCPU())
	_, err = withService(ctx, binary, sites, func(s Service) error {
		e := shareExperiment{client.New(s.URL, s.Token), binary}
		for _, loaded := range []bool{false, true} {
			if loaded {
				stop, err := e.load(ctx)
				defer stop()
				if err != nil {
					return err
				}
			}
			for _, share := range []int64{10, 20, 30, 50, 70, 90} {
				trial, err := e.try(ctx, fmt.Sprint("spin-", loaded, "-", share), work, seconds, share, runs)
				trial.Loaded = loaded
				if err != nil {
					return err
				}
				all = append(all, trial)
			}
		}
		return nil
	})
	return all, err
}

// calibrate returns an amount of work that takes about the given length, and the median time
// that it does take.
func calibrate(ctx context.Context, binary string, length time.Duration) (work int64, seconds float64, err error) {
	const probe, samples = 1000, 7
	began := time.Now()
	Spin(ctx, probe)
	work = max(1, int64(probe*length/time.Since(began)))
	var took []float64
	for range samples {
		began := time.Now()
		err = errors.Join(err, exec.CommandContext(ctx, binary, SpinCommand, fmt.Sprint(work)).Run())
		took = append(took, time.Since(began).Seconds())
	}
	slices.Sort(took)
	return work, took[samples/2], err
}

type shareExperiment struct {
	*client.Client
	binary string
}

// book publishes an application, and agrees on a standby whose bound takes the given share.
func (e shareExperiment) book(ctx context.Context, name string, work int64, seconds float64, share int64) (status api.Status, err error) {
	text, err := json.Marshal(standby.Application{Name: name, Configurations: []standby.Configuration{
		{Site: "here", Seconds: seconds, Command: []string{e.binary, SpinCommand, strconv.FormatInt(work, 10)}},
	}})
	if err != nil {
		return status, err
	}
	if _, err := client.Do[standby.Application](ctx, e.Client, "PUT", "/v1/applications/"+name, nil, text); err != nil {
		return status, err
	}
	ask := func(send func(context.Context, client.Offer) (api.Status, error), within float64) (api.Status, error) {
		offer, err := standby.Terms{Until: time.Now().Add(24 * time.Hour).Unix(), Within: within}.Offer(name, name)
		if err != nil {
			return api.Status{}, err
		}
		return send(ctx, client.Offer{Document: offer.XML()})
	}
	status, err = ask(e.Quote, 0)
	if err != nil {
		return status, err
	}
	least := status.Standby.Provisions[0]
	if least.Share == 0 {
		return status, errors.New("this machine cannot enforce shares: the experiment needs Linux, and a control group that it may write to")
	}
	return ask(e.Book, math.Ceil(1000*(least.Overhead()+(least.Compute+least.Margin)*float64(least.Share)/float64(share)))/1000)
}

func (e shareExperiment) load(ctx context.Context) (stop func(), err error) {
	const forever = 1 << 40
	var started []*exec.Cmd
	var rival api.Status
	stop = func() {
		for _, cmd := range started {
			_ = cmd.Process.Kill()
			_ = cmd.Wait() // which reports the kill
		}
		// A run outlives the service, so it is ended first.
		if _, err := e.Terminate(context.WithoutCancel(ctx), rival.ID); err == nil {
			time.Sleep(time.Second)
		}
	}
	for range 2 * runtime.NumCPU() {
		cmd := exec.CommandContext(ctx, e.binary, SpinCommand, fmt.Sprint(forever))
		if err := cmd.Start(); err != nil {
			return stop, err
		}
		started = append(started, cmd)
	}
	if runtime.NumCPU() == 1 {
		return stop, nil
	}
	rival, err = e.book(ctx, "rival", forever, time.Hour.Seconds(), 100)
	if err != nil {
		return stop, err
	}
	_, err = e.Trigger(ctx, rival.ID, "", nil)
	return stop, err
}

func (e shareExperiment) try(ctx context.Context, name string, work int64, seconds float64, share int64, runs int) (ShareTrial, error) {
	status, err := e.book(ctx, name, work, seconds, share)
	if err != nil {
		return ShareTrial{}, err
	}
	promised := status.Standby.Provisions[0]
	t := ShareTrial{Share: promised.Share, Runs: runs, Expected: promised.Compute, Bound: status.Standby.Within}
	var starts []float64
	var squares float64
	for range runs {
		run, err := e.Trigger(ctx, status.ID, "", nil)
		if err != nil {
			return t, err
		}
		time.Sleep(time.Duration(0.9 * promised.Compute * float64(time.Second))) // asking would take from it
		run, err = e.AwaitRun(ctx, status.ID, run.Number)
		if err != nil {
			return t, err
		}
		if run.Verdict == api.Met {
			t.Met++
		}
		took := run.Ended.Sub(run.Triggered).Seconds()
		starts = append(starts, run.Began.Sub(run.Triggered).Seconds())
		t.Mean += took / float64(runs)
		squares += took * took / float64(runs)
	}
	slices.Sort(starts)
	t.Deviation = math.Sqrt(max(0, squares-t.Mean*t.Mean)) / t.Mean
	t.Start = starts[runs/2]
	t.LatestStart = starts[runs-1]
	_, err = e.Terminate(ctx, status.ID)
	return t, err
}

// ShareChart plots promised and measured times against the share.
func ShareChart(trials []ShareTrial) plot.Chart {
	series := []plot.Series{{Name: "bound"}, {Name: "expected"}, {Name: "measured, idle"}, {Name: "measured, loaded"}}
	for _, t := range trials {
		add := func(i int, seconds float64) {
			series[i].Points = append(series[i].Points, plot.Point{float64(t.Share), seconds})
		}
		if t.Loaded {
			add(3, t.Mean)
			continue
		}
		add(0, t.Bound)
		add(1, t.Expected)
		add(2, t.Mean)
	}
	return plot.Chart{
		Name:   "standby",
		Title:  "Promised and measured time of a run",
		X:      plot.Axis{Label: "share (%)"},
		Y:      plot.Axis{Label: "seconds from the trigger"},
		Series: series,
	}
}
