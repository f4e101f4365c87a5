package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func (c *console) sitesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "sites",
		Short:   "List the sites, their health and what is free now",
		Example: "  parley sites",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sites, err := client.Collect(connect().Sites(cmd.Context()))
			if err != nil {
				return err
			}
			return show(c, api.Page[api.SiteStatus]{Items: sites}, c.drawSites)
		},
	}
}

func (c *console) drawSites(sites api.Page[api.SiteStatus]) {
	t := newTable(c.out, "SITE", "ADAPTER", "STATE", "SPEED", "CAPACITY", "FREE NOW")
	var remarks []string
	for _, s := range sites.Items {
		state := "healthy"
		if !s.Healthy {
			state, remarks = "unhealthy", append(remarks, s.Name+": "+s.Problem)
		}
		if s.Paused {
			state += ", paused"
		}
		for _, note := range s.Notes {
			remarks = append(remarks, s.Name+": "+note)
		}
		if s.Warning != "" {
			remarks = append(remarks, s.Name+": "+s.Warning)
		}
		if !s.Bookable {
			remarks = append(remarks, s.Name+": its admin has not opened it to you")
		}
		for _, name := range slices.Sorted(maps.Keys(s.Prices)) {
			remarks = append(remarks, fmt.Sprintf("%s: %s cost %s an hour", s.Name, name, s.Prices[name]))
		}
		if len(s.Unknown) > 0 {
			remarks = append(remarks, s.Name+": left alone, since they have Parley's tag but are not in its records: "+strings.Join(s.Unknown, ", "))
		}
		t.row(s.Name, s.Adapter, state, strconv.FormatFloat(s.Speed, 'g', -1, 64), describeAmounts(s.Capacity), describeAmounts(s.Free))
	}
	t.flush()
	for _, remark := range remarks {
		fmt.Fprintln(c.out, printable(remark))
	}
}
