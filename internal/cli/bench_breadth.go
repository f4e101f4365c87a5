package cli

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/bench"
)

func (c *console) benchBreadthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "breadth [SUBJECT...]", Short: "Measure each feature through each interface, on an input and on one ten times as large",
		Long:    "The subjects are " + strings.Join(bench.Subjects(), ", ") + ". The default is all of them.",
		Example: "  parley bench breadth bag programs", ValidArgs: bench.Subjects(), Args: cobra.OnlyValidArgs,
	}
	percent := cmd.Flags().Int("percent", 100, "the inputs' sizes, as a share of the usual ones")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		binary, err := os.Executable()
		if err := cmp.Or(err, within("percent", *percent, 1, 100)); err != nil {
			return err
		}
		if len(names) == 0 {
			names = bench.Subjects()
		}
		results, err := bench.MeasureBreadth(cmd.Context(), binary, names, float64(*percent)/100)
		if err != nil {
			return err
		}
		return showRows(c, results, "FEATURE\tVIA\tSIZE\tMS\tAT 10×\tRATIO\tMB\tAT 10×\tRATIO", func(g bench.Growth) string {
			return fmt.Sprintf("%s\t%s\t%d\t%.1f\t%.1f\t%.1f\t%.2f\t%.2f\t%.1f", g.Feature, g.Via, g.Size,
				g.Small.Millis, g.Large.Millis, g.Large.Millis/g.Small.Millis, g.Small.MB, g.Large.MB, g.Large.MB/g.Small.MB)
		})
	}
	return cmd
}

func (c *console) meteredCommand() *cobra.Command {
	return &cobra.Command{Use: bench.MeteredCommand + " COMMAND...", Hidden: true, DisableFlagParsing: true, RunE: func(cmd *cobra.Command, args []string) error {
		root := cmd.Root()
		root.SetArgs(args)
		if err := root.ExecuteContext(cmd.Context()); err != nil {
			return err
		}
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Fprint(c.err, "\n", memory.TotalAlloc)
		return nil
	}}
}
