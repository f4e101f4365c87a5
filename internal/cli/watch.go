package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
)

func (c *console) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch [ID]",
		Short:   "Follow an agreement from its start to its end, or all of yours from now on",
		Long:    "Prints each event as it happens. With --json, each is one line.",
		Example: "  parley watch " + sampleID + "\n  parley watch --type guarantee.",
		Args:    cobra.MaximumNArgs(1),
	}
	types := cmd.Flags().StringSlice("type", nil, "only events whose type starts with this; may be repeated")
	everyone := cmd.Flags().Bool("everyone", false, "every client's events (for admins)")
	after := cmd.Flags().String("after", "", "with no ID: start after the event with this id; 0 gives all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, from := agreement.EventFilter{Types: *types, Everyone: *everyone}, cmp.Or(*after, "now")
		if len(args) > 0 {
			if args[0] == "" || *after != "" {
				return badInput{errors.New("give either an agreement's ID or --after")}
			}
			// The end must be seen, whichever types are shown.
			filter, from = agreement.EventFilter{Agreement: args[0]}, ""
		}
		for e, err := range connect().Events(cmd.Context(), filter, from) {
			if errors.Is(err, context.Canceled) {
				break
			}
			if err == nil && (len(*types) == 0 || slices.ContainsFunc(*types, func(t string) bool { return strings.HasPrefix(string(e.Type), t) })) {
				err = c.printEvent(e, len(args) == 0)
			}
			if err != nil || len(args) > 0 && e.Ends() {
				return err
			}
		}
		return nil
	}
	return cmd
}

func (c *console) printEvent(e agreement.Event, withID bool) error {
	line := fmt.Sprintf("%-20s  %s", e.Type, printable(e.Detail))
	if withID {
		line = cmp.Or(e.Agreement, "-") + "  " + line
	}
	if line = e.Time.Local().Format(time.DateTime) + "  " + line; c.json {
		data, err := json.Marshal(e)
		if err != nil {
			return err
		}
		line = string(data)
	}
	_, err := fmt.Fprintln(c.out, line)
	return err
}
