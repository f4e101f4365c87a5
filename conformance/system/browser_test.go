package system

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/go-json-experiment/json"

	"parley.example/parley/internal/testenv"
)

const browserPatience = 30 * time.Second

var screenshots = flag.String("screenshots", "", "a folder in which the console's tests save pictures of its pages")

// browser is Chromium with one tab. Its test fails on any error in the browser's console that it has not excused.
type browser struct {
	t   testing.TB
	ctx context.Context // stands for the tab
	url string

	mu      sync.Mutex
	errors  []string
	excused []string
}

// browse opens the console, signed in as the service's client.
func (s *service) browse() *browser {
	s.t.Helper()
	b := s.startBrowser()
	b.signIn(s)
	return b
}

// launchChromium returns the context of a running Chromium, and a function that stops it.
func launchChromium(program string, more ...chromedp.ExecAllocatorOption) (context.Context, func(), error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1360, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("lang", "en-US"), chromedp.Env("TZ=Asia/Kolkata"))
	options = append(options, more...)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopProcess := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	stop := func() {
		closeTab()
		stopProcess()
	}
	return ctx, stop, chromedp.Do(ctx, chromedp.Navigate("about:blank"))
}

// sharedChromium serves all tests that need no options of their own, since starting one takes seconds. TestMain stops it.
var sharedChromium struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

// tabs bounds how many are open at once. Unlike other tests, those in a browser keep a core busy.
var tabs = make(chan struct{}, 4)

// startBrowser returns a tab that shows nothing yet, and shares no cookies with any other.
func (s *service) startBrowser(options ...chromedp.ExecAllocatorOption) *browser {
	s.t.Helper()
	program := testenv.Program(s.t, "chromium")
	tabs <- struct{}{}
	s.t.Cleanup(func() { <-tabs })
	if len(options) > 0 {
		ctx, stop, err := launchChromium(program, options...)
		if err != nil {
			stop()
			s.t.Fatal(err)
		}
		return s.watchTab(ctx, stop)
	}
	shared := &sharedChromium
	shared.once.Do(func() { shared.ctx, shared.stop, shared.err = launchChromium(program) })
	if shared.err != nil {
		s.t.Fatal(shared.err)
	}
	return s.watchTab(chromedp.NewContext(shared.ctx, chromedp.WithNewBrowserContext()))
}

// watchTab collects a tab's errors until the test ends, and then closes it.
func (s *service) watchTab(ctx context.Context, closeTab func()) *browser {
	b, messages := &browser{t: s.t, ctx: ctx, url: s.url}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			switch {
			case err != nil:
				return
			case s.t.Context().Err() != nil && strings.Contains(m.Text, "net::ERR_"): // the end of a test kills the service before the tab is closed
			case m.IsException() || m.Type == chromedp.ConsoleError:
				b.mu.Lock()
				b.errors = append(b.errors, m.Text+" at "+m.URL)
				b.mu.Unlock()
			}
		}
	})
	s.t.Cleanup(func() {
		closeTab()
		listening.Wait()
		for _, message := range b.errors {
			if !slices.ContainsFunc(b.excused, func(part string) bool { return strings.Contains(message, part) }) {
				s.t.Errorf("in the browser's console: %s", message)
			}
		}
	})
	// Only one window has the real focus, and :focus matches in no other.
	if _, err := cdp.Call(ctx, chromedp.FromContext(ctx).Target, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		s.t.Fatal(err)
	}
	b.do(chromedp.EmulateViewport(1360, 900))
	return b
}

// excuse allows the line with which a browser itself notes that a route refused a request.
func (b *browser) excuse(status, path string) {
	b.excused = append(b.excused, fmt.Sprintf("status of %s at %s%s", status, b.url, path))
}

func (b *browser) signIn(s *service) {
	b.t.Helper()
	link, _ := s.run("console")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(link)))
	b.see(".calendar", "")
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, browserPatience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v\nThe page says:\n%s", err, evaluate[string](b, "document.body.innerText"))
	}
}

// evaluate returns the value of a script, in which each %s is an argument as JSON.
func evaluate[T any](b *browser, script string, args ...string) T {
	b.t.Helper()
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, literals...), chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// await runs a script on e, the first element that matches a selector and has a text, as soon as a frame shows one.
func (b *browser) await(selector, text, script string, args ...string) {
	b.t.Helper()
	found := evaluate[bool](b, `(async () => {
		for (const until = Date.now() + `+fmt.Sprint(browserPatience.Milliseconds())+`; Date.now() < until; await new Promise(requestAnimationFrame)) {
			const e = [...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s) && e.checkVisibility());
			if (e) { `+script+`; return true; }
		}
		return false;
	})()`, append([]string{selector, text}, args...)...)
	if !found {
		b.t.Fatalf("no %s has %q. The page says:\n%s", selector, text, evaluate[string](b, "document.body.innerText"))
	}
}

func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.await(selector, text, "")
}

