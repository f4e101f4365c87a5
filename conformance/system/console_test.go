package system

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/testenv"
)

const consoleSites = `sites:
  - {name: alpha, adapter: builtin, nodes: 1, cores_per_node: 4, execute: [admin]}
  - {name: beta, adapter: builtin, nodes: 4, cores_per_node: 4, owner: bob, policy: {approval_above: 100}}
`

// must makes a request that has to succeed.
func (s *service) must(method, path, body string) {
	s.t.Helper()
	if status, answer := s.call(method, path, body); status == 0 || status >= 300 {
		s.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
}

func (s *service) expectState(id string, want api.State) {
	s.t.Helper()
	if got := s.status("show", id).State; got != want {
		s.t.Errorf("%s is %s, not %s", id, got, want)
	}
}

func TestConsoleBooksWatchesAndCancels(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	b := s.browse()
	b.see("footer", "You have no bookings")
	b.press("Book a workflow")
	b.bookFile(`{"name": "Two steps", "tasks": [
		{"name": "first", "seconds": 60, "sites": ["alpha"], "command": ["/bin/echo", "hello from first"]},
		{"name": "second", "seconds": 600, "sites": ["alpha"], "command": ["/bin/sleep", "60"], "after": ["first"]}]}`)
	id := b.agreementID()
	b.see("tr:has(.badge.good)", "firstdone")
	b.see("tr:has(.badge.busy)", "secondrunning")
	b.see(".timeline .arrow", "")
	b.press("first")
	b.see("dialog pre", "hello from first")
	b.press("Close")
	b.press("Events")
	b.see("td", "task.started")
	b.confirm("Cancel agreement")
	b.see("h1 .badge", "cancelled")
	b.see("td", "Terminated")
	s.expectState(id, api.Terminated)

	// The browser's zone is 5:30 ahead of UTC.
	s.status("book", "--site", "alpha", "--cores", "4", "--for", "2h", "--not-before", "2100-01-01T00:00:00Z")
	b.open("book")
	b.excuse("409 (Conflict)", "/v1/quotes")
	b.quote("size", "4", "for", "1h", "site", "alpha", "not_before", "2100-01-01T05:30", "by", "2100-01-01T07:00")
	b.see(".notice", "after its deadline of Jan 1, 2100, 07:00:00")
	b.press("Elsewhere")
	b.see("h2", "Counter-offer: it can end by Jan 1, 2100, 06:30")
	b.press("Later")
	b.see("h2", "Counter-offer: it can end by Jan 1, 2100, 08:30")
	b.press("Take the counter-offer")
	if taken := s.status("show", b.agreementID()); taken.State != api.Observed || taken.Start.Format(time.RFC3339) != "2100-01-01T02:00:00Z" {
		t.Errorf("the counter-offer became %+v", taken)
	}
}

func TestConsoleBooksNoWorseThanItQuoted(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites: [{name: free, nodes: 1, speed: 2}, {name: dear, nodes: 1, prices: {cores: 1}}]`)
	s.fund("admin", "10")
	b := s.browse()
	b.open("book")
	b.see(".drop", "")
	dir := t.TempDir()
	for _, name := range []string{"draft", "edited"} { // the same file is chosen twice
		b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{testenv.Write(t, dir, "w.json", `{"tasks": [{"name": "`+name+`", "runtime": "2h"}]}`)}))
		b.see(".timeline .name", name)
	}
	b.see(".figures", "CostFree")
	s.as("alice").status("book", "--site", "free", "--for", "5h")
	b.press("Book this plan")
	b.see(".notice", "Nothing was booked")
	b.see(".figures", "Cost2.00")
	s.expectOutput(0, "No agreements", "list")
	b.press("Book this plan")
	s.expectState(b.agreementID(), api.Observed)
}

func TestConsoleInSeveralTabs(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	b := s.browse()

	// A link that is opened twice leaves its viewer signed in.
	link, _ := s.run("console")
	b.excuse("401 (Unauthorized)", "/v1/session")
	for range 2 {
		b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(link)))
		b.see(".calendar", "")
	}
	b.see(".toast", "link")

	// Six tabs that were opened in the background would otherwise take all of the browser's connections.
	const hide = `(Object.defineProperty(document, 'hidden', {value: %s === 'hide', configurable: true}), document.dispatchEvent(new Event('visibilitychange')))`
	evaluate[bool](b, hide, "hide")
	b.open("agreements")
	b.see(".empty", "No agreements yet")
	b.see(".live:not(.on)", "Reconnecting")
	s.status("book", "--for", "1h", "--name", "Meanwhile")
	evaluate[bool](b, hide, "show")
	b.see(".live.on", "")
	b.see("td", "Meanwhile")
}

func TestConsoleCalendarNamesShortBookingsAndPausedSites(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	s.status("book", "--site", "alpha", "--for", "10m", "--name", "Ten minutes")
	s.must("PUT", "/v1/sites/beta/pause", "")
	b := s.browse()
	b.see(".booking div", "Ten minutes")
	b.see(".calendar .label:has(.badge)", "beta")
}

func TestConsoleKeepsThePlaceInGrowingOutput(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	b := s.browse()
	a := s.submit(script("ticker", `for i in $(seq 500); do seq -f "$i.%g" 100; sleep 0.1; done`))
	s.awaitLog(a, "ticker")
	b.open("agreements/" + a.ID)
	b.press("ticker")
	b.see("dialog pre", "3.100")
	if !evaluate[bool](b, "(e => e.scrollHeight - e.scrollTop - e.clientHeight < 2)(document.querySelector('dialog pre'))") {
		t.Error("long output does not open at its end")
	}
	b.await("dialog pre", "1.100", "e.scrollTop = 500; window.shown = e.textContent.length")
	testenv.Eventually(t, "more is shown", func() bool {
		return evaluate[bool](b, "document.querySelector('dialog pre').textContent.length > shown")
	})
	if top := evaluate[int](b, "document.querySelector('dialog pre').scrollTop"); top != 500 {
		t.Errorf("the output was scrolled to %d", top)
	}
	s.status("cancel", a.ID)
	b.see("dialog .badge", "cancelled")
}

func TestConsoleBidsAndApproves(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	alice := s.as("alice")
	s.must("POST", "/v1/markets", `{"name": "spot", "mechanism": "k-double", "slots": 2, "clearing": {"orders": 1}}`)
	s.as("bob").must("POST", "/v1/markets/spot/orders", `{"side": "ask", "site": "beta", "units": 5, "to": 2, "price": "0.10"}`)
	b := alice.browse()
	b.open("accounts")
	b.press("Open my account")
	b.see("h1", "alice")
	s.must("POST", "/v1/accounts/alice/deposits", `{"amount": "10"}`)
	b.open("markets")
	b.press("spot")
	b.see(".asks tr", "0.10 EUR")
	b.see(".asks .number", "10")
	b.submitDialog("Bid", "Place the bid", "units", "2", "price", "0.30")
	b.see(".figures div", "Last price0.20")
	b.see(".asks td.number", "6")
	b.press("Follow it")
	b.see("h1", "bid in spot")
	if evaluate[bool](b, "!!document.querySelector('button.danger')") {
		t.Error("the page offers to end a bid that has traded")
	}
	b.open("accounts/alice")
	b.see(".figures div", "Balance9.20")

	request := alice.status("book", "--site", "beta", "--cores", "8", "--for", "20h", "--name", "Large").ID
	b.open("agreements")
	b.press("Large")
	b.see(".notice", "for an admin’s approval")
	b.signIn(s)
	b.open("sites")
	b.confirm("Approve")
	b.see("p", "No request is waiting")
	alice.expectState(request, api.Observed)

	s.must("DELETE", "/v1/tokens/"+identity.IDOf(s.token), "")
	b.excuse("401 (Unauthorized)", "/v1/")
	b.open("agreements")
	b.see(".gate .notice", "Your session has ended")
	b.submit("Sign in", "token", alice.token)
	b.see(".who", "alice")
	b.click("[title='Sign out']", "")
	b.see("h1", "Sign in")
}

func TestConsoleServesBagsAndStandbys(t *testing.T) {
	t.Parallel()
	s := serve(t, consoleSites)
	s.must("PUT", "/v1/applications/greet", `{"parameters": [{"name": "shot", "type": "integer"}, {"name": "loud", "type": "boolean", "default": true}],
		"configurations": [{"site": "alpha", "quality": 1, "seconds": 1, "command": ["/bin/echo", "shot {shot} {loud}"]}]}`)
	standby, b := s.status("app", "book", "greet", "--within", "30s", "--for", "1h"), s.browse()
	b.open("agreements/" + standby.ID)
	b.press("Extend")
	b.press("Show the cost") // of the 30 minutes that it suggests
	b.press("Yes, extend it")
	b.see(".figures", "after 1 h 30 min")
	b.submitDialog("Trigger a run", "Trigger", "shot", "4711")
	b.see("td .badge", "done")
	b.press("Output")
	b.see("dialog pre", "shot 4711 true")

	b.open("book")
	b.bookFile(`{"bag": {"ranges": ["i=1..3"]}, "tasks": [{"runtime": "5s", "command": ["/bin/echo", "{i}"]}]}`)
	b.see(".figures", "3 done")
	b.see("tr:nth-child(3) .badge", "done")
}

func TestConsoleReachesEveryTaskOfALargeWorkflow(t *testing.T) {
	t.Parallel()
	s, tasks := serve(t, consoleSites), make([]string, 200)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 60, "after": ["t%d"]}`, i+1, i)
	}
	b := s.browse()
	b.open("book")
	b.bookFile(`{"tasks": [{"name": "t0", "seconds": 60},` + strings.Join(tasks, ",") + `]}`)
	b.see("footer", "50 of 201")
	b.press("Show more")
	b.see("td", "t200")
	b.await(".overview svg", "", "e.dispatchEvent(new MouseEvent('click', {clientX: e.getBoundingClientRect().right}))")
	b.see(".timeline .name", "t200")
	b.see(".timeline .task", "t200")

	// A filter, and the typing in it, outlast an update of the page.
	b.typeInto(".filter", "t1")
	s.status("extend", b.agreementID(), "1h")
	b.see(".figures", "after 4 h")
	b.do(chromedp.KeyEvent("77"))
	b.see("tbody tr:first-child:nth-last-child(2)", "t177") // the other is t178, which waits for it
}

