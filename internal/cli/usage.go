package cli

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func (c *console) usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Say what you have reserved, used and paid, and what is left of each quota",
		Example: "  parley usage\n  parley usage --from \"2031-01-01 00:00\"",
		Args:    cobra.NoArgs,
	}
	query := url.Values{}
	cmd.Flags().Var(parameter{query, "from", "TIME"}, "from", "the start of the period; the default is 30 days ago")
	cmd.Flags().Var(parameter{query, "to", "TIME"}, "to", "its end; the default is now")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		usage, err := client.Do[api.Usage](cmd.Context(), connect(), http.MethodGet, "/v1/usage", query, nil)
		if err != nil {
			return err
		}
		return show(c, usage, c.drawUsage)
	}
	return cmd
}

func (c *console) drawUsage(u api.Usage) {
	fmt.Fprintf(c.out, "Core-hours of %s from %s to %s\n\n", printable(u.Client), fullTime(u.From), fullTime(u.To))
	hours := func(n float64) string { return fmt.Sprintf("%.1f", n) }
	if len(u.Sites) == 0 {
		fmt.Fprintln(c.out, "You have reserved nothing.")
	} else {
		t := newTable(c.out, "SITE", "RESERVED", "USED", "IDLE", "STILL TO COME")
		for _, s := range u.Sites {
			t.row(s.Site, hours(s.Reserved), hours(s.Used), hours(s.Idle), hours(s.Booked))
		}
		t.flush()
	}
	if u.Money != nil {
		fmt.Fprintf(c.out, "\nYou paid %s. %s is set aside for your bookings, and %s is left to spend.\n", u.Money.Paid, u.Money.Escrowed, u.Money.Balance)
	}
	fmt.Fprintln(c.out)
	t := newTable(c.out, "QUOTA", "USED", "LEFT", "")
	for _, q := range u.Quotas {
		name, renewal := q.Name, ""
		if q.Site != "" {
			name += " at " + q.Site
		}
		if !q.Renews.IsZero() {
			renewal = "until " + fullTime(q.Renews)
		}
		t.row(name, describeQuantity(q.Used, q.Unit), describeQuantity(max(0, q.Limit-q.Used), q.Unit), renewal)
	}
	t.flush()
}

func describeQuantity(n float64, unit api.Unit) string {
	if unit == api.UnitBytes {
		return humanize.Bytes(uint64(n))
	}
	if unit != api.UnitCoreHours {
		return humanize.Comma(int64(n))
	}
	return humanize.CommafWithDigits(n, 1)
}
