package cli

import (
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

// listedAt has, for a group of commands, the route that lists what their NAME may be.
var listedAt = map[string]string{
	"site":    "/v1/sites",
	"market":  "/v1/markets",
	"account": "/v1/accounts",
	"team":    "/v1/teams",
	"app":     "/v1/applications",
}

// completeFromService has the shell offer agreements' ids, and the names of sites, markets and the like.
// With no service there is nothing to offer, so errors are dropped.
func completeFromService(cmd *cobra.Command) {
	for _, member := range cmd.Commands() {
		completeFromService(member)
	}
	if cmd.Flags().Lookup("site") != nil {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc("site", completeNames(listedAt["site"])))
	}
	var first cobra.CompletionFunc
	switch {
	case takesAgreement(cmd):
		first = completeAgreements
	case firstArgument(cmd) == "NAME" && listedAt[cmd.Parent().Name()] != "":
		first = completeNames(listedAt[cmd.Parent().Name()])
	default:
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return first(cmd, args, typed)
	}
}

// completeAgreements offers the newest. Those that have ended are only for commands that look back.
func completeAgreements(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	query := url.Values{"newest": {"true"}}
	if !slices.Contains(strings.Fields("show logs tasks violations assessments runs status output"), cmd.Name()) {
		query.Set("live", "true")
	}
	page, _ := client.Do[api.Page[api.Status]](cmd.Context(), connect(), "GET", "/v1/agreements", query, nil)
	for _, status := range page.Items {
		ids = append(ids, cobra.CompletionWithDesc(status.ID, printable(status.Name)))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func completeNames(route string) cobra.CompletionFunc {
	type named struct {
		Name string `json:"name"`
	}
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		page, _ := client.Do[api.Page[named]](cmd.Context(), connect(), "GET", route, nil, nil)
		for _, item := range page.Items {
			names = append(names, printable(item.Name))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