func TestConsoleFoundsATeam(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	b := s.as("carol").browse()
	b.open("teams")
	b.submitDialog("Found a team", "Found", "name", "   ")
	b.seeAtField("name", "Fill this in")
	b.submit("Found", "name", "crew", "processor", "0.10")
	b.see(".empty", "No machine has joined")
	s.startWorker("w1", "crew")
	b.see("tr:has(.badge.good)", "leader")
	b.lacks("td a", "w1") // carol cannot open the agreement of another client's machine
	b.checkLooks("team")
	b.open("calendar")
	b.see(".calendar .label", "team:crew")
	b.open("teams/crew")
	b.excuse("404 (Not Found)", "/v1/teams/crew") // an event may have the page ask for it once more
	b.confirm("Disband")
	b.see(".empty", "No team has been founded")
}

func TestConsoleKeepsMarkupAsText(t *testing.T) {
	t.Parallel()
	const markup = `<em id=made>it's</em> &amp;`
	s := serve(t, consoleSites)
	s.must("POST", "/v1/accounts", "")
	s.must("POST", "/v1/accounts/admin/deposits", fmt.Sprintf(`{"amount": "1", "memo": %q}`, markup))
	b := s.browse()
	check := func(selector, text string) {
		t.Helper()
		b.see(selector, text)
		if evaluate[bool](b, "!!document.querySelector('#made')") {
			t.Fatalf("the text became an element near %s", selector)
		} else if evaluate[bool](b, "document.documentElement.scrollWidth > document.documentElement.clientWidth") {
			t.Errorf("the page with %s is wider than a phone", selector)
		}
	}
	b.do(chromedp.EmulateViewport(390, 800))
	b.open("book")
	b.upload(fmt.Sprintf(`{"name": %q, "tasks": [{"name": %[1]q, "seconds": 9000}, {"name": "next", "seconds": 9000, "after": [%[1]q]}]}`, markup))
	check(".timeline .name", markup)
	b.press("Book this plan")
	check("h1", markup)
	check("td", markup)
	b.press("XML")
	check("pre", "&lt;em id=made")
	for page, selector := range map[string]string{"calendar": ".booking", "agreements": "td a", "accounts/admin": "td"} {
		b.open(page)
		check(selector, markup)
	}
	b.open("registry")
	b.submitDialog("Advertise", "Advertise", "name", markup, "description", markup, "cpus", "64")
	check("td strong", markup)
	b.submit("Search", "cpus", "64")
	check("section:has(form) td small", markup)

	b.excuse("404 (Not Found)", "/v1/markets/")
	b.open("markets/" + strings.ReplaceAll(markup, "/", "%2F"))
	check(".notice.bad", "<em id=made>")

	// The policy would also stop a page that did treat text as markup.
	b.excused = append(b.excused, "TrustedHTML")
	if !evaluate[bool](b, `(() => { try { document.body.innerHTML = 'text'; return false; } catch { return true; } })()`) {
		t.Error("the policy lets a script parse text as markup")
	}
}
