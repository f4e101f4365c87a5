package worker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// anyone stands for every client that is not named.
const anyone = "*"

// Accounts maps the clients that a worker allows to the accounts of this machine that run their programs.
type Accounts map[string]string

// ParseAccounts reads CLIENT=ACCOUNT pairs or, for one client, just an account.
// Clients who shared one could read each other's files, so only those under "*" do.
func ParseAccounts(allow, pairs []string) (Accounts, error) {
	if len(allow) == 1 && allow[0] != anyone && len(pairs) == 1 && !strings.Contains(pairs[0], "=") {
		pairs = []string{allow[0] + "=" + pairs[0]}
	}
	all := Accounts{}
	clientOf := map[string]string{}
	for _, pair := range pairs {
		client, account, _ := strings.Cut(pair, "=")
		if account == "" || !slices.Contains(allow, client) {
			return nil, fmt.Errorf("%q is not CLIENT=ACCOUNT for a client that is allowed: each needs an account of its own", pair)
		}
		if other := cmp.Or(clientOf[account], client); other != client {
			return nil, fmt.Errorf("%s and %s would both run as %s, and could read each other's files", other, client, account)
		}
		all[client] = account
		clientOf[account] = client
	}
	for _, client := range allow {
		if all[client] == "" {
			return nil, fmt.Errorf("%s is allowed, and has no account: add %[1]s=ACCOUNT", client)
		}
	}
	return all, nil
}

func (a Accounts) of(client string) string { return cmp.Or(a[client], a[anyone]) }
