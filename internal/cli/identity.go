package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/metasched/workflow/importer"
)

func (c *console) tokenCommand() *cobra.Command {
	list := routeCommand(c, "list", "List your tokens or, for an admin, everyone's", at("GET", "/v1/tokens", nil),
		func(page api.Page[identity.Token]) { c.drawTokens(page.Items...) })
	revoke := routeCommand(c, "revoke ID", "End a token, given by its id or its secret", func(args []string) (errand, error) {
		if id := strings.TrimSpace(args[0]); strings.HasPrefix(id, identity.TokenPrefix) {
			args = []string{identity.IDOf(id)} // a secret does not belong in a URL
		}
		return at("DELETE", "/v1/tokens/{}", nil)(args)
	}, func(token identity.Token) { c.drawTokens(token) })
	return groupCommand("token", "Issue, list and revoke tokens", c.createTokenCommand(), list, revoke)
}

func (c *console) createTokenCommand() *cobra.Command {
	type issued struct {
		Secret string `json:"token"`
		identity.Token
	}
	var role, life, scope string
	cmd := routeCommand(c, "create NAME", "Print a new token for a client (for admins); it is not shown again",
		sending(at("POST", "/v1/tokens", nil), func(args []string) (identity.Grant, error) {
			grant := identity.Grant{Subject: args[0], Role: identity.Role(role), Agreement: scope}
			if life == "" {
				return grant, nil
			}
			length, err := importer.ParseLength(life)
			if err != nil {
				return grant, badInput{fmt.Errorf("--for: %w", err)}
			}
			grant.Expires = time.Now().UTC().Add(length + time.Second - 1).Truncate(time.Second)
			return grant, nil
		}), func(token issued) { fmt.Fprintln(c.out, token.Secret) })
	cmd.Example = "  parley token create alice\n  parley token create alice --for 12h --agreement " + sampleID
	cmd.Flags().StringVar(&role, "role", "client", "client, admin, monitor, or agent with a site as the NAME")
	cmd.Flags().StringVar(&life, "for", "", "how long it is valid, such as 90d; by default until it is revoked")
	cmd.Flags().StringVar(&scope, "agreement", "", "the `ID` of the only agreement that it reaches")
	// A script's empty variable must not make a token that reaches more, or lasts longer.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"for", "agreement"} {
			if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
				return badInput{fmt.Errorf("--%s is empty", name)}
			}
		}
		return nil
	}
	return cmd
}

func (c *console) drawTokens(tokens ...identity.Token) {
	t := newTable(c.out, "ID", "SUBJECT", "ROLE", "REACHES", "STATE")
	for _, token := range tokens {
		state := "valid"
		switch {
		case !token.Revoked.IsZero():
			state = "revoked " + fullTime(token.Revoked)
		case token.Expires.After(time.Now()):
			state = "valid until " + fullTime(token.Expires)
		case !token.Expires.IsZero():
			state = "expired " + fullTime(token.Expires)
		}
		t.row(token.ID, token.Subject, string(token.Role), cmp.Or(token.Agreement, "all"), state)
	}
	t.flush()
}

func (c *console) whoamiCommand() *cobra.Command {
	return routeCommand(c, "whoami", "Say who the service takes you for", at("GET", "/v1/whoami", nil), func(who identity.Caller) {
		lines := [][2]string{
			{"subject", who.Subject}, {"role", string(who.Role)}, {string(who.Method), who.Credential},
			{"groups", strings.Join(who.Groups, ", ")}, {"acting for", who.Group}, {"reaches", who.Agreement},
		}
		if !who.Expires.IsZero() {
			lines = append(lines, [2]string{"expires", fullTime(who.Expires)})
		}
		for _, line := range lines {
			if line[1] != "" {
				fmt.Fprintf(c.out, "%-12s %s\n", line[0], printable(line[1]))
			}
		}
	})
}

func (c *console) auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "List who did what (for admins)", Example: "  parley audit --last 7d --subject alice", Args: cobra.NoArgs}
	last := cmd.Flags().String("last", "1d", "how far back to look")
	subject := cmd.Flags().String("subject", "", "only this client or group")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		length, err := importer.ParseLength(*last)
		if err != nil {
			return badInput{fmt.Errorf("--last: %w", err)}
		}
		query := url.Values{"from": {time.Now().UTC().Add(-length).Format(time.RFC3339)}, "subject": {*subject}}
		entries, err := client.Collect(client.List[trail.Entry](cmd.Context(), connect(), "/v1/audit?"+query.Encode()))
		if err != nil {
			return err
		}
		return show(c, api.Page[trail.Entry]{Items: entries}, c.drawTrail)
	}
	return cmd
}

func (c *console) drawTrail(page api.Page[trail.Entry]) {
	rows := [][]string{{"TIME", "WHO", "FROM", "REQUEST", "STATUS", "OUTCOME"}}
	for _, e := range page.Items {
		if e.Group != "" {
			e.Subject += " for " + e.Group
		}
		rows = append(rows, []string{fullTime(e.Time), e.Subject, e.From, e.Method + " " + e.Path, strconv.Itoa(e.Status), cmp.Or(string(e.Code), e.Made)})
	}
	c.drawRows(rows)
}
