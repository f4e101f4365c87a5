package system

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"parley.example/parley/internal/testenv"
)

func TestConsoleRunsAScriptWithFiles(t *testing.T) {
	t.Parallel()
	s := serve(t, oneMachine)
	dir := t.TempDir()
	b := s.browse()
	addInputs := func(paths ...string) {
		b.await("summary", "Inputs and outputs", "e.parentElement.open = true")
		b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file][multiple]"), paths))
	}
	b.open("book")
	b.upload("#!/bin/sh\n#SBATCH --job-name=sort --time=5\nsort words.txt > sorted.txt\n")
	b.see(".timeline .name", "sort")
	addInputs(testenv.Write(t, dir, "words.txt", "pear\napple\n"))
	b.quote("outputs", "sorted.txt")
	b.see("h2", "It fits")
	b.checkLooks("book")
	b.press("Book this plan")
	b.see("h1 .badge.good", "done")
	b.press("Files")
	b.see("td", "sorted.txt")
	b.checkLooks("files")
	evaluate[bool](b, `(create => { URL.createObjectURL = blob => create(window.saved = blob); return true; })(URL.createObjectURL)`)
	evaluate[bool](b, `(HTMLAnchorElement.prototype.click = () => {}, true)`) // so that the browser writes no file
	b.press("Download")
	testenv.Eventually(t, "the file is downloaded", func() bool { return evaluate[bool](b, "'saved' in window") })
	expect(t, "the download", evaluate[string](b, "saved.text()"), "apple\npear\n")

	// A workflow names its scripts and inputs, and a task that fails makes the whole fail.
	b.open("book")
	b.excuse("422 (Unprocessable Entity)", "/v1/")
	b.upload("tasks:\n  - {name: NFCORE_SAREK.SAREK.PREPARE.CHECK_1, script: check.sh, seconds: 9, inputs: [words.txt]}\n" +
		"  - {name: next, command: [/bin/true], seconds: 9, after: [NFCORE_SAREK.SAREK.PREPARE.CHECK_1]}\n")
	b.see(".notice.bad", `"check.sh" did not come with the request. Add that file under Input files.`)
	addInputs(testenv.Write(t, dir, "check.sh", "#!/bin/sh\ngrep plum words.txt\n"), dir+"/words.txt")
	b.quote()
	b.press("Book this plan")
	b.see("h1 .badge.bad", "failed")
	b.see(".figures", "1 failed, 1 skipped")
	b.see(".figures", "Ended")
	b.see(".timeline .name", "…CHECK_1")
	if starts := evaluate[string](b, `document.querySelector('[data-title=Starts]').textContent`); strings.Count(starts, ":") != 2 {
		t.Errorf("a task of seconds starts at %q", starts)
	}
	b.checkLooks("failed")

	b.open("book")
	b.upload(`<adag><job id="a" name="mesh"/></adag>`)
	b.seeAtField("default_runtime", "gives it no runtime")
}

func TestConsoleBooksGPUsAndSeriesAndShowsUsage(t *testing.T) {
	t.Parallel()
	smtp := testenv.StartSMTP(t)
	s := serve(t, mailKeys(smtp)+`sites:
  - {name: first, nodes: 4, speed: 2}
  - {name: second, nodes: 1, cores_per_node: 4, memory_per_node: 16GiB, resources: {gpus: 2}, policy: {core_hours_per_week: 100}}`)
	alice := s.as("alice")
	b := alice.browse()
	b.open("book")
	b.excuse("422 (Unprocessable Entity)", "/v1/quotes")
	b.quote("for", "2")
	b.seeAtField("for", "with its unit")
	b.quote("for", "2 hours", "by", "2001-01-01T00:00")
	b.seeAtField("by", "")
	b.lacks("main", "AgreementOffer")

	// The quoted site fills up, and the other could do the same at the same time.
	b.quote("by", "", "size", "4")
	b.see(".figures", "at first")
	s.status("book", "--site", "first", "--cores", "4", "--for", "5h")
	b.press("Book this plan")
	b.see(".notice", "it has moved to second")
	b.quote("size", "1", "gpus", "2", "memory", "8 GiB")
	b.press("Book this plan")
	b.see("td", "1 core, 2 GPUs, 8 GiB")

	// In a standing series, the third date is taken.
	third := time.Now().UTC().AddDate(0, 0, 3).Format(time.DateOnly)
	s.status("book", "--site", "first", "--cores", "4", "--for", "2h", "--not-before", third+"T06:00:00Z")
	b.open("book")
	b.see("select", "first")
	b.fill("name", "Forecast", "for", "30 min", "site", "first", "every", "day", "at", "12:00")
	b.click("[name=skip]", "")
	b.quote()
	b.press("Book this plan")
	b.see("tr:has(.badge.bad)", third)
	b.see("tr", "booked")
	b.checkLooks("series")

	b.open("usage")
	b.see("tr", "Core-hours this week")
	b.see("tr", "2 of 100")
	b.checkLooks("usage")

	b.open("notifications")
	b.press("Add an email address")
	b.fill("address", "ada@example.org")
	b.click("[name=start]", "")
	b.press("Add")
	b.submit("Confirm", "code", regexp.MustCompile(`[A-Z2-7]{26}`).FindString(smtp.Await("ada@example.org").Body))
	b.see("tr:has(.badge.good)", "confirmedends, is at risk, fails")
	b.checkLooks("notifications")
	b.confirm("Remove")
	b.see(".empty", "You are told nowhere")
}

