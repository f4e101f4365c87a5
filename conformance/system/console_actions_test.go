package system

import (
	"testing"

	"parley.example/parley/agreement/api"
)

func TestConsoleActsOnceAndKeepsTheFocus(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	alice := s.as("alice")
	request := func(name string) string {
		return alice.status("book", "--site", "beta", "--cores", "4", "--for", "30h", "--name", name).ID
	}
	first, second, third := request("First"), request("Second"), request("Third")
	b := s.browse()
	b.open("sites")
	b.see("td", "Third")
	b.checkLooks("sites")

	b.doubleClick("Approve", "dialog")
	b.see("dialog button:focus", "Go back")
	b.press("Yes, approve it")
	b.see("h2:focus", "Waiting for approval")
	alice.expectState(first, api.Observed)
	alice.expectState(second, api.Pending)

	b.excuse("409 (Conflict)", "/v1/holds/")
	b.press("Refuse")
	b.see("dialog h2", "Second")
	s.status("accept", second)
	b.press("Yes, refuse it")
	b.see("dialog .notice", "already approved")
	b.see("tbody tr:only-child", "Third")
	b.press("Go back")
	b.see("h2:focus", "Waiting for approval")
	alice.expectState(second, api.Observed)

	b.confirm("Refuse")
	b.see("p", "No request is waiting")
	expect(t, "the problem", alice.status("show", third).Problem, "an admin refused it")

	b.doubleClick("Pause", ".badge.wary")
	b.lacks("[aria-busy]", "")
	b.see("[data-row=alpha] button", "Resume")
	b.click("[data-row=beta] button", "Check")
	b.see("dialog td", "holds 2 reservations")
	b.press("Close")

	b.open("agreements/" + third)
	b.see("h1 .badge.bad", "rejected")
	b.see(".figures", "before it began")
	b.see(".task.dropped", "")
	b.press("Cost")
	b.see("tr", "beta100") // one task, no core-hours, and none of them leased
}

func TestConsoleShowsCostsFirstAndTakesADepositBack(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites: [{name: dear, nodes: 8, owner: bob, prices: {cores: 2}}]`)
	s.fund("admin", "500")
	a := s.submit(`"name": "first", "cores": 4, "seconds": 3600`, `"name": "last", "cores": 1, "seconds": 3600, "after": ["first"]`)
	b := s.browse()
	b.open("agreements/" + a.ID)
	b.submitDialog("Extend", "Show the cost", "extend", "30")
	b.seeAtField("extend", "with its unit")
	b.checkLooks("extend")
	b.submit("Show the cost", "extend", "2 days")
	b.see("dialog h2", "Extend first by 2 d?")
	b.see("dialog", "384.00 EUR, which makes 394.00 EUR")
	expect(t, "the cost before the yes", s.status("show", a.ID).Cost.String(), "10.00")
	b.press("Yes, pay 384.00 EUR")
	b.see(".figures", "Cost394.00 EUR")
	b.see("tr[data-row=first]", "2 d 1 h")
	b.press("Cancel agreement")
	b.see("dialog", "that has not passed is refunded")
	b.press("Yes, cancel it")
	b.see(".toast", "EUR is refunded")

	b.open("accounts")
	b.submitDialog("Open an account", "Open", "name", "alcie")
	b.see("dialog .notice", "No token, certificate or group has the name alcie")
	b.press("Yes, open it")
	b.press("Deposit")
	b.see("dialog .notice", "Check its spelling")
	b.submit("Deposit", "amount", "500")
	b.see(".figures", "Balance500.00 EUR")
	b.confirm("Reverse")
	b.see(".figures", "Balance0.00 EUR")
	b.see("tr", "−500.00 EUR")
	b.lacks("td button", "Reverse")
	s.must("DELETE", "/v1/accounts/alcie", "")
	b.open("accounts")
	b.press("alcie")
	b.press("Open it again")
	b.see("button", "Deposit")

	// The browser works out the period. So 40 days on, these payments are older than its 30 days.
	evaluate[bool](b, `(now => { Date.now = () => now() + 40 * 864e5; return true; })(Date.now)`)
	s.must("POST", "/v1/accounts/alcie/deposits", `{"amount": "7"}`)
	b.open("accounts/admin")
	b.open("accounts/alcie")
	b.see(".empty", "No payments in this time")
	b.see("footer", "Opening balance 7.00 EUR")
	b.press("All")
	b.see("tr", "+7.00 EUR")
	b.see("footer", "Opening balance 0.00 EUR")
}

func TestConsoleSaysPlainlyThatASiteIsAway(t *testing.T) {
	t.Parallel()
	peer := serve(t, oneMachine)
	s := serve(t, "sites: ["+peer.asPeer("partner", "here")+"]")
	b := s.browse()
	peer.kill()
	b.open("sites")
	b.press("Check")
	b.see("dialog tr:has(.badge.bad)", "Its address does not answer")
	b.lacks("body", "dial tcp")
}
