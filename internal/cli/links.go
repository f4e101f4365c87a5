package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/client"
)

func (c *console) consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "console",
		Short:   "Print a link that opens the web console, signed in",
		Long:    "Print a link that opens the web console, signed in as you. It works once, within ten minutes.",
		Example: "  parley console\n  parley console --calendar",
		Args:    cobra.NoArgs,
	}
	calendar := cmd.Flags().Bool("calendar", false, "print an address for a calendar program instead; the one before it stops working")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ask := (*client.Client).SignInLink
		if *calendar {
			ask = (*client.Client).CalendarLink
		}
		link, err := ask(connect(), cmd.Context())
		if err != nil {
			return err
		}
		return show(c, link, func(link client.Link) { fmt.Fprintln(c.out, printable(link.URL)) })
	}
	return cmd
}
