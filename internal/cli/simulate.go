package cli

import "github.com/spf13/cobra"

func (c *console) simulateCommand() *cobra.Command {
	return groupCommand("simulate", "Run experiments, with no service",
		c.chainsCommand(),
		c.kDoubleCommand(),
		c.fitnessCommand(),
	)
}
