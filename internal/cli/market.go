package cli

import "github.com/spf13/cobra"

func (c *console) marketCommand() *cobra.Command {
	return groupCommand("market", "Buy and sell capacity at auctions",
		c.clearCommand(),
	)
}
