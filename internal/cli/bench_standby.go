package cli

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/bench"
	"parley.example/parley/conformance/plot"
)

func (c *console) benchStandbyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "standby", Short: "Set promised beside measured times of a real program, at each share, idle and under load",
		Example: "  sudo parley bench standby --plots plots", Args: cobra.NoArgs,
	}
	runs := cmd.Flags().Int("runs", 25, "how many at each share")
	length := cmd.Flags().Duration("length", time.Second/2, "how long the program takes on a whole core")
	plots := plotsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := within("runs", *runs, 1, 10_000); err != nil {
			return err
		}
		binary, err := os.Executable()
		if err != nil {
			return err
		}
		trials, err := bench.MeasureShares(cmd.Context(), binary, *length, *runs)
		if err != nil {
			return err
		}
		if err := writePlots(*plots, []plot.Chart{bench.ShareChart(trials)}); err != nil {
			return err
		}
		return showRows(c, trials, "LOADED\tSHARE\tBOUND\tEXPECTED\tMEASURED\tDEVIATION\tIN TIME\tSTART\tLATEST START", func(t bench.ShareTrial) string {
			return fmt.Sprintf("%t\t%d%%\t%.2f s\t%.2f s\t%.2f s\t%.1f%%\t%d of %d\t%.0f ms\t%.0f ms",
				t.Loaded, t.Share, t.Bound, t.Expected, t.Mean, 100*t.Deviation, t.Met, t.Runs, 1000*t.Start, 1000*t.LatestStart)
		})
	}
	return cmd
}

func (c *console) spinCommand() *cobra.Command {
	return &cobra.Command{Use: bench.SpinCommand + " THOUSANDS", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		thousands, err := strconv.ParseInt(args[0], 10, 64)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.out, "%x\n", bench.Spin(cmd.Context(), thousands))
		return nil
	}}
}
