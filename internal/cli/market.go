package cli

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/market"
	"parley.example/parley/market/auction"
)

func (c *console) marketCommand() *cobra.Command {
	period := url.Values{}
	return groupCommand("market", "Buy and sell capacity at auctions",
		routeCommand(c, "open FILE", "Open a market from its description, in JSON", c.sendingFile(at("POST", "/v1/markets", nil)), c.drawMarket),
		routeCommand(c, "list", "List the markets", at("GET", "/v1/markets", nil), func(page api.Page[market.Status]) { c.drawMarkets(page.Items...) }),
		routeCommand(c, "show NAME", "Show a market and its quotes", at("GET", "/v1/markets/{}", nil), c.drawMarket),
		routeCommand(c, "order NAME FILE", "Post a bid or an ask, in JSON; \"parley cancel\" withdraws it", c.sendingFile(at("POST", "/v1/markets/{}/orders", nil)),
			func(s api.Status) {
				fmt.Fprintf(c.out, "Agreement %s is %s: %s\n", s.ID, s.State, printable(s.Name))
			}),
		routeCommand(c, "orders NAME", "List your open orders", at("GET", "/v1/markets/{}/orders", nil), c.drawOrders),
		routeCommand(c, "call NAME", "Clear a market that you opened, now", at("POST", "/v1/markets/{}/clearings", nil), c.drawMarket),
		routeCommand(c, "close NAME", "Close a market that you opened, and reject its open orders", at("DELETE", "/v1/markets/{}", nil), c.drawMarket),
		periodFlags(routeCommand(c, "info NAME", "Sum up a market's prices, volume, supply and demand", at("GET", "/v1/markets/{}/information", period), c.drawInformation), period),
		c.clearCommand(),
	)
}

// sendingFile adds to a call the file that its last argument names.
func (c *console) sendingFile(ask func([]string) (errand, error)) func([]string) (errand, error) {
	return func(args []string) (errand, error) {
		e, _ := ask(args)
		data, err := c.readFile(args[len(args)-1])
		e.body = xmltree.WithoutBOM(data)
		return e, err
	}
}

func (c *console) drawMarkets(all ...market.Status) {
	t := newTable(c.out, "MARKET", "MECHANISM", "KIND", "SLOTS", "PERIOD FROM", "TRADING UNTIL", "BIDS", "ASKS")
	for _, m := range all {
		until := fullTime(m.Closes)
		if m.Closed {
			until = "closed"
		}
		t.row(m.Name, string(m.Mechanism), string(m.Kind), fmt.Sprintf("%d of %d s", m.Slots, m.SlotSeconds), fullTime(m.Period), until, strconv.Itoa(m.Bids), strconv.Itoa(m.Asks))
	}
	t.flush()
}

func (c *console) drawMarket(m market.Status) {
	c.drawMarkets(m)
	if len(m.Quotes) == 0 {
		return
	}
	price := func(amount *api.Money) string {
		if amount == nil {
			return "-"
		}
		return amount.String()
	}
	fmt.Fprintln(c.out)
	t := newTable(c.out, "FROM", "TO", "CPU", "STORAGE", "TO BUY", "TO SELL")
	for _, q := range m.Quotes {
		t.row(strconv.Itoa(q.From), strconv.Itoa(q.To), describeResource(q.Goods.CPU), describeResource(q.Goods.Storage), price(q.Buy), price(q.Sell))
	}
	t.flush()
}

func describeResource(r auction.Resource) string {
	if r.Quality == 0 {
		return strconv.FormatInt(r.Units, 10)
	}
	return fmt.Sprintf("%d of quality %d", r.Units, r.Quality)
}

func (c *console) drawOrders(page api.Page[*market.Order]) {
	t := newTable(c.out, "ORDER", "SIDE", "POSTED", "ESCROW", "TRADED")
	for _, o := range page.Items {
		t.row(o.ID, string(o.Side), fullTime(o.Posted), o.Escrow.String(), o.Total().String())
	}
	t.flush()
}

func (c *console) drawInformation(info market.Information) {
	fmt.Fprintf(c.out, "%.6g unit-hours were traded.\n", info.Volume)
	t := newTable(c.out, "", "COUNT", "AVERAGE", "MIN", "MAX", "95% INTERVAL")
	row := func(name string, f market.Figure) {
		interval := "-"
		if f.Interval != nil {
			interval = fmt.Sprintf("%.4g to %.4g", f.Interval[0], f.Interval[1])
		}
		if f.Count > 0 {
			t.row(name, strconv.FormatInt(f.Count, 10), fmt.Sprintf("%.4g", f.Average), fmt.Sprintf("%.4g", f.Min), fmt.Sprintf("%.4g", f.Max), interval)
		}
	}
	row("price", info.Price)
	row("supply", info.Supply)
	row("demand", info.Demand)
	row("seconds to trade", info.ClearingTime)
	for hour := range 24 {
		row(fmt.Sprintf("price at %02d:00 UTC", hour), info.Hours[hour])
	}
	t.flush()
}