// controls selects the buttons and links that a viewer can use. A dialog covers all others.
const controls = "dialog:last-of-type :is(a, button), body:not(:has(dialog)) :is(main, .toast) :is(a, button)"

// press uses a button or a link with the keyboard, so one that a keyboard cannot reach fails the test.
func (b *browser) press(text string) {
	b.t.Helper()
	b.await(controls, text, "e.focus()")
	b.do(chromedp.KeyEvent("\r"))
}

// fill takes pairs of a field's name and its value.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		b.await(fmt.Sprintf("dialog [name=%[1]s], body:not(:has(dialog)) [name=%[1]s]", pair[0]), "",
			`const value = %s;
			// A list may still be loading its options.
			while (e.options && ![...e.options].some(o => o.value === value) && Date.now() < until) await new Promise(requestAnimationFrame);
			e.value = value;
			for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true}))`, pair[1])
	}
}

// click is for a control that its text alone does not identify.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	b.await(selector, text, "e.click()")
}

// typeInto replaces an input's text, key by key.
func (b *browser) typeInto(selector, text string) {
	b.t.Helper()
	b.await(selector, "", "e.focus(); e.select()")
	b.do(chromedp.KeyEvent(text))
}

// submit fills a form, and presses its button.
func (b *browser) submit(button string, pairs ...string) {
	b.t.Helper()
	b.fill(pairs...)
	b.press(button)
}

// submitDialog presses a button that opens a form, and submits that.
func (b *browser) submitDialog(opener, button string, pairs ...string) {
	b.t.Helper()
	b.press(opener)
	b.submit(button, pairs...)
}

// confirm presses a button, and says yes to the question that follows.
func (b *browser) confirm(button string) {
	b.t.Helper()
	b.press(button)
	b.press("Yes, ")
}

func (b *browser) quote(pairs ...string) {
	b.t.Helper()
	b.submit("Get a quote", pairs...)
}

// bookFile books a request on the booking page, as it is quoted.
func (b *browser) bookFile(content string) {
	b.t.Helper()
	b.upload(content)
	b.press("Book this plan")
}

func (b *browser) open(page string) {
	b.t.Helper()
	evaluate[bool](b, `new Promise(resolve => { addEventListener('hashchange', () => setTimeout(resolve, 0, true)); location.hash = %s; })`, "#/"+page)
}

func (b *browser) upload(content string) {
	b.t.Helper()
	b.see(".drop", "")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{testenv.Write(b.t, b.t.TempDir(), "workflow.json", content)}))
}

// agreementID returns that of the page that is open.
func (b *browser) agreementID() string {
	b.t.Helper()
	b.see(".heading code", "")
	return evaluate[string](b, "location.hash.split('/')[2]")
}

// lacks fails if an element that matches a selector has a text.
func (b *browser) lacks(selector, text string) {
	b.t.Helper()
	if evaluate[bool](b, `[...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))`, selector, text) {
		b.t.Errorf("a %s has %q. The page says:\n%s", selector, text, evaluate[string](b, "document.body.innerText"))
	}
}

// seeAtField waits for an error at a field, which must have the focus.
func (b *browser) seeAtField(name, text string) {
	b.t.Helper()
	b.see(fmt.Sprintf("label:has([name=%s][aria-invalid]:focus) .field-error", name), text)
}

// doubleClick clicks twice where a button is. The second click comes as soon as the first has made a
// selector match, and a page cannot tell from its count that it is a second one.
func (b *browser) doubleClick(text, inBetween string) {
	b.t.Helper()
	b.await(controls, text, `
		const {x, y} = e.getBoundingClientRect();
		const clicks = [1, 2].map(() => new MouseEvent('click', {bubbles: true, cancelable: true, detail: 1, clientX: x + 8, clientY: y + 8}));
		document.elementFromPoint(x + 8, y + 8).dispatchEvent(clicks[0]);
		while (!document.querySelector(%s) && Date.now() < until) await new Promise(requestAnimationFrame);
		document.elementFromPoint(x + 8, y + 8).dispatchEvent(clicks[1])`, inBetween)
}

// checkLooks fails if the page is wider than a phone. With -screenshots it saves the page
// as it is, and as it is on a phone in the dark.
func (b *browser) checkLooks(name string) {
	b.t.Helper()
	const drawn = `new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true))))`
	b.savePicture(name)
	b.do(chromedp.EmulateViewport(390, 800))
	evaluate[bool](b, "document.documentElement.dataset.theme = 'dark', "+drawn)
	if evaluate[bool](b, "[document.documentElement, ...document.querySelectorAll('dialog')].some(e => e.scrollWidth > e.clientWidth)") {
		b.t.Errorf("%s is wider than a phone", name)
	}
	b.savePicture(name + "-phone")
	b.do(chromedp.EmulateViewport(1360, 900))
	evaluate[bool](b, "document.documentElement.dataset.theme = '', "+drawn)
}

func (b *browser) savePicture(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err != nil {
		b.t.Fatal(err)
	}
	testenv.Write(b.t, *screenshots, name+".png", string(picture))
}
