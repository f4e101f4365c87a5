package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func (c *console) measureCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "measure ID NAME=VALUE...",
		Short:   "Send one measurement, and say how the guarantees then stand",
		Long:    "A VALUE that is not a number, true or false is sent as a string. So is one in double quotes.",
		Example: "  parley measure " + sampleID + " latency=250",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, err := readMeasurement(args[1:])
			if err != nil {
				return badInput{err}
			}
			status, err := connect().Measure(cmd.Context(), args[0], m)
			if err != nil {
				return err
			}
			return show(c, status, func(status api.Status) {
				t := newTable(c.out, "GUARANTEE", "STATE")
				for _, g := range status.Guarantees {
					t.row(g.Name, string(g.State))
				}
				t.flush()
			})
		},
	}
}

func readMeasurement(pairs []string) (m agreement.Measurement, err error) {
	m.Values = map[string]jsontext.Value{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || m.Values[name] != nil {
			return m, fmt.Errorf("%q is not NAME=VALUE with a name of its own", pair)
		}
		if n, err := strconv.ParseFloat(text, 64); err == nil && !jsontext.Value(text).IsValid() {
			text = strconv.FormatFloat(n, 'g', -1, 64) // JSON has no .5 or +1
		}
		m.Values[name] = jsontext.Value(text)
		if !m.Values[name].IsValid() {
			m.Values[name], err = json.Marshal(text)
			if err != nil {
				return m, err
			}
		}
	}
	return m, nil
}

func (c *console) violationsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "violations ID",
		Short:   "List the times that an agreement's guarantees were broken, and by whom",
		Example: "  parley violations " + sampleID,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return showAll(c, connect().Violations(cmd.Context(), args[0]), "No violations.",
				[]string{"TIME", "GUARANTEE", "AT FAULT", "PENALTY", "EVIDENCE"}, func(v api.Violation) []string {
					var owed []string
					for _, p := range v.Penalties {
						owed = append(owed, p.Owed())
					}
					return []string{fullTime(v.Time), v.Guarantee, v.Party, cmp.Or(strings.Join(owed, ", "), "-"), v.Evidence}
				})
		},
	}
}

func (c *console) assessmentsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "assessments ID",
		Short:   "List the penalties and rewards that have fallen due",
		Example: "  parley assessments " + sampleID,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return showAll(c, connect().Assessments(cmd.Context(), args[0]), "No penalties or rewards.",
				[]string{"TIME", "GUARANTEE", "KIND", "PAYER", "OWED", "POSTED", "FOR"}, func(a api.Assessment) []string {
					return []string{fullTime(a.Time), a.Guarantee, string(a.Kind), a.Payer, a.Owed(), a.Posted.String(), a.Interval}
				})
		},
	}
}

// showAll prints a list as a table, or none if it is empty.
func showAll[T any](c *console, items func(func(T, error) bool), none string, heading []string, row func(T) []string) error {
	all, err := client.Collect(items)
	if err != nil {
		return err
	}
	return show(c, api.Page[T]{Items: all}, func(api.Page[T]) {
		if len(all) == 0 {
			fmt.Fprintln(c.out, none)
			return
		}
		t := newTable(c.out, heading...)
		for _, item := range all {
			t.row(row(item)...)
		}
		t.flush()
	})
}
