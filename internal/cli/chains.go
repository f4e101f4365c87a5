package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/chains"
	"parley.example/parley/conformance/swf"
)

func (c *console) chainsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "chains --trace FILE",
		Short:   "Replay a job log, to see what reservations gain and what they cost the queue",
		Example: "  parley simulate chains --trace SDSC-SP2-1998-4.2-cln.swf.gz\n  parley simulate chains --trace ours.swf --sites 1 --cpus 32,256 --every 6h",
		Args:    cobra.NoArgs,
	}
	o := chains.Defaults()
	flags := cmd.Flags()
	trace := flags.String("trace", "", "a `file` in the Standard Workload Format, gzipped or not; - for standard input")
	plots := plotsFlag(cmd)
	flags.IntVar(&o.Sites, "sites", o.Sites, "how many sites; each replays its own stretch of the log")
	flags.Int64Var(&o.SiteCPUs, "site-cpus", 0, "the size of each site (default: that of the log's machine)")
	flags.Int64SliceVar(&o.CPUs, "cpus", nil, "the `sizes` of task to try (default 8,16,32,64)")
	flags.Int64SliceVar(&o.Minutes, "minutes", o.Minutes, "the `lengths` of task to try")
	flags.DurationVar(&o.Every, "every", o.Every, "the time between chains")
	flags.IntVar(&o.Runs, "runs", o.Runs, "how many replays to average, each with the chains arriving at other times")
	flags.Uint64Var(&o.Seed, "seed", 0, "shift each run's chains at random, not evenly")
	flags.BoolVar(&o.YieldToAll, "yield-to-all", false, "make moves leave room for jobs queued after the chain, too")
	flags.DurationVar(&o.MinGain, "min-gain", 2*time.Minute, "the least that a move must gain")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := c.readTrace(*trace)
		if err != nil {
			return badInput{err}
		}
		e, err := chains.New(log, o)
		if err != nil {
			return badInput{err}
		}
		c.describeTrace(log, e)
		results, err := e.Run(cmd.Context(), progressBar(c.err))
		if err != nil {
			return err
		}
		if err := writePlots(*plots, e.Charts(results)); err != nil {
			return err
		}
		return show(c, slices.Concat(results...), func([]chains.Cell) { c.drawChains(results) })
	}
	return cmd
}

func (c *console) readTrace(path string) (*swf.Log, error) {
	if path == "" {
		return nil, errors.New("name a log in the Standard Workload Format with --trace")
	}
	source, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	log, err := swf.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return log, nil
}

// describeTrace says what is replayed, and what had to be assumed.
func (c *console) describeTrace(log *swf.Log, e *chains.Experiment) {
	var guessed, overran int
	for _, j := range log.Jobs {
		if j.Guessed {
			guessed++
		} else if j.Overran {
			overran++
		}
	}
	fmt.Fprintf(c.err, "Jobs: %d. Sites: %d, of %d CPUs, each replaying %s. Runs: %d. Chains in each: %d.\n",
		len(log.Jobs), e.Sites, e.SiteCPUs, describeLength(time.Duration(e.Stretch)*time.Second), e.Runs, e.Chains)
	for _, note := range []struct {
		text  string
		count int
	}{
		{"Left out, as they never ran or lack a time or size", log.Skipped},
		{"Left out, as they are wider than a site", e.TooWide},
		{"Given their runtime as their estimate, as they have none", guessed},
		{"Ended at their estimate, which they overran", overran},
	} {
		if note.count > 0 {
			fmt.Fprintf(c.err, "%s: %d.\n", note.text, note.count)
		}
	}
}

func (c *console) drawChains(results chains.Results) {
	cells := [][]string{{"CPUS", "MINUTES"}}
	for _, cell := range results[0] {
		cells = append(cells, []string{fmt.Sprint(cell.CPUs), fmt.Sprint(cell.Minutes)})
	}
	means := [][]string{{"STRATEGY", "TURNAROUND", "MEAN GAIN", "LEAST GAIN", "OTHER JOBS WAIT", "PROMISES MISSED"}}
	for _, row := range results {
		mean, least := chains.Summary(row)
		cells[0] = append(cells[0], strings.ToUpper(mean.Strategy))
		for i, cell := range row {
			cells[i+1] = append(cells[i+1], fmt.Sprintf("%.1f (%.2f)", cell.Turnaround, cell.Wait))
		}
		means = append(means, []string{
			mean.Strategy, fmt.Sprintf("%.1f h", mean.Turnaround), fmt.Sprintf("%.1f%%", mean.Gain),
			fmt.Sprintf("%.1f%%", least), fmt.Sprintf("%.2f h", mean.Wait), fmt.Sprint(mean.Missed),
		})
	}
	fmt.Fprintln(c.out, "Turnaround of a chain (and wait of other jobs), in hours")
	c.drawRows(cells)
	fmt.Fprintln(c.out)
	c.drawRows(means)
	fmt.Fprintf(c.out, "\nWith no chains, other jobs wait %.2f h.\n", results[0][0].WaitAlone)
}

// progressBar returns a function that redraws a bar on a terminal, and erases it at the end.
func progressBar(w io.Writer) func(done, total int) {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return func(done, total int) {
				const width = 40
				fmt.Fprintf(w, "\r[%-*s] %d/%d", width, strings.Repeat("#", width*done/total), done, total)
				if done == total {
					fmt.Fprint(w, "\r\x1b[K")
				}
			}
		}
	}
	return func(int, int) {}
}
