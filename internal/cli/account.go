package cli

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/market/ledger"
)

// errand is a call that a command makes of its arguments.
type errand struct {
	method, path string
	query        url.Values
	body         []byte
}

// routeCommand returns a command that makes one call and draws the answer. It
// takes as many arguments as use names.
func routeCommand[T any](c *console, use, short string, ask func(args []string) (errand, error), draw func(T)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")), RunE: func(cmd *cobra.Command, args []string) error {
		e, err := ask(args)
		if err != nil {
			return err
		}
		value, err := client.Do[T](cmd.Context(), connect(), e.method, e.path, e.query, e.body)
		if err != nil {
			return err
		}
		return show(c, value, draw)
	}}
}

// at returns the call of a path in which {} stands for the first argument.
func at(method, path string, query url.Values) func([]string) (errand, error) {
	return func(args []string) (errand, error) {
		e := errand{method: method, path: path, query: query}
		if len(args) > 0 {
			e.path = strings.Replace(path, "{}", url.PathEscape(args[0]), 1)
		}
		return e, nil
	}
}

// sending adds to a call the JSON of what value makes of the arguments.
func sending[T any](ask func([]string) (errand, error), value func(args []string) (T, error)) func([]string) (errand, error) {
	return func(args []string) (errand, error) {
		e, _ := ask(args)
		v, err := value(args)
		if err != nil {
			return e, badInput{err}
		}
		e.body, err = json.Marshal(v)
		if err != nil {
			return e, badInput{err}
		}
		return e, nil
	}
}

func periodFlags(cmd *cobra.Command, query url.Values) *cobra.Command {
	for name, usage := range map[string]string{"from": "begin at this `time`, such as 2031-03-03T10:00:00Z", "to": "end before this `time`"} {
		cmd.Flags().Func(name, usage, func(text string) error { query.Set(name, text); return nil })
	}
	return cmd
}

func moneyFlag(cmd *cobra.Command, name, usage string, into **api.Money) {
	cmd.Flags().Func(name, usage, func(text string) error {
		amount, err := api.ParseMoney(text)
		*into = &amount
		return err
	})
}

func (c *console) accountCommand() *cobra.Command {
	var limits ledger.Limits
	limit := routeCommand(c, "limit NAME", "Replace an account's limits (for admins)",
		sending(at("PUT", "/v1/accounts/{}/limits", nil), func([]string) (ledger.Limits, error) { return limits, nil }), c.drawAccount)
	moneyFlag(limit, "balance", "the largest `amount` that it may hold", &limits.Balance)
	moneyFlag(limit, "transfer", "the largest `amount` that it may pay at once", &limits.Transfer)
	return groupCommand("account", "Keep the money that pays for sites and leases",
		routeCommand(c, "open NAME", "Open your account or, as an admin, any client's", sending(at("POST", "/v1/accounts", nil),
			func(args []string) (map[string]string, error) { return map[string]string{"name": args[0]}, nil }), c.drawAccount),
		routeCommand(c, "list", "Show your account or, to an admin, all", at("GET", "/v1/accounts", nil),
			func(page api.Page[ledger.Account]) { c.drawAccounts(page.Items...) }),
		routeCommand(c, "show NAME", "Show an account", at("GET", "/v1/accounts/{}", nil), c.drawAccount),
		routeCommand(c, "close NAME", "Close an empty account", at("DELETE", "/v1/accounts/{}", nil), c.drawAccount),
		c.paymentCommand("deposit NAME AMOUNT", "Mint money into an account (for admins)", "deposits"),
		c.paymentCommand("withdraw NAME AMOUNT", "Take money out of your account", "withdrawals"),
		c.paymentCommand("transfer FROM TO AMOUNT", "Pay another account from yours", "transfers"),
		limit, c.statementCommand(),
	)
}

func (c *console) drawAccount(a ledger.Account) { c.drawAccounts(a) }

func (c *console) drawAccounts(all ...ledger.Account) {
	t := newTable(c.out, "ACCOUNT", "BALANCE", "ESCROWED", "OWES", "")
	for _, a := range all {
		var remarks []string
		if a.Closed {
			remarks = append(remarks, "closed")
		}
		if a.Limits.Balance != nil {
			remarks = append(remarks, "holds at most "+a.Limits.Balance.String())
		}
		if a.Limits.Transfer != nil {
			remarks = append(remarks, "pays at most "+a.Limits.Transfer.String())
		}
		t.row(a.Name, a.Balance.String(), a.Escrowed.String(), a.Owes.String(), strings.Join(remarks, ", "))
	}
	t.flush()
}

func (c *console) paymentCommand(use, short, route string) *cobra.Command {
	var p ledger.Payment
	cmd := routeCommand(c, use, short, sending(at("POST", "/v1/accounts/{}/"+route, nil), func(args []string) (_ ledger.Payment, err error) {
		if len(args) == 3 {
			p.To = args[1]
		}
		p.Amount, err = api.ParseMoney(strings.TrimSpace(args[len(args)-1]))
		return p, err
	}), func(e ledger.Entry) { fmt.Fprintf(c.out, "Receipt %d: a %s of %v.\n", e.ID, e.Kind, p.Amount) })
	cmd.Flags().StringVar(&p.Memo, "memo", "", "what it is for")
	return cmd
}

func (c *console) statementCommand() *cobra.Command {
	query := url.Values{}
	csv := false
	cmd := routeCommand(c, "statement NAME", "List an account's entries", at("GET", "/v1/accounts/{}/statement", query), func(s *ledger.Statement) {
		if csv {
			_ = s.WriteCSV(c.out) // as with all that is drawn
			return
		}
		t := newTable(c.out, "RECEIPT", "TIME", "KIND", "WITH", "AMOUNT", "BALANCE", "MEMO")
		for _, r := range s.Rows {
			t.row(strconv.FormatUint(r.Receipt, 10), fullTime(r.Time), string(r.Kind), strings.Join(r.With, " "), r.Amount.String(), r.Balance.String(), r.Memo)
		}
		t.flush()
	})
	cmd.Flags().BoolVar(&csv, "csv", false, "print CSV")
	return periodFlags(cmd, query)
}
