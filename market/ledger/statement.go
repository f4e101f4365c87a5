package ledger

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/grow"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// maxLines bounds a statement.
const maxLines = 100_000

// Line is what one entry did to one account. Its amounts are signed changes.
type Line struct {
	Receipt  uint64    `json:"receipt"`
	Time     time.Time `json:"time"`
	Kind     Kind      `json:"kind"`
	With     []string  `json:"with,omitempty"` // the other accounts that paid it, or that it paid
	Memo     string    `json:"memo,omitempty"`
	Amount   api.Money `json:"amount"`
	Escrowed api.Money `json:"escrowed,omitzero"`
	Owes     api.Money `json:"owes,omitzero"`
	// Reverses is the receipt of the deposit that a reversal takes back.
	Reverses uint64 `json:"reverses,omitzero"`
}

// lines returns the entry's line for each account that it moves.
func (e *Entry) lines() map[string]*Line {
	all := make(map[string]*Line, 2)
	note := func(p, other Purse, amount api.Money) {
		owner := p.owner()
		if owner == "" {
			return
		}
		if all[owner] == nil {
			all[owner] = &Line{Receipt: e.ID, Time: e.Time, Kind: e.Kind, Memo: e.Memo, Reverses: e.Reverses}
		}
		line := all[owner]
		switch _, escrow := p.backs(); {
		case escrow:
			line.Escrowed += amount
		case p.spendable():
			line.Amount += amount
		default:
			line.Owes += amount
		}
		if with := other.owner(); with != "" && with != owner {
			line.With = append(line.With, with)
		}
	}
	for _, m := range e.Moves {
		note(m.From, m.To, -m.Amount)
		note(m.To, m.From, m.Amount)
	}
	return all
}

// Statement is an account's history over a period.
type Statement struct {
	Account string    `json:"account"`
	Opening api.Money `json:"opening"`
	Closing api.Money `json:"closing"`
	Rows    []Row     `json:"lines"`
}

// Row is a line, and the balance after it.
type Row struct {
	Line
	Balance api.Money `json:"balance"`
}

// Statement returns the lines from one time up to another, in Unix seconds.
func (l *Ledger) Statement(client negotiation.Client, name string, from, to int64) (*Statement, error) {
	if _, err := l.Account(client, name); err != nil {
		return nil, err
	}
	s := &Statement{Account: name}
	return s, lines.Each(l.store, store.Range{Prefix: name + "\x00"}, func(_ string, line *Line) error {
		switch at := line.Time.Unix(); {
		case at >= to:
		case at < from && len(s.Rows) == 0:
			s.Opening += line.Amount
			s.Closing = s.Opening
		case len(s.Rows) == maxLines:
			return agreement.TooLarge.Fault("the statement has more than %d lines: ask for a shorter period", maxLines)
		default:
			s.Closing += line.Amount
			s.Rows = grow.Append(s.Rows, Row{*line, s.Closing})
		}
		return nil
	})
}

// Spending returns what a client has paid out of its escrows in a period, with what its account holds now.
func (l *Ledger) Spending(client negotiation.Client, from, to int64) (*api.Spending, error) {
	account, err := l.Account(client, client.Name)
	if err != nil {
		return nil, err
	}
	spending := &api.Spending{Escrowed: account.Escrowed, Balance: account.Balance}
	return spending, lines.Each(l.store, store.Range{Prefix: client.Name + "\x00"}, func(_ string, line *Line) error {
		if at := line.Time.Unix(); from <= at && at < to && line.Escrowed < 0 {
			spending.Paid -= line.Escrowed + line.Amount // what left the escrow, less what came back
		}
		return nil
	})
}

// WriteCSV writes the statement for a spreadsheet.
func (s *Statement) WriteCSV(w io.Writer) error {
	records := [][]string{{"receipt", "time", "kind", "with", "amount", "balance", "escrowed", "owes", "memo"}}
	for _, r := range s.Rows {
		memo := r.Memo
		if strings.IndexAny(strings.TrimSpace(memo), "=+-@") == 0 { // it would be run as a formula
			memo = "'" + memo
		}
		records = append(records, []string{
			strconv.FormatUint(r.Receipt, 10), r.Time.Format(time.RFC3339), string(r.Kind), strings.Join(r.With, " "),
			r.Amount.String(), r.Balance.String(), r.Escrowed.String(), r.Owes.String(), memo,
		})
	}
	return csv.NewWriter(w).WriteAll(records)
}

// Receipt returns an entry, with only the moves that an account had a part in.
func (l *Ledger) Receipt(client negotiation.Client, name string, id uint64) (*Entry, error) {
	e, err := journal.Get(l.store, entryKey(id))
	if errors.Is(err, store.ErrNotFound) || err == nil && (!sees(client, name) || e.lines()[name] == nil) {
		return nil, agreement.NotFound.Fault("the account %.70q has no receipt %d", name, id)
	}
	if err != nil {
		return nil, err
	}
	e.Moves = slices.DeleteFunc(e.Moves, func(m Move) bool { return m.From.owner() != name && m.To.owner() != name })
	return e, nil
}
