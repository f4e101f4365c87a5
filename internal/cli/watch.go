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

	"parley.example/parley/agreement/api"
)

func (c *console) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [ID]",
		Short: "Follow an agreement from its start to its end, or all of yours from now on",
		Long: "Prints each event as it happens. With --json, each is one line.\n" +
			"With an ID, it exits with 1 if the agreement is rejected, or if a task fails or is cancelled.",
		Example: "  parley watch " + sampleID + "\n  parley watch --type guarantee.",
		Args:    cobra.MaximumNArgs(1),
	}
	var shown api.EventFilter
	filterFlags(cmd, &shown)
	after := cmd.Flags().String("after", "", "with no ID: start after the event with this id; 0 gives all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter := shown
		from := cmp.Or(*after, "now")
		if len(args) > 0 {
			if args[0] == "" || *after != "" {
				return badInput{errors.New("give either an agreement's ID or --after")}
			}
			// The end must be seen, whichever types are shown.
			filter = api.EventFilter{Agreement: args[0]}
			from = ""
		}
		for e, err := range connect().Events(cmd.Context(), filter, from) {
			if errors.Is(err, context.Canceled) {
				break
			}
			if err != nil {
				return err
			}
			if len(shown.Types) == 0 || slices.ContainsFunc(shown.Types, func(t string) bool { return strings.HasPrefix(string(e.Type), t) }) {
				err = c.printEvent(cmd.Context(), e, len(args) == 0)
				if err != nil {
					return err
				}
			}
			if len(args) > 0 && e.Ends() {
				return outcomeOf(cmd.Context(), args[0])
			}
		}
		return nil
	}
	return cmd
}

func filterFlags(cmd *cobra.Command, filter *api.EventFilter) {
	cmd.Flags().StringSliceVar(&filter.Types, "type", nil, "only events whose type starts with this; may be repeated")
	cmd.Flags().BoolVar(&filter.Everyone, "everyone", false, "every client's events (for admins)")
}

// outcomeOf returns an error if the work of an agreement that has ended was not done.
func outcomeOf(ctx context.Context, id string) error {
	a, err := connect().Get(ctx, id)
	switch {
	case err != nil:
		return err
	case a.State == api.Rejected:
		return fmt.Errorf("the agreement was rejected: %s", a.Problem)
	case a.Bag != nil && a.Bag.Succeeded < a.Bag.Tasks && (a.Bag.Failed > 0 || a.Outcome != api.OutcomeDone):
		return fmt.Errorf("%d of %d tasks succeeded: see parley tasks %s", a.Bag.Succeeded, a.Bag.Tasks, a.ID)
	case a.Bag != nil: // what became of its blocks does not matter
		return nil
	}
	for _, t := range a.Tasks {
		// The tasks of a standby are only blocks, which may be replaced.
		lostItsPlace := t.Outcome == api.OutcomeFailed && a.Outcome == api.OutcomeFailed
		if !lostItsPlace && t.Phase != api.Failed && t.Phase != api.Cancelled {
			continue
		}
		failure := fmt.Sprintf("the task %q did not succeed: %s", t.Name, cmp.Or(t.Reason, string(t.Outcome)))
		if hasFailedRun(t) {
			failure += fmt.Sprintf("\nTo see what it printed: parley logs %s %s", a.ID, t.Name)
		}
		return errors.New(failure)
	}
	return nil
}

// hasFailedRun reports whether a task's program was run, and has failed.
func hasFailedRun(t api.TaskStatus) bool { return t.Phase == api.Failed && t.Attempts > 0 }

func (c *console) printEvent(ctx context.Context, e api.Event, withID bool) error {
	if c.json {
		data, err := json.Marshal(e)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(c.out, "%s\n", data)
		return err
	}
	line := fmt.Sprintf("%-20s  %s", e.Type, printable(describeEvent(ctx, e)))
	if withID {
		line = cmp.Or(c.listedID(e.Agreement), "-") + "  " + line
	}
	_, err := fmt.Fprintln(c.out, e.Time.Local().Format(time.DateTime)+"  "+line)
	return err
}

// describeEvent says what happened, with plain words in place of the standard's states.
func describeEvent(ctx context.Context, e api.Event) string {
	switch {
	case e.Guarantee != nil:
		return e.Guarantee.Name + " is " + guaranteeWords[e.Guarantee.State]
	case e.Violation != nil:
		return fmt.Sprintf("%s was violated by the %s: %s", e.Violation.Guarantee, describeParty(e.Violation.Party), localTimes(e.Violation.Evidence))
	case e.Assessment != nil:
		due := e.Assessment
		return fmt.Sprintf("%s has a %s: the %s owes %s", due.Guarantee, due.Kind, describeParty(due.Payer), due.Owed())
	case e.Type == api.StateChanged:
		return describeNewState(ctx, e.Agreement, api.State(e.Detail))
	}
	return localTimes(e.Detail)
}

func describeParty(party string) string {
	if party == api.ConsumerParty {
		return "client"
	}
	return "provider"
}

func describeNewState(ctx context.Context, id string, state api.State) string {
	if state.Terminating() {
		return "being cancelled"
	}
	if state != api.Complete {
		return string(api.ProgressOf(api.Status{State: state}))
	}
	// Only the agreement says whether its work succeeded.
	status, err := connect().Get(ctx, id)
	if err != nil {
		return "over" // it may be too old to have been kept
	}
	return string(status.Progress)
}
