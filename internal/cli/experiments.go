package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"parley.example/parley/conformance/experiments"
	"parley.example/parley/conformance/plot"
)

func (c *console) kDoubleCommand() *cobra.Command {
	return c.experimentCommand("kdouble", "Rerun Grid4All's experiments on the k-double auction", experiments.KDouble)
}

func (c *console) fitnessCommand() *cobra.Command {
	return c.experimentCommand("fitness", "Rerun the experiments on the fitness-enabled auction", experiments.Fitness)
}

func (c *console) experimentCommand(name, short string, run func(seed uint64) (*experiments.Report, error)) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	seed := cmd.Flags().Uint64("seed", 1, "the seed of all random inputs")
	plots := plotsFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		report, err := run(*seed)
		if err != nil {
			return err
		}
		if err := writePlots(*plots, report.Charts); err != nil {
			return err
		}
		return show(c, report, c.drawReport)
	}
	return cmd
}

func plotsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("plots", "", "write SVG plots to this `folder`")
}

// writePlots writes nothing if no folder is named.
func writePlots(dir string, charts []plot.Chart) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, chart := range charts {
		svg, err := chart.SVG()
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, chart.Name+".svg"), svg, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (c *console) drawReport(report *experiments.Report) {
	for _, t := range report.Tables {
		fmt.Fprintln(c.out, t.Title)
		c.drawRows(t.Text())
		fmt.Fprintln(c.out)
	}
	rows := [][]string{{"REPRODUCED", "THE PAPER FINDS", "MEASURED"}}
	for _, f := range report.Findings {
		rows = append(rows, []string{map[bool]string{true: "yes", false: "no"}[f.Reproduced], f.Claim, f.Measured})
	}
	c.drawRows(rows)
}