func TestConsoleQuotesEachRowOfABag(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites: [{name: free, nodes: 1, execute: [admin]}, {name: dear, nodes: 8, owner: bob, prices: {cores: 1}, execute: [admin]}]`)
	s.fund("admin", "100")
	b := s.browse()
	b.open("book")
	b.upload(`{"bag": {"ranges": ["i=1..18"]}, "tasks": [{"runtime": "1h", "command": ["/bin/true"]}]}`)
	b.see("td", "0.00 EUR")
	firstCost := evaluate[string](b, `document.querySelector('[data-title=For]').textContent`)
	quotedAt := time.Now().Unix()
	testenv.Eventually(t, "the rows' times are out of date", func() bool { return time.Now().Unix() > quotedAt+1 })
	b.press("Quote this")
	b.see("main:has(.outlook):not(:has(.loading)) .figures", "Cost"+firstCost)
	b.click("tr:last-child button", "Quote this")
	b.see(".figures", "CostFree")
}

func TestConsoleFindsThingsAgain(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites: [{name: alpha, nodes: 64}, {name: beta, nodes: 64}]`)
	for i := range 21 {
		s.must("POST", fmt.Sprintf("/v1/agreements?for=5h&site=alpha&name=run-%d", i), "")
	}
	const longName = "A booking with a name that is a good deal longer than its bar"
	later := time.Now().Add(72 * time.Hour)
	s.status("book", "--site", "beta", "--for", "10m", "--not-before", later.Format(time.RFC3339), "--name", longName)
	b := s.browse()
	b.press("Show 15 more")
	b.see(".booking:nth-of-type(21)", "run-")
	b.press("Show fewer")
	b.press("Next: " + longName)
	b.see(".booking div", longName)
	if evaluate[bool](b, `(e => e.scrollWidth > e.clientWidth)(document.querySelector('.booking div'))`) {
		t.Error("a label that has room is cut")
	}
	b.fill("date", "2100-01-01")
	b.see("h2", "Jan 1, 2100")

	b.open("agreements")
	b.typeInto(".filter", "observed")
	b.see("footer", "None of these 22 matches")
	b.typeInto(".filter", "beta")
	b.press(longName)
	b.see("h1", longName)
	evaluate[bool](b, "history.back(), true")
	b.see("tbody tr:only-child", "beta")

	b.typeInto("[aria-label='Search by name']", "DEAL name")
	b.see(".filter[placeholder='Filter these 1']", "")

	b.open("registry")
	b.press("Advertise")
	nextMonth := time.Now().AddDate(0, 1, 0)
	b.fill("name", "Rack", "nodes", "4", "cpus", "8", "software", "gromacs",
		"from", nextMonth.Format(time.DateOnly)+"T09:00", "to", nextMonth.Format(time.DateOnly)+"T17:00")
	b.press("Advertise")
	b.see("[data-title=Expires]", nextMonth.Format("Jan 2"))
	b.submit("Search", "software", "gromacs", "cpus", "8")
	b.see("section:has(form) tr:only-child [data-title=Terms] small", nextMonth.Format("Jan 2"))
	b.checkLooks("registry")
	b.submit("Search", "software", "", "cpus", "", "name", "alpha")
	b.see("section:has(form) tbody tr:only-child", "alpha")
	b.submit("Search", "name", "rack")
	b.see("section:has(form) tbody tr:only-child", "Rack")
	b.confirm("Withdraw")
	b.see(".empty", "Nothing matches")
}

func TestConsoleOnSlurm(t *testing.T) {
	t.Parallel()
	g := startRunningGrid(t, "a")
	b := g.browse()
	b.open("book")
	b.see("select", "here")
	b.fill("site", "a")
	b.bookFile("#!/bin/sh\n#SBATCH --job-name=hello --nodes=1 --time=2\necho in $SLURM_JOB_RESERVATION\n")
	b.press("hello")
	b.see("dialog pre", "in parley-")
	b.see("dialog .badge", "done")
	b.checkLooks("task")
	b.press("Close")

	b.open("sites")
	b.click("[data-row=a] button", "Check")
	b.see("dialog tr:has(.badge.good)", "4, of which 0 are down")
	b.press("Close")
	b.click("[data-row=a] button", "Usage")
	b.see("dialog p", "that began since")
	b.see("dialog td", "admin")
	b.checkLooks("site-usage")
}
