package cli

import (
	"bufio"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"parley.example/parley/market/auction/book"
)

func (c *console) clearCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clear FILE",
		Short: "Clear a book of bids and asks, with no service",
		Long: "Clear a book of bids and asks, with no service.\n\n" +
			"FILE is JSON, and names its auction: k-double, combinatorial or fitness. - is stdin. Amounts are in minor units.",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			data, err := c.readBook(args[0])
			if err != nil {
				return badInput{err}
			}
			result, err := book.Clear(data)
			if err != nil {
				return err
			}
			return show(c, result, c.drawResult)
		},
	}
}

// readBook stops just past the limit, which is far above that on offers.
func (c *console) readBook(path string) ([]byte, error) {
	source, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, book.MaxBytes+1))
}

func (c *console) drawResult(result book.Result) {
	if rows := result.Rows(); len(rows) > 1 {
		c.drawRows(rows)
	} else {
		fmt.Fprintln(c.out, "No trades.")
	}
	if welfare, bound := result.Totals(); welfare == bound {
		fmt.Fprintf(c.out, "\nWelfare %d, which is the best possible.\n", welfare)
	} else {
		fmt.Fprintf(c.out, "\nWelfare %d. No allocation has more than %d.\n", welfare, bound)
	}
}

// drawRows prints a table whose first row is its headings.
func (c *console) drawRows(rows [][]string) {
	buffered := bufio.NewWriter(c.out)
	defer buffered.Flush()
	t := newTable(buffered, rows[0]...)
	for _, row := range rows[1:] {
		t.row(row...)
	}
	t.flush()
}
