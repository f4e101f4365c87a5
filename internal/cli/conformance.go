package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/conformance/suite"
)

func (c *console) conformanceCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "conformance",
		Short: "Check a running service's WS-Agreement, over REST and SOAP",
		Long: "Checks the service at PARLEY_URL from outside, and prints a line for each requirement. Exit status 1 means that one failed.\n\n" +
			"It books single cores for a minute or two, a month or more ahead, and terminates them all before it ends.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var results api.Page[suite.Result]
			counts := map[suite.Verdict]int{}
			trust, _ := serviceTLS() // no command starts if it fails
			err := suite.Run(cmd.Context(), serviceURL(), serviceToken(), trust, func(r suite.Result) {
				results.Items = append(results.Items, r)
				counts[r.Verdict]++
				if !c.json {
					c.printResult(r)
				}
			})
			if err != nil {
				return err
			}
			err = show(c, results, func(api.Page[suite.Result]) {
				fmt.Fprintf(c.out, "%d passed, %d failed, %d skipped\n", counts[suite.Pass], counts[suite.Fail], counts[suite.Skip])
			})
			if err != nil {
				return err
			}
			if counts[suite.Fail] > 0 {
				return fmt.Errorf("the service fails %d of %d requirements", counts[suite.Fail], len(results.Items))
			}
			return nil
		},
	}
}

func (c *console) printResult(r suite.Result) {
	line := fmt.Sprintf("%s  %-28s  %s", r.Verdict, r.ID, r.Requirement)
	if r.Reason != "" {
		line += ": " + r.Reason
	}
	fmt.Fprintln(c.out, printable(line))
}
