package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/bench"
)

// strain shows the samples of a run on this binary, as they come.
func (c *console) strain(length time.Duration, run func(binary string, report func(bench.Sample)) error) error {
	binary, err := os.Executable()
	if err := cmp.Or(err, within("for", int(length.Seconds()), 1, 24*60*60)); err != nil {
		return err
	}
	var all []bench.Sample
	err = run(binary, func(s bench.Sample) {
		all = append(all, s)
		if c.json {
			return
		}
		if len(all) == 1 {
			fmt.Fprintln(c.out, "SECONDS  SERVED/S  REFUSED/S  REFUSAL MS P50/P99  BYSTANDER MS P50/P99  HEAP MB  RESIDENT MB  STORE MB  GOROUTINES")
		}
		fmt.Fprintf(c.out, "%7.0f  %8.0f  %9.0f  %10.1f/%-7.1f  %12.1f/%-7.1f  %7.1f  %11.1f  %8.1f  %10d\n", s.Seconds, s.Served, s.Refused,
			s.Refusal.Median, s.Refusal.P99, s.Bystander.Median, s.Bystander.P99, s.HeapMB, s.ResidentMB, s.StoreMB, s.Goroutines)
	})
	if err != nil {
		return err
	}
	return show(c, all, func([]bench.Sample) {})
}

func (c *console) benchOverloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "overload",
		Short:   "Send a service more than it can serve, and watch its memory and refusals",
		Example: "  parley bench overload --for 1m",
		Args:    cobra.NoArgs,
	}
	length := cmd.Flags().Duration("for", 30*time.Second, "how long")
	heavy := cmd.Flags().Int("clients", 4, "how many clients send the load")
	times := cmd.Flags().Int("times", 10, "the load, as a multiple of what the service can serve")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(within("clients", *heavy, 1, 100), within("times", *times, 1, 100)); err != nil {
			return err
		}
		return c.strain(*length, func(binary string, report func(bench.Sample)) error {
			capacity, err := bench.MeasureOverload(cmd.Context(), binary, *length, *heavy, *times, report)
			if err != nil {
				return err
			}
			fmt.Fprintf(c.err, "Without overload it served %.0f a second.\n", capacity)
			return err
		})
	}
	return cmd
}

func (c *console) benchSoakCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "soak",
		Short:   "Book and end agreements under a short retention, and watch for growth",
		Example: "  parley bench soak --for 20m",
		Args:    cobra.NoArgs,
	}
	length := cmd.Flags().Duration("for", time.Minute, "how long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.strain(*length, func(binary string, report func(bench.Sample)) error {
			return bench.MeasureSoak(cmd.Context(), binary, *length, report)
		})
	}
	return cmd
}
