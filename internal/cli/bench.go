package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/bench"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

func (c *console) benchCommand() *cobra.Command {
	return groupCommand("bench", "Measure speed and the length of plans",
		c.benchSlotTableCommand(), c.benchFitsCommand(), c.benchPlansCommand(), c.benchLargeCommand(), c.benchPSPLIBCommand(),
		c.benchAgreementsCommand(), c.benchHistoryCommand(), c.benchStandbyCommand(), c.benchOverloadCommand(), c.benchSoakCommand(),
		c.benchBreadthCommand())
}

// within returns an error if a flag's number is out of its range.
func within(flag string, n, least, most int) error {
	if n < least || n > most {
		return badInput{fmt.Errorf("--%s must be from %d to %d, not %d", flag, least, most, n)}
	}
	return nil
}

// showRows shows results as JSON or as a table. Tabs part the headings, and the cells of a row.
func showRows[T any](c *console, results []T, headings string, row func(T) string) error {
	return show(c, results, func(results []T) {
		rows := [][]string{strings.Split(headings, "\t")}
		for _, r := range results {
			rows = append(rows, strings.Split(row(r), "\t"))
		}
		c.drawRows(rows)
	})
}

func (c *console) benchSlotTableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "slottable",
		Short:   "Time the slot table, on the workload of Flux's planner",
		Example: "  parley bench slottable --spans 1000000",
		Args:    cobra.NoArgs,
	}
	spans := cmd.Flags().Int("spans", 100_000, "how many bookings the table holds")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := within("spans", *spans, 1, bench.MaxSpans); err != nil {
			return err
		}
		result, err := bench.MeasureSlotTable(*spans)
		if err != nil {
			return err
		}
		return show(c, result, func(r bench.SlotTable) {
			fmt.Fprintf(c.out, "earliest fit   %.3f µs\nadd            %.3f µs\nremove         %.3f µs\nbytes a span   %.0f\nsum of starts  %d\n",
				r.Fit, r.Add, r.Remove, r.BytesPerSpan, r.SumOfStarts)
		})
	}
	return cmd
}

func (c *console) benchFitsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fits",
		Short:   "Time the slot table with several resources and under churn, beside a flat array",
		Example: "  parley bench fits --spans 100",
		Args:    cobra.NoArgs,
	}
	spans := cmd.Flags().Int("spans", 10_000, "how many bookings the table holds")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := within("spans", *spans, 1, bench.MaxSpans); err != nil {
			return err
		}
		results, err := bench.MeasureFits(*spans)
		if err != nil {
			return err
		}
		return showRows(c, results, "EARLIEST FIT\tTABLE\tFLAT ARRAY", func(r bench.Fits) string {
			return fmt.Sprintf("%s\t%.3f µs\t%.3f µs", r.Case, r.Table, r.Flat)
		})
	}
	return cmd
}

func (c *console) showPlans(results []bench.Plan) error {
	headings := []string{"WORKFLOW", "SITES", "TASKS", "BOUND"}
	for _, o := range results[0].Efforts {
		headings = append(headings, strings.ToUpper(o.Effort), "FOUND IN")
	}
	return showRows(c, results, strings.Join(headings, "\t"), func(r bench.Plan) string {
		row := fmt.Appendf(nil, "%s\t%s\t%d\t%d s", printable(r.Workflow), r.Sites, r.Tasks, r.Bound)
		for _, o := range r.Efforts {
			row = fmt.Appendf(row, "\t%d s\t%.1f ms", o.Length, o.Planning)
		}
		return string(row)
	})
}

func (c *console) benchPlansCommand() *cobra.Command {
	return &cobra.Command{
		Use: "plans FILE...", Short: "Plan workflows at each effort; the fast plan is HEFT's", Example: "  parley bench plans montage.json", Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			results, err := bench.MeasurePlans(paths)
			if err != nil {
				return badInput{err}
			}
			return c.showPlans(results)
		},
	}
}

func (c *console) benchLargeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "large",
		Short:   "Plan large generated workflows",
		Example: "  parley bench large --tasks 1000 --effort best",
		Args:    cobra.NoArgs,
	}
	tasks := cmd.Flags().Int("tasks", workflow.MaxTasks, "how many tasks each has")
	nodes := cmd.Flags().Bool("nodes", false, "give the first site 1,024 nodes that are reserved whole")
	name := cmd.Flags().String("effort", "default", "the effort to set beside fast")
	cmd.RunE = func(*cobra.Command, []string) error {
		effort, err := plan.ParseEffort(*name)
		if err != nil {
			return badInput{err}
		}
		if err := within("tasks", *tasks, 1, workflow.MaxTasks); err != nil {
			return err
		}
		results, err := bench.MeasureLarge(*tasks, *nodes, effort)
		if err != nil {
			return err
		}
		return c.showPlans(results)
	}
	return cmd
}

