// Package book reads a whole auction from one JSON file, and clears it. Amounts
// in a book and in its result are whole minor units.
package book

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/market/auction"
)

// MaxBytes bounds a book.
const MaxBytes = 512 << 20

// Result is a cleared book. It has the trades of just one auction.
type Result interface {
	// Totals returns the welfare, and a bound on what any allocation has.
	Totals() (welfare, bound int64)
	// Rows returns the trades as a table, headings first.
	Rows() [][]string
}

// Summary is what every result has.
type Summary struct {
	Welfare int64 `json:"welfare"`
	Bound   int64 `json:"bound"`
}

// Totals returns the two fields.
func (s Summary) Totals() (welfare, bound int64) { return s.Welfare, s.Bound }

func summarise(o *auction.Outcome) Summary { return Summary{int64(o.Welfare), int64(o.Bound)} }

// Clear reads a book, and clears it by the auction that it names. Its errors
// are Faults.
func Clear(data []byte) (Result, error) {
	if len(data) > MaxBytes {
		return nil, agreement.TooLarge.Fault("the book is larger than %d MiB", MaxBytes>>20)
	}
	data = xmltree.WithoutBOM(data)
	switch name, err := auctionOf(data); {
	case err != nil:
		return nil, fault(data, err)
	case name == "k-double":
		return clearAs(data, (*kDoubleBook).clear)
	case name == "combinatorial":
		return clearAs(data, (*combinatorialBook).clear)
	case name == "fitness":
		return clearAs(data, (*fitnessBook).clear)
	}
	return nil, agreement.Invalid.In("auction", `it must be "k-double", "combinatorial" or "fitness"`)
}

// auctionOf reads no further than the name, which is usually first.
func auctionOf(data []byte) (string, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	if first, err := decoder.ReadToken(); err != nil || first.Kind() != '{' {
		return "", errors.New("a book is a JSON object")
	}
	for decoder.PeekKind() != '}' {
		key, err := decoder.ReadToken()
		if err != nil {
			return "", err
		}
		if key.String() == "auction" {
			name, err := decoder.ReadToken()
			return name.String(), err
		}
		if err := decoder.SkipValue(); err != nil {
			return "", err
		}
	}
	return "", nil
}

func clearAs[Book any](data []byte, run func(*Book) (Result, error)) (Result, error) {
	var book Book
	if err := json.Unmarshal(data, &book, json.RejectUnknownMembers(true)); err != nil {
		return nil, fault(data, err)
	}
	return run(&book)
}

func fault(data []byte, err error) error {
	line := func(offset int64) string {
		return fmt.Sprint("line ", 1+bytes.Count(data[:min(int(offset), len(data))], []byte("\n")))
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return agreement.Malformed.In(line(syntax.ByteOffset), "not valid JSON: %v", syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return agreement.Malformed.Fault("%v", err)
	}
	place := line(semantic.ByteOffset) + ", " + strings.TrimPrefix(string(semantic.JSONPointer), "/")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return agreement.UnknownTerm.In(place, "there is no such field")
	case semantic.GoType != nil && strings.Contains(semantic.GoType.Kind().String(), "int"):
		return agreement.Invalid.In(place, "it must be a whole number that fits in 64 bits (amounts are in minor units)")
	}
	return agreement.Invalid.In(place, "the value is of the wrong kind, or out of range")
}

// party is how a book names an order.
type party struct {
	ID     string `json:"id"`
	Trader string `json:"trader"` // the id, if empty
}

func (p party) order(side auction.Side, node auction.Node) auction.Order {
	return auction.Order{ID: p.ID, Trader: cmp.Or(p.Trader, p.ID), Side: side, Node: node}
}

func payments(o *auction.Outcome, orders []auction.Order) map[string]int64 {
	all := map[string]int64{}
	paid := o.Payments()
	for i := range orders {
		all[orders[i].Trader] = int64(paid[orders[i].Trader])
	}
	return all
}

func itoa[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
