package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

// takesAgreement reports whether a command's first argument is an agreement.
func takesAgreement(cmd *cobra.Command) bool {
	return firstArgument(cmd) == "ID" && (cmd.Parent() == cmd.Root() || listedAt[cmd.Parent().Name()] != "")
}

func firstArgument(cmd *cobra.Command) string {
	return strings.Trim(strings.Fields(cmd.Use + " -")[1], "[].")
}

// acceptNames lets each command that takes an agreement's id take its name too, or the end of its id.
func acceptNames(cmd *cobra.Command) {
	for _, member := range cmd.Commands() {
		acceptNames(member)
	}
	if !takesAgreement(cmd) {
		return
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 && args[0] != "" {
			args[0], err = findAgreement(cmd.Context(), args[0])
		}
		if err != nil {
			return err
		}
		return run(cmd, args)
	}
}

// findAgreement returns the id of the agreement that the user means. Of several with one name,
// that is the one that is live or, if all have ended, the newest.
func findAgreement(ctx context.Context, typed string) (string, error) {
	id, _, _ := strings.Cut(typed, ".") // a counter-offer's id begins with its negotiation's
	if uuid.Validate(id) == nil {
		return typed, nil
	}
	for _, search := range []struct {
		route string
		query url.Values
	}{
		{"/v1/agreements", url.Values{"named": {typed}, "live": {"true"}}},
		{"/v1/holds", url.Values{"named": {typed}}},
		{"/v1/agreements", url.Values{"named": {typed}, "newest": {"true"}}},
	} {
		page, err := client.Do[api.Page[api.Status]](ctx, connect(), http.MethodGet, search.route, search.query, nil)
		switch {
		case err != nil:
			return "", err
		case len(page.Items) == 1 && page.Next == nil:
			return page.Items[0].ID, nil
		case len(page.Items) > 0 && page.Items[0].State.Final() && page.Items[0].Name == typed:
			return page.Items[0].ID, nil
		case len(page.Items) > 0:
			return "", badInput{choices(typed, page.Items)}
		}
	}
	return "", agreement.NotFound.Fault("you have no agreement whose name is %.60q, or whose id ends so: see parley list", typed)
}

func choices(typed string, all []api.Status) error {
	const most = 10
	lines := []string{fmt.Sprintf("%.60q could mean several agreements. Give the end of an id:", typed)}
	for _, s := range all[:min(most, len(all))] {
		lines = append(lines, fmt.Sprintf("  %s  %-9s  %s  %s", s.ID, s.Progress, fullTime(s.Start), printable(s.Name)))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// shortID is how many of an id's last characters, which are random, a person is shown.
const shortID = 8

// listedID returns an agreement's id for a list. A script gets the whole id, since it may pass that to the HTTP API.
func (c *console) listedID(id string) string {
	if !isTerminal(c.out) {
		return id
	}
	return id[max(0, len(id)-shortID):]
}
