package system

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"parley.example/parley/internal/testenv"
)

// holdingCertificate returns the options of a browser that trusts an authority, and presents one of its certificates to a service.
func holdingCertificate(t *testing.T, ca *testenv.Authority, name, url string) []chromedp.ExecAllocatorOption {
	home := t.TempDir()
	database, profile := filepath.Join(home, ".pki", "nssdb"), filepath.Join(home, "profile")
	for _, dir := range []string{database, filepath.Join(profile, "Default")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	cert, key := ca.Issue(name)
	bundle := filepath.Join(home, "own.p12")
	for _, command := range [][]string{
		{"openssl", "pkcs12", "-export", "-in", cert, "-inkey", key, "-out", bundle, "-passout", "pass:"},
		{"certutil", "-d", "sql:" + database, "-N", "--empty-password"},
		{"certutil", "-d", "sql:" + database, "-A", "-n", "authority", "-t", "C,,", "-i", ca.File},
		{"pk12util", "-d", "sql:" + database, "-i", bundle, "-W", ""},
	} {
		if out, err := exec.CommandContext(t.Context(), testenv.Program(t, command[0]), command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	// This stands for the viewer's choice of the certificate, for which a browser would otherwise ask.
	testenv.Write(t, filepath.Join(profile, "Default"), "Preferences",
		fmt.Sprintf(`{"profile": {"content_settings": {"exceptions": {"auto_select_certificate": {"%s,*": {"setting": {"filters": [{}]}}}}}}}`, url))
	return []chromedp.ExecAllocatorOption{chromedp.Env("HOME=" + home), chromedp.UserDataDir(profile)}
}

func TestConsoleSignsInByCertificateAndOutOfAGroup(t *testing.T) {
	t.Parallel()
	ca := testenv.NewAuthority(t)
	s := serveTLS(t, ca, people+oneMachine)
	b := s.startBrowser(holdingCertificate(t, ca, "Alice", s.url)...)
	b.do(chromedp.Navigate(s.url))
	b.see("small", "your browser’s certificate")
	b.press("Sign in")
	b.await("select.who", "alice", "e.value = 'fusion'; e.dispatchEvent(new Event('change'))")
	b.see("select.who:has([selected])", "fusion")
	b.see(".calendar", "")
	csrf := evaluate[string](b, "localStorage.csrf")

	b.excused = append(b.excused, "Failed to load resource") // the service reloads, and then refuses the group
	testenv.Write(t, s.dir, "parley.yaml", strings.Replace(string(testenv.Read(t, s.configFile())), "[alice, bob]", "[bob]", 1))
	s.expect(0, "", "site reload")
	s.holding(ca, "Alice").with("", "PARLEY_GROUP=fusion").expect(1, "not a member", "list")
	b.click("[title='Sign out']", "")
	b.see("h1", "Sign in")

	// The certificate still identifies alice, but her session is in the audit trail as ended.
	s.expect(0, `alice .* DELETE /v1/session +200`, "audit --subject alice")
	if evaluate[bool](b, `fetch('/v1/session', {headers: {'Parley-CSRF': %s}}).then(r => r.json()).then(({caller}) => 'pass' in caller)`, csrf) {
		t.Error("the session outlived its signing out")
	}
}

func TestConsoleSignsInByOIDCUntilTheTokenExpires(t *testing.T) {
	t.Parallel()
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	provider := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	issuer := httptest.NewServer(provider)
	defer issuer.Close()
	provider.SetIssuer(issuer.URL)
	s := serve(t, oneMachine+fmt.Sprintf("oidc: [{issuer: %q, audience: [parley], realm: uni}]", issuer.URL))
	b := s.startBrowser()
	b.excuse("401 (Unauthorized)", "/v1/")
	b.do(chromedp.Navigate(s.url))
	b.submit("Sign in", "token", "mistyped")
	b.seeAtField("token", "does not know that token")

	expiry := time.Now().Add(10 * time.Second).Unix()
	claims := fmt.Sprintf(`{"iss": %q, "aud": "parley", "sub": "ada", "exp": %d}`, issuer.URL, expiry)
	b.submit("Sign in", "token", oidctest.SignIDToken(key, "k", oidc.RS256, claims))
	b.see(".who", "ada@uni")
	// Another service on this host would get the cookie, and nothing else.
	expect(t, "the status with only the cookie", evaluate[int](b, `fetch('/v1/agreements').then(r => r.status)`), 401)
	b.see(".gate .notice", "Your session has ended")
	b.lacks("main", "Bearer")
	b.checkLooks("sign-in")
}

// readFeed prints what Python's icalendar makes of each event, one to a line.
const readFeed = `
import sys, icalendar
for event in icalendar.Calendar.from_ical(sys.stdin.buffer.read()).walk("VEVENT"):
    assert not event.errors and event["UID"] and event["DTSTAMP"], event.errors
    print(event["SUMMARY"], event.decoded("DTSTART"), event.decoded("DTEND"), event["LOCATION"], event["STATUS"], sep="|")
`

func TestAnotherParserReadsTheCalendarFeed(t *testing.T) {
	t.Parallel()
	if err := exec.CommandContext(t.Context(), python, "-c", "import icalendar").Run(); err != nil {
		testenv.Lacking(t, "python3-icalendar is not installed")
	}
	s := serve(t, consoleSites)
	name := "Météo; a, b" + strings.Repeat(" 予報", 30) // needs escapes, and folds within characters
	s.status("book", "--site", "alpha", "--for", "90m", "--not-before", "2100-01-01T10:00:00Z", "--name", name)
	s.as("alice").status("book", "--site", "alpha", "--for", "1h", "--name", "Not the admin's")
	address, _ := s.run("console", "--calendar")
	_, feed := s.with("").call("GET", strings.TrimPrefix(strings.TrimSpace(address), s.url), "")

	parser := exec.CommandContext(t.Context(), python, "-X", "utf8", "-c", readFeed)
	parser.Stdin = strings.NewReader(string(feed))
	events, err := parser.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, events, feed)
	}
	expect(t, "the events", string(events), name+"|2100-01-01 10:00:00+00:00|2100-01-01 11:30:00+00:00|alpha|CONFIRMED\n")
}
