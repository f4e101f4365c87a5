package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/registry/team"
	"parley.example/parley/registry/team/worker"
)

func (c *console) teamCommand() *cobra.Command {
	return groupCommand("team", "Found teams of people's machines, and put work out to them",
		routeCommand(c, "found FILE", "Found a team, or give one of yours a new description", func(args []string) (errand, error) {
			return putNamed(c, args[0], "/v1/teams/", func(d *team.Description) string { return d.Name })
		}, c.drawTeam),
		routeCommand(c, "list", "List the teams", at("GET", "/v1/teams", nil), c.drawTeams),
		routeCommand(c, "show NAME", "Show a team and its members", at("GET", "/v1/teams/{}", nil), c.drawTeam),
		routeCommand(c, "disband NAME", "End a team, and its memberships", at("DELETE", "/v1/teams/{}", nil), c.drawTeam),
		&cobra.Command{Use: "extend ID LENGTH", Short: "Lengthen a membership, at its wage", Args: cobra.ExactArgs(2), RunE: func(cmd *cobra.Command, args []string) error {
			by, err := importer.ParseLength(args[1])
			if err != nil {
				return badInput{err}
			}
			status, err := connect().Get(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return c.showResult(worker.Extend(cmd.Context(), connect(), status, by))
		}},
		c.tenderCommand(),
	)
}

func (c *console) tenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tender [FILE]", Short: "Ask every team for a proposal on a job, and rank them", Args: fileOrCommand,
		Example: "  parley team tender --range i=1..100 --for 5m --weights cost=3 --book -- ./render {i}",
	}
	query := offerFlags(cmd.Flags())
	book := cmd.Flags().Bool("book", false, "book the best")
	weights := cmd.Flags().String("weights", "cost=1,end=1,reputation=1", "how much each criterion counts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		offer, err := c.readOffer(cmd, args, query)
		if err != nil {
			return err
		}
		offer.Parameters.Set("weights", *weights)
		tender, err := client.Do[team.Tender](cmd.Context(), connect(), "POST", "/v1/tenders", offer.Parameters, offer.Document)
		if err != nil {
			return err
		}
		if !*book || !c.json {
			if err := show(c, tender, c.drawTender); err != nil {
				return err
			}
		}
		if len(tender.Proposals) == 0 {
			return agreement.DoesNotFit.Fault("no team has made a proposal")
		}
		if !*book {
			return nil
		}
		return c.showResult(connect().Book(cmd.Context(), client.Offer{Document: []byte(tender.Proposals[0].Offer), Parameters: url.Values{}}))
	}
	return cmd
}

func (c *console) drawTender(tender team.Tender) {
	t := newTable(c.out, "TEAM", "SCORE", "COST", "END", "REPUTATION")
	for _, p := range tender.Proposals {
		t.row(p.Team, fmt.Sprintf("%.2f", p.Score), cmp.Or(p.Plan.Cost, new(api.Money)).String(), fullTime(p.Plan.End), fmt.Sprintf("%.2f", p.Reputation))
	}
	t.flush()
	for _, refusal := range tender.Refusals {
		fmt.Fprintln(c.out, "Refused by", printable(refusal))
	}
}

func (c *console) drawTeams(page api.Page[team.Status]) {
	t := newTable(c.out, "TEAM", "SITE", "MEMBERS", "LEADER", "TERM", "REPUTATION")
	for _, s := range page.Items {
		t.row(s.Name, s.Site, fmt.Sprint(len(s.Members), " of ", s.Limit), cmp.Or(s.Leader(), &api.Member{}).Name, strconv.Itoa(s.Term), fmt.Sprintf("%.2f", s.Reputation))
	}
	t.flush()
}

func (c *console) drawTeam(s team.Status) {
	c.drawTeams(api.Page[team.Status]{Items: []team.Status{s}})
	if len(s.Members) == 0 {
		return
	}
	fmt.Fprintln(c.out)
	t := newTable(c.out, "MACHINE", "OWNER", "ROLE", "CPUS", "HOURS", "UNTIL", "PRICE", "PINGS LOST", "")
	for _, m := range s.Members {
		t.row(m.Name, m.Owner, string(m.Role), fmt.Sprint(m.Machine.CPUs), cmp.Or(m.Hours, "all day")+" "+m.Zone, fullTime(m.Until), m.Value.String(),
			fmt.Sprint(m.Lost, " of ", m.Pings), map[bool]string{true: "down"}[m.Down])
	}
	t.flush()
}
