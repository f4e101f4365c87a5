package cli

import (
	"bufio"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func (c *console) siteCommand() *cobra.Command {
	period := url.Values{}
	return groupCommand("site", "Check, pause and account for sites (for admins)",
		c.findingsCommand("check NAME", "Check a site's version, rights, users and clock, and change nothing", at("GET", "/v1/sites/{}/check", nil)),
		c.findingsCommand("selftest NAME", "Try every rule of the adapters' contract at a site, and leave nothing behind", at("POST", "/v1/sites/{}/selftest", nil)),
		routeCommand(c, "pause NAME", "Take no new bookings at a site; those that it has run their course", at("PUT", "/v1/sites/{}/pause", nil), c.drawSites),
		routeCommand(c, "resume NAME", "Take bookings at a site again", at("DELETE", "/v1/sites/{}/pause", nil), c.drawSites),
		periodFlags(routeCommand(c, "audit NAME", "List who has reserved what at a site", at("GET", "/v1/sites/{}/audit", period), c.drawStays), period),
		periodFlags(routeCommand(c, "report NAME", "Sum up each client's reserved, used and idle core-hours", at("GET", "/v1/sites/{}/report", period), c.drawUse), period),
		c.gcCommand(),
		routeCommand(c, "confirm", "Let a service on a restored store change its sites", at("POST", "/v1/restore/confirmation", nil), c.drawSites),
		routeCommand(c, "approvals", "List the agreements that wait for approval: \"parley accept\" or \"parley cancel\" each", at("GET", "/v1/approvals", nil), c.drawApprovals),
		routeCommand(c, "reload", "Have the service read its configuration again", at("POST", "/v1/reload", nil), func(struct{}) { fmt.Fprintln(c.out, "Reloaded.") }),
	)
}

// findingsCommand fails if any finding does.
func (c *console) findingsCommand(use, short string, ask func([]string) (errand, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		e, _ := ask(args)
		page, err := client.Do[api.Page[adapters.Finding]](cmd.Context(), connect(), e.method, e.path, nil, nil)
		if err != nil {
			return err
		}
		if err := show(c, page, c.drawFindings); err != nil {
			return err
		}
		if slices.ContainsFunc(page.Items, func(f adapters.Finding) bool { return f.Failed }) {
			return errors.New("the site has failed a check")
		}
		return nil
	}}
}

func (c *console) drawFindings(page api.Page[adapters.Finding]) {
	t := newTable(c.out, "RESULT", "CHECK", "")
	for _, f := range page.Items {
		t.row(map[bool]string{true: "FAILED", false: "ok"}[f.Failed], f.Subject, f.Detail)
	}
	t.flush()
}

func (c *console) drawStays(page api.Page[api.Stay]) {
	t := newTable(c.out, "RESERVATION", "STATE", "START", "END", "CORES", "CLIENT", "AGREEMENT")
	for _, s := range page.Items {
		t.row(s.Reservation, s.State, fullTime(s.Start), fullTime(s.End), strconv.FormatInt(s.Cores, 10), s.Client, s.Agreement)
	}
	t.flush()
}

func (c *console) drawUse(page api.Page[api.ClientUse]) {
	t := newTable(c.out, "CLIENT", "RESERVED", "USED", "IDLE", "")
	for _, u := range page.Items {
		t.row(u.Client, fmt.Sprintf("%.2f", u.Reserved), fmt.Sprintf("%.2f", u.Used), fmt.Sprintf("%.2f", u.Idle), "core-hours")
	}
	t.flush()
}

func (c *console) drawApprovals(page api.Page[api.Status]) {
	t := newTable(c.out, "ID", "CLIENT", "START", "END", "DECIDE BY", "NAME")
	for _, s := range page.Items {
		t.row(s.ID, s.Owner, fullTime(s.Start), fullTime(s.End), fullTime(s.Expires), s.Name)
	}
	t.flush()
}

func (c *console) gcCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gc NAME",
		Short: "Delete the reservations that have Parley's tag and are not in its records",
		Long:  "List them, and ask before deleting them and their jobs. Another Parley that books at the same site has the same tag.",
		Args:  cobra.ExactArgs(1),
	}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := "/v1/sites/" + url.PathEscape(args[0]) + "/strays"
		chosen := url.Values{}
		page, err := client.Do[api.Page[api.Stay]](cmd.Context(), connect(), "GET", path, nil, nil)
		if err != nil {
			return err
		}
		for _, s := range page.Items {
			chosen.Add("reservation", s.Reservation)
		}
		if len(chosen) > 0 && !*yes {
			if err := show(c, page, c.drawStays); err != nil {
				return err
			}
			fmt.Fprint(c.err, "Delete these, and cancel their jobs? [y/N] ")
			if answer, _ := bufio.NewReader(c.in).ReadString('\n'); !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
				return errors.New("nothing was deleted")
			}
		}
		page, err = client.Do[api.Page[api.Stay]](cmd.Context(), connect(), "DELETE", path, chosen, nil)
		if err != nil {
			return err
		}
		return show(c, page, c.drawStays)
	}
	return cmd
}
