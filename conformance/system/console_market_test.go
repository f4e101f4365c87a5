package system

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"parley.example/parley/agreement/api"
)

const farmSites = `sites:
  - {name: open, nodes: 1}
  - {name: farm, nodes: 8, owner: bob, clients: [bob, admin], execute: [admin]}
  - {name: closed, nodes: 8, owner: bob, clients: [bob]}
`

// withMoney returns a new client who has some money.
func (s *service) withMoney(client string) *service {
	s.t.Helper()
	s.fund(client, "100")
	return s.as(client)
}

func TestConsoleTradesInOneUnitOfPrice(t *testing.T) {
	t.Parallel()
	s := serve(t, farmSites)
	alice, bob := s.withMoney("alice"), s.as("bob")
	s.must("POST", "/v1/markets", `{"name": "spot", "mechanism": "k-double", "slots": 3, "slot_seconds": 900, "clearing": {"orders": 1}}`)
	for _, slot := range []int{0, 2} {
		bob.must("POST", "/v1/markets/spot/orders", fmt.Sprintf(`{"side": "ask", "site": "closed", "units": 1, "from": %d, "to": %d, "price": "0.10"}`, slot, slot+1))
	}
	b := alice.browse()
	b.open("markets/spot")
	b.see(".asks td:has(small + small)", "0.40 EUR")
	b.press("Sell")
	b.see("dialog h2", "You have no site to sell")
	b.press("Close")

	// Three slots in a row are not for sale, so by default the bid gets nothing.
	b.press("Bid")
	b.fill("price", ".40", "length", "3")
	b.see("dialog .outlook", "You pay at most 0.30 EUR")
	b.checkLooks("bid")
	b.press("Place the bid")
	b.see(".bids td", "0.40 EUR")
	b.checkLooks("market")
	b.click("td a", "Bid")
	b.see("h1 .badge", "on the book")
	b.see(".figures", "In escrow0.30 EUR")
	b.confirm("Withdraw")
	b.see("h1 .badge", "withdrawn")

	b.press("Go to the market")
	b.press("Bid")
	b.fill("price", "0.40")
	b.click("[name=all_or_none]", "")
	b.press("Place the bid")
	b.press("Follow it")
	b.see(".notice", "filled only in part: it got 0.5 of the 0.75 core-hours")
	b.checkLooks("order")
	b.open("accounts/alice")
	b.see("tr:has(a)", "Purchase")
	b.see("tr", "bob−0.20 EUR")
	b.checkLooks("statement")

	// The site is closed to alice but for her lease.
	b.open("calendar")
	b.await(".booking.lease", "Book in it", "e.focus()")
	b.checkLooks("calendar-lease")
	b.await(".booking.lease", "Book in it", "e.focus()")
	b.do(chromedp.KeyEvent("\r"))
	b.see("select:has(option:checked[value=closed])", "closed (your lease)")
	b.quote("for", "10 min")
	b.see(".notice", "It uses your lease at closed")
	b.quote("site", "", "leases", "", "not_before", "")
	b.press("Quote it in the lease")
	b.see(".notice", "It uses your lease at closed")
	b.press("Book this plan")
	b.press("Cancel agreement")
	b.see("dialog", "The price of its lease is not refunded")

	b.signIn(bob)
	b.open("accounts/bob")
	b.see("tr", "Sale")
	b.lacks("td a", "Agreement")
	b.open("markets/spot")
	b.press("Sell")
	b.lacks("dialog option", "open")
	b.excuse("409 (Conflict)", "/v1/markets/spot/orders")
	b.submit("Post the ask", "site", "closed", "units", "8", "price", "1")
	b.seeAtField("units", "7 cores are free")
}

func TestConsoleShowsRoundsAndBidsForWhatNeverFits(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites: [{name: open, nodes: 1}, {name: closed, nodes: 8, owner: bob, clients: [bob]}]`)
	alice, bob := s.withMoney("alice"), s.as("bob")
	s.must("POST", "/v1/markets", `{"name": "rounds", "mechanism": "k-double", "slots": 1, "clearing": {"rounds": 5}}`)
	bob.must("POST", "/v1/markets/rounds/orders", `{"side": "ask", "site": "closed", "units": 2, "to": 1, "price": "0.10"}`)
	alice.must("POST", "/v1/markets/rounds/orders", `{"side": "bid", "units": 1, "to": 1, "price": "0.30"}`)
	s.must("POST", "/v1/markets/rounds/clearings", "")
	s.must("POST", "/v1/markets", `{"name": "bundles", "mechanism": "combinatorial", "slots": 2, "clearing": {"orders": 1}}`)
	bob.must("POST", "/v1/markets/bundles/orders", `{"side": "ask", "site": "closed", "goods": {"cpu": {"units": 4}}, "units": 1, "to": 2, "price": "0.40"}`)
	b := alice.browse()
	b.open("markets/rounds")
	b.see("h2", "1 of at most 5 rounds played")
	b.see("section:has(h2) tr", "1 core0.10 EUR")
	b.open("markets/bundles")
	b.see(".asks td", "as a bundle of 4 cores")
	b.submitDialog("Bid", "Place the bid", "cores", "4", "price", "0.01", "length", "1")
	b.see(".bids td", "0.01 EUR")

	b.open("book")
	b.excuse("422 (Unprocessable Entity)", "/v1/quotes")
	b.quote("size", "4", "for", "30 min", "budget", "50")
	b.press("Bid for a lease")
	b.press("Yes, bid")
	b.see("td", "in your lease")
}

func TestConsoleRunsAProgramInsideALease(t *testing.T) {
	t.Parallel()
	s := serve(t, farmSites)
	s.fund("admin", "100")
	bob := s.as("bob")
	b := s.browse()
	start := time.Now().Add(8 * time.Second).UTC().Format(time.RFC3339)
	s.must("POST", "/v1/markets", fmt.Sprintf(`{"name": "now", "mechanism": "k-double", "slots": 1, "start": %q, "lead_seconds": 1, "clearing": {"orders": 1}}`, start))
	bob.must("POST", "/v1/markets/now/orders", `{"side": "ask", "site": "farm", "units": 8, "to": 1, "price": "0.10"}`)
	s.must("POST", "/v1/markets/now/orders", `{"side": "bid", "units": 8, "to": 1, "price": "0.10"}`)
	b.open("agreements")
	b.see("td .badge", "traded")
	b.press("bid in now")
	b.press("Book in it")
	b.see("select:has(option:checked[value=only])", "")
	b.bookFile("#!/bin/sh\n#SBATCH --job-name=leased --time=5\necho in the lease\n")
	b.see("tr:has(.badge.good)", "in your lease")
	b.press("leased")
	b.see("dialog pre", "in the lease")
	s.expectState(b.agreementID(), api.Complete)
}
