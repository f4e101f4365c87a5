package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func allFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("all", false, "draw every task, however many")
}

func (c *console) showAgreement(status api.Status, all bool) error {
	return show(c, status, func(status api.Status) { c.drawTimeline(status, all) })
}

func (c *console) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "show ID",
		SuggestFor: []string{"status"},
		Short:      "Draw an agreement's schedule, and say how it stands",
		Example:    "  parley show " + sampleID + " --xml",
		Args:       cobra.ExactArgs(1),
	}
	all := allFlag(cmd)
	xml := cmd.Flags().Bool("xml", false, "print the agreement as WS-Agreement XML")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		service := connect()
		status, err := service.Get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if !*xml {
			if err := c.showAgreement(status, *all); err != nil {
				return err
			}
			return c.showFiles(cmd.Context(), service, status, *all)
		}
		document, err := service.Properties(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		_, err = c.out.Write(document)
		return err
	}
	return cmd
}

func (c *console) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel ID",
		Short:   "End an agreement or a hold, and release what it holds",
		Example: "  parley cancel " + sampleID,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := connect().Terminate(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(c, status, func(status api.Status) {
				fmt.Fprintf(c.out, "%s is %s.\n", status.ID, status.State)
				for _, t := range status.Tasks {
					if t.ReservationState == api.ReleasePending {
						fmt.Fprintf(c.out, "%s at %s: release pending; it is retried until the site answers.\n", printable(t.Reservation), t.Site)
					}
				}
			})
		},
	}
}

func (c *console) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [WORD...]",
		Short: "List your agreements, or those whose names have some words",
		Long: "List your agreements, or those whose names have some words.\n\n" +
			"On a terminal it prints the end of each id, which the other commands take. To a pipe or a file it prints whole ids.",
		Example: "  parley list\n  parley list forecast",
	}
	everyone := cmd.Flags().Bool("everyone", false, "list every client's agreements (for admins)")
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		all, err := client.Collect(connect().Search(cmd.Context(), strings.Join(words, " "), *everyone))
		if err != nil {
			return err
		}
		return show(c, api.Page[api.Status]{Items: all}, func(api.Page[api.Status]) {
			if len(all) == 0 && len(words) > 0 {
				fmt.Fprintln(c.out, "No agreement has such a name.")
				return
			}
			if len(all) == 0 {
				fmt.Fprintln(c.out, "No agreements. Make one with \"parley book\".")
				return
			}
			t := newTable(c.out, "ID", "STATE", "OWNER", "START", "END", "TASKS", "NAME")
			for _, s := range all {
				state := string(s.Progress)
				if s.Problem != "" && s.Outcome != api.OutcomeFailed && s.Outcome != api.OutcomeCancelled {
					state += " (!)"
				}
				s = asItHappened(s)
				t.row(c.listedID(s.ID), state, s.Owner, shortTime(s.Start), shortTime(s.End), describeTally(s), cmp.Or(s.Name, "-"))
			}
			t.flush()
		})
	}
	return cmd
}
