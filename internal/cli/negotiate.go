package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/workflow/importer"
)

const sampleID = "01948c6e-5a3b-7c1d-9e2f-0a1b2c3d4e5f"

func (c *console) holdCommand() *cobra.Command {
	var keep string
	cmd := c.offerCommand(&cobra.Command{
		Use:     "hold [FILE]",
		Short:   "Reserve a workflow for a short time, until you accept it",
		Example: "  parley hold workflow.json --keep 5m",
	}, func(ctx context.Context, offer client.Offer) (api.Status, error) {
		length, err := importer.ParseLength(keep)
		if err != nil {
			return api.Status{}, badInput{fmt.Errorf("--keep: %w", err)}
		}
		return connect().Hold(ctx, offer, length)
	})
	cmd.Flags().StringVar(&keep, "keep", "60s", "how long the hold lasts, as a `LENGTH`")
	return cmd
}

func (c *console) negotiateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "negotiate [FILE]",
		Short:   "Ask for counter-offers: later, smaller or elsewhere",
		Long:    "Ask for counter-offers: later, smaller or elsewhere. Take one with \"parley accept\".\n\n" + formats,
		Example: "  parley negotiate --nodes 64 --for 2h --site alpha --by +3h --hold 2m",
		Args:    fileOrCommand,
	}
	query := offerFlags(cmd.Flags())
	cmd.Flags().Var(parameter{query, "hold", "LENGTH"}, "hold", "hold each counter-offer for this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		offer, err := c.readOffer(cmd, args, query)
		if err != nil {
			return err
		}
		n, err := connect().Negotiate(cmd.Context(), offer)
		if err != nil {
			return err
		}
		if last := n.Offers[len(n.Offers)-1]; last.State == agreement.Declined {
			code, cause, _ := strings.Cut(last.Reason, ": ")
			return agreement.Code(code).Fault("%s", cause)
		}
		return show(c, n, c.drawAnswers)
	}
	return cmd
}

func (c *console) drawAnswers(n agreement.Negotiation) {
	for i, o := range n.Offers[1:] {
		heading := fmt.Sprintf("%d. %s", i+1, cmp.Or(o.Concession, "as asked"))
		if o.Reason != "" {
			heading += ": " + c.inUsersNames(localTimes(o.Reason))
		}
		fmt.Fprintln(c.out, printable(heading))
		c.drawSchedule(*o.Plan, false)
		fmt.Fprintf(c.out, "Until %s: parley accept %s\n\n", fullTime(o.Expires), o.ID)
	}
}

func (c *console) acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "accept ID",
		Short:   "Make an agreement of a hold or a counter-offer",
		Example: "  parley accept " + sampleID,
		Args:    cobra.ExactArgs(1),
	}
	all := allFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var status api.Status
		if negotiation, _, isOffer := strings.Cut(args[0], "."); isOffer {
			status, err = connect().AcceptOffer(cmd.Context(), negotiation, args[0])
		} else {
			status, err = connect().Accept(cmd.Context(), args[0])
		}
		if err != nil {
			return err
		}
		return c.showAgreement(status, *all)
	}
	return cmd
}

// revisionCommand returns a command that renegotiates the agreement in its first
// argument, with the change that describe makes of the others.
func (c *console) revisionCommand(cmd *cobra.Command, query url.Values, describe func(args []string) ([]byte, error)) *cobra.Command {
	all := allFlag(cmd)
	cmd.Flags().Var(parameter{query, "task", "NAME"}, "task", "change only this task; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		document, err := describe(args[1:])
		if err != nil {
			return err
		}
		if document == nil && !query.Has("task") {
			c.unnamedTask = importer.BlockTask
		}
		status, err := connect().Renegotiate(cmd.Context(), args[0], client.Offer{Document: document, Parameters: query})
		if err != nil {
			return err
		}
		return c.showAgreement(status, *all)
	}
	return cmd
}

func (c *console) extendCommand() *cobra.Command {
	query := url.Values{}
	return c.revisionCommand(&cobra.Command{
		Use:     "extend ID LENGTH",
		Short:   "Make an agreement's last tasks longer, in place",
		Example: "  parley extend " + sampleID + " 30m",
		Args:    cobra.ExactArgs(2),
	}, query, func(args []string) ([]byte, error) {
		query.Set("extend", args[0])
		return nil, nil
	})
}

func (c *console) changeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "change ID [FILE]",
		Short:   "Resize, move or release part of an agreement, or give it a new offer",
		Example: "  parley change " + sampleID + " --task solve --nodes 2\n  parley change " + sampleID + " --not-before +1d --by +2d",
		Args:    cobra.RangeArgs(1, 2),
	}
	query := offerFlags(cmd.Flags())
	cmd.Flags().Var(parameter{query, "release", "NAME"}, "release", "give up this task; may be repeated")
	return c.revisionCommand(cmd, query, func(args []string) ([]byte, error) {
		if len(args) == 0 {
			return nil, nil
		}
		document, err := c.readFile(args[0])
		if err != nil {
			return nil, err
		}
		offer, err := c.withUploads(cmd.Context(), connect(), client.Offer{Document: document, Parameters: query}, filepath.Dir(args[0]))
		return offer.Document, err
	})
}
