package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow/importer"
)

// problemOf returns the refusal in an error, whether it is the service's or this program's own. It is nil if there is none.
func problemOf(err error) *agreement.Problem {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok {
		return fault.Problem()
	}
	problem, _ := errors.AsType[*agreement.Problem](err)
	return problem
}

// describeRefusal words a refusal for the user of a command.
func (c *console) describeRefusal(problem *agreement.Problem, command *cobra.Command) string {
	if problem.Line > 0 {
		return localTimes(problem.Detail)
	}
	cause := localTimes(strings.TrimPrefix(problem.Detail, problem.Place+": "))
	if problem.Late != nil {
		cause = describeLateness(problem.Late)
	}
	if place := c.placeAsWritten(problem.Place, command); place != "" {
		cause = place + ": " + cause
	}
	return c.inUsersNames(cause)
}

// inUsersNames rewords a message that starts with a name of Parley's for the work, which the user never wrote.
func (c *console) inUsersNames(message string) string {
	if cause, found := strings.CutPrefix(message, "the bag: "); found && c.wroteScript {
		return "the job array: " + cause
	}
	if c.unnamedTask == "" {
		return message
	}
	return strings.TrimPrefix(message, fmt.Sprintf("task %q: ", c.unnamedTask))
}

// placeAsWritten returns the flag or the field that the user wrote, for the place of a refusal.
func (c *console) placeAsWritten(place string, command *cobra.Command) string {
	if !c.wroteXML {
		place = importer.PlaceAsWritten(place)
	}
	flags := []string{strings.ReplaceAll(place, "_", "-")}
	if place == importer.WindowPlace {
		flags = []string{"not-before", "by"}
	}
	flags = slices.DeleteFunc(flags, func(name string) bool { return !command.Flags().Changed(name) })
	if len(flags) > 0 {
		return "--" + strings.Join(flags, " or --")
	}
	return place
}

// describeLateness says by how much a deadline would be missed, and then gives a line to each cause.
func describeLateness(late *api.Lateness) string {
	excess := api.FormatLength(late.End.Unix() - late.Deadline.Unix())
	lines := []string{fmt.Sprintf("it would end at %s, which is %s after its deadline of %s", messageTime(late.End), excess, messageTime(late.Deadline))}
	if late.WaitsFor != "" {
		lines = append(lines, fmt.Sprintf("it waits for %q, which cannot start sooner:", late.WaitsFor))
	}
	for _, obstacle := range late.Obstacles {
		lines = append(lines, obstacle.Describe(messageTime))
	}
	for _, remark := range late.Remarks {
		lines = append(lines, localTimes(remark))
	}
	return strings.Join(lines, "\n  ")
}

// adviceOn says what the user of a command can do about a refusal. It may be empty.
func adviceOn(problem *agreement.Problem, command *cobra.Command) string {
	takes := func(flag string) bool { return command.Flags().Lookup(flag) != nil && !command.Flags().Changed(flag) }
	missing := strings.ReplaceAll(problem.Missing.Parameter, "_", "-")
	switch {
	case problem.Alternative != nil && takes("or-later"):
		return "To book that, add --or-later."
	case problem.Alternative != nil && command.Name() == "quote":
		return "To book that, use parley book with --or-later."
	case missing == "default-runtime" && takes(missing):
		return "Give a default with --default-runtime, or measured runtimes with --runtimes."
	case missing == "for" && takes(missing) && takes("default-runtime"):
		return "You can also give it with --for, or an estimate with --default-runtime."
	case missing != "" && takes(missing):
		return fmt.Sprintf("You can also give it with --%s.", missing)
	case problem.Code == agreement.Unauthenticated && cmp.Or(os.Getenv("PARLEY_TOKEN"), os.Getenv("PARLEY_CERT_FILE")) == "":
		return "Set PARLEY_TOKEN to your token."
	}
	return ""
}