func (c *console) benchPSPLIBCommand() *cobra.Command {
	return &cobra.Command{
		Use: "psplib DIR", Short: "Plan PSPLIB instances, and compare with their optima", Example: "  parley bench psplib j30", Args: cobra.ExactArgs(1),
		Long: "Plan every .sm file under a folder. A CSV file there gives the optima, in rows such as j301_1.sm,43.",
		RunE: func(_ *cobra.Command, args []string) error {
			results, err := bench.MeasurePSPLIB(args[0])
			if err != nil {
				return badInput{err}
			}
			return showRows(c, results, "EFFORT\tOPTIMAL\tMEAN GAP\tWORST GAP\tMEAN\tSLOWEST", func(r bench.PSPLIB) string {
				return fmt.Sprintf("%s\t%d of %d\t%.3f%%\t%.1f%%\t%.1f ms\t%.1f ms", r.Effort, r.Optimal, r.Instances, r.MeanGap, r.WorstGap, r.Mean, r.Slowest)
			})
		},
	}
}

// maxBookings bounds the load that a benchmark puts on its service.
const maxBookings = 1_000_000

func (c *console) benchAgreementsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "agreements", Short: "Time durable bookings over HTTP, on a service of its own, and Slurm's", Args: cobra.NoArgs,
		Example: "  parley bench agreements --booked 0,100000 --slurm cluster/slurm.conf",
	}
	booked := cmd.Flags().IntSlice("booked", []int{0, 10_000, 100_000}, "how many are booked before each run; Slurm gets at most 9,800")
	measured := cmd.Flags().Int("measured", 20_000, "how many bookings to time")
	file := cmd.Flags().String("workflow", "", "also time the booking of this `FILE`, in the midst of the others")
	conf := cmd.Flags().String("slurm", "", "also measure the throw-away cluster of 1,024 nodes with this slurm.conf `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := within("measured", *measured, 1, maxBookings)
		for _, n := range *booked {
			err = cmp.Or(err, within("booked", n, 0, maxBookings))
		}
		var document []byte
		if err == nil && *file != "" {
			document, err = os.ReadFile(*file)
		}
		var slurm *bench.Slurm
		if err != nil {
			return badInput{err}
		}
		if *conf != "" {
			slurm, err = bench.OpenSlurm(cmd.Context(), *conf)
			if err != nil {
				return badInput{err}
			}
		}
		results, err := measureAgreements(cmd.Context(), *booked, *measured, document, slurm)
		if err != nil {
			return err
		}
		return showRows(c, results, "SYSTEM\tBOOKED\tA SECOND\tMEDIAN\tP99\tMEMORY\tWORKFLOW", func(r bench.Agreements) string {
			return fmt.Sprintf("%s\t%d\t%.0f\t%.1f ms\t%.1f ms\t%s\t%s", r.System, r.Booked, r.PerSecond, r.Median, r.P99, ifMeasured(r.PeakMB, "MB"), ifMeasured(r.Workflow, "ms"))
		})
	}
	return cmd
}

func ifMeasured(value float64, unit string) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f %s", value, unit)
}

func measureAgreements(ctx context.Context, booked []int, measured int, document []byte, slurm *bench.Slurm) ([]bench.Agreements, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var results []bench.Agreements
	var capped []int
	for _, n := range booked {
		result, err := bench.MeasureAgreements(ctx, binary, n, measured, document)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
		if slurm != nil {
			capped = append(capped, min(n, bench.MaxSlurmBooked))
		}
	}
	for _, n := range slices.Compact(capped) {
		result, err := slurm.Measure(ctx, n)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

func (c *console) benchHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "Time calls before and after many agreements have finished",
		Example: "  parley bench history",
		Args:    cobra.NoArgs,
	}
	booked := cmd.Flags().Int("booked", 10_000, "how many bookings the ten sites hold")
	finished := cmd.Flags().Int("finished", 100_000, "how many more are made and ended")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		binary, err := os.Executable()
		err = cmp.Or(err, within("booked", *booked, 1, maxBookings), within("finished", *finished, 0, maxBookings))
		if err != nil {
			return err
		}
		results, err := bench.MeasureHistory(cmd.Context(), binary, *booked, *finished)
		if err != nil {
			return err
		}
		return showRows(c, results, "FINISHED\tQUOTE\tBOOKING\tA WEEK'S SLOTS", func(r bench.History) string {
			return fmt.Sprintf("%d\t%.3f ms\t%.3f ms\t%.3f ms", r.Finished, r.Quote, r.Booking, r.Slots)
		})
	}
	return cmd
}
