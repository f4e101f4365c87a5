// Package chains replays a job log on simulated batch sites, and sends chains of
// three tasks through them, with and without reservations. The bookings and moves
// are those of Parley's own planner. The same inputs give the same results.
package chains

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/conformance/plot"
)

// Cell is the result of one strategy for one shape of chain, over all runs.
type Cell struct {
	Strategy   string  `json:"strategy"`
	CPUs       int64   `json:"cpus"`
	Minutes    int64   `json:"minutes"`
	Turnaround float64 `json:"turnaround_h"`
	// Gain is the share of best effort's turnaround that is saved.
	Gain float64 `json:"gain_percent"`
	// Wait is the mean wait of the log's jobs. WaitAlone is their mean wait when there are no chains.
	Wait      float64 `json:"background_wait_h"`
	WaitAlone float64 `json:"background_wait_alone_h"`
	// Missed counts the tasks that ended later than they were first booked to.
	Missed int `json:"promises_missed"`
}

// Results has a row for each strategy, and in it a cell for each shape.
type Results [][]Cell

// Run replays every cell, on all cores. It calls progress after each replay,
// from one goroutine at a time.
func (e *Experiment) Run(ctx context.Context, progress func(done, total int)) (Results, error) {
	alone := e.newReplay(strategies[0])
	if err := alone.run(ctx); err != nil {
		return nil, err
	}
	results := make(Results, len(strategies))
	for i, s := range strategies {
		for _, minutes := range e.Minutes {
			for _, cpus := range e.CPUs {
				results[i] = append(results[i], Cell{Strategy: s.name, CPUs: cpus, Minutes: minutes, WaitAlone: hours(alone.waits, alone.jobs)})
			}
		}
	}
	var mu sync.Mutex
	shapes := len(results[0])
	done := 0
	sums := make([]outcome, shapes*len(strategies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for n := range e.Runs * len(sums) {
		group.Go(func() error {
			run := n / len(sums)
			k := n % len(sums)
			r := e.newReplay(strategies[k/shapes])
			cell := &results[k/shapes][k%shapes]
			sum := &sums[k]
			r.workflow = r.newWorkflow(cell.CPUs, cell.Minutes)
			r.arrivals = e.arrivals(run)
			if err := r.run(ctx); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			*sum = outcome{sum.turnarounds + r.turnarounds, sum.chains + r.chains, sum.waits + r.waits, sum.jobs + r.jobs, sum.missed + r.missed}
			cell.Turnaround = hours(sum.turnarounds, sum.chains)
			cell.Wait = hours(sum.waits, sum.jobs)
			cell.Missed = sum.missed
			done++
			progress(done, e.Runs*len(sums))
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, row := range results {
		for i := range row {
			row[i].Gain = 100 * (1 - row[i].Turnaround/results[0][i].Turnaround)
		}
	}
	return results, nil
}

func hours(seconds, count int64) float64 { return float64(seconds) / float64(max(1, count)) / 3600 }

// Summary returns the mean of a strategy's cells with the sum of their missed
// promises, and the least gain among them.
func Summary(row []Cell) (mean Cell, leastGain float64) {
	mean = Cell{Strategy: row[0].Strategy, WaitAlone: row[0].WaitAlone}
	leastGain = row[0].Gain
	for _, c := range row {
		n := float64(len(row))
		mean.Turnaround += c.Turnaround / n
		mean.Gain += c.Gain / n
		mean.Wait += c.Wait / n
		mean.Missed += c.Missed
		leastGain = min(leastGain, c.Gain)
	}
	return mean, leastGain
}

// Charts plots the turnaround and the other jobs' wait, for each length of task.
func (e *Experiment) Charts(results Results) (charts []plot.Chart) {
	for m, minutes := range e.Minutes {
		chart := func(name, title string, value func(Cell) float64) plot.Chart {
			c := plot.Chart{
				Name: fmt.Sprint(name, "-", minutes), Title: fmt.Sprintf("%s, with tasks of %d minutes", title, minutes),
				X: plot.Axis{Label: "CPUs of a task"}, Y: plot.Axis{Label: "hours"},
			}
			for _, row := range results {
				series := plot.Series{Name: row[0].Strategy}
				for _, cell := range row[m*len(e.CPUs):][:len(e.CPUs)] {
					series.Points = append(series.Points, plot.Point{float64(cell.CPUs), value(cell)})
				}
				c.Series = append(c.Series, series)
			}
			return c
		}
		charts = append(charts,
			chart("turnaround", "Turnaround of a chain", func(c Cell) float64 { return c.Turnaround }),
			chart("wait", "Wait of other jobs", func(c Cell) float64 { return c.Wait }))
	}
	return charts
}
