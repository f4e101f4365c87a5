package system

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/testenv"
)

// expect runs a command, whose output must match a pattern.
func (s *service) expect(status int, pattern, command string) string {
	s.t.Helper()
	out, got := s.run(strings.Fields(command)...)
	if got != status || !regexp.MustCompile(pattern).MatchString(out) {
		s.t.Fatalf("parley %s: want %d and %q, got %d:\n%s", command, status, pattern, got, out)
	}
	return strings.TrimSpace(out)
}

// with returns the service as it is seen with a token, and more variables.
func (s *service) with(token string, env ...string) *service {
	other := *s
	other.token, other.env = token, slices.Concat(s.env, env)
	return &other
}

func (s *service) holding(ca *testenv.Authority, name string) *service {
	cert, key := ca.Issue(name)
	return s.with("", "PARLEY_CERT_FILE="+cert, "PARLEY_KEY_FILE="+key)
}

func (s *service) ownLog() string { return string(testenv.Read(s.t, filepath.Join(s.dir, "log"))) }

func serveTLS(t *testing.T, ca *testenv.Authority, config string) *service {
	cert, key := ca.Issue("service")
	s := configure(t, fmt.Sprintf("tls: {cert_file: %s, key_file: %s, client_ca_file: %s, ca_file: %[3]s}\n%s", cert, key, ca.File, config))
	trust, err := client.TLS{CAFile: ca.File}.Load()
	if err != nil {
		t.Fatal(err)
	}
	s.url = strings.Replace(s.url, "http", "https", 1)
	s.env = []string{"PARLEY_CA_FILE=" + ca.File}
	s.web = &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	s.start()
	return s
}

const people = `
certificates:
  - {subject: /O=Grid/CN=Alice, client: alice}
  - {subject: /O=Grid/CN=Bob, client: bob}
  - {subject: /O=Grid/CN=Gateway, client: far, role: agent}
groups: {fusion: [alice, bob]}
`

func TestCertificatesAndGroups(t *testing.T) {
	t.Parallel()
	ca := testenv.NewAuthority(t)
	s := serveTLS(t, ca, people+"sites: [{name: a, nodes: 4, clients: [fusion], prices: {cores: 1}}]")
	alice, bob := s.holding(ca, "Alice"), s.holding(ca, "Bob").with("", "PARLEY_GROUP=fusion")
	alice.expect(0, `alice\n.*client\ncertificate +/O=Grid/CN=Alice\ngroups +fusion`, "whoami")
	alice.with("", "PARLEY_CA_FILE=").expect(1, "set PARLEY_CA_FILE", "whoami")
	alice.with("", "PARLEY_URL="+strings.Replace(s.url, "https", "http", 1)).expect(2, "must start with https://", "whoami")
	alice.with("", "PARLEY_GROUP=other").expect(1, "not a member", "list")
	s.holding(ca, "Carol").expect(1, "list the subject /O=Grid/CN=Carol", "whoami")
	s.holding(testenv.NewAuthority(t), "Alice").expect(1, "cannot reach", "whoami")

	// The site and the money are the group's, and so is what a member books for it.
	s.expect(0, "", "account open fusion")
	s.expect(0, "", "account deposit fusion 10")
	alice.expect(1, "", "book --cores 1 --for 1h --site a")
	made := alice.with("", "PARLEY_GROUP=fusion").status("book", "--cores", "1", "--for", "1h")
	bob.expect(0, `9\.00`, "account show fusion")
	alice.expect(1, "no agreement", "show "+made.ID)
	bob.expect(0, "", "cancel "+made.ID)
	s.expect(0, `alice for fusion .* POST /v1/agreements +201 +/v1/agreements/`+made.ID+`\n.*bob for fusion .* DELETE`, "audit --subject fusion")
	s.expect(0, "", "backup --config "+s.configFile()+" "+filepath.Join(t.TempDir(), "backup"))

	config := string(testenv.Read(t, s.configFile()))
	testenv.Write(t, s.dir, "parley.yaml", strings.Replace(config, "CN=Bob", "CN=Robert", 1))
	s.expect(0, "", "site reload")
	bob.expect(1, "no client has it", "list")
}

func TestAnAgentAndAPeerPresentCertificates(t *testing.T) {
	t.Parallel()
	ca := testenv.NewAuthority(t)
	files := func(name string) string {
		cert, key := ca.Issue(name)
		return fmt.Sprintf("ca_file: %s, cert_file: %s, key_file: %s", ca.File, cert, key)
	}
	site := serveTLS(t, ca, people+"sites: [{name: a, nodes: 4}]")
	hub := serveTLS(t, ca, people+"sites: [{name: far, adapter: agent}]")
	agent := hub.command("agent", "--config", testenv.Write(t, hub.dir, "agent.yaml", fmt.Sprintf(
		"{service: %q, %s, state: state, site: {name: far, adapter: parley, parley: {url: %q, site: a, %s}, users: {admin: {user: any}}}}",
		hub.url, files("Gateway"), site.url, files("Alice"))))
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Wait() }) // the test's context has killed it
	testenv.Eventually(t, "the booking gets through", func() bool {
		_, status := hub.run("book", "--cores", "1", "--for", "1h", "--not-before", "+1h")
		return status == 0
	})
	site.expect(0, "POST /v1/agreements +201", "audit --subject alice")
}

func TestACertificateCountsThroughAStandby(t *testing.T) {
	t.Parallel()
	ca := testenv.NewAuthority(t)
	config := people + "store: " + testenv.StartRedis(t).URL()
	writer, standby := serveTLS(t, ca, config), serveTLS(t, ca, config)
	made := standby.holding(ca, "Alice").status("book", "--cores", "1", "--for", "1h")
	writer.holding(ca, "Alice").expect(0, "", "show "+made.ID)
	if made.Owner != "alice" {
		t.Errorf("it is %s's", made.Owner)
	}
	for _, s := range []*service{writer, standby} {
		if status, body := s.with("").call("GET", "/v1/whoami", "", "Parley-Certificate:/O=Grid/CN=Alice", "Parley-Relay:guess"); status < 400 {
			t.Errorf("a client's own word is taken: %s", body)
		}
	}
}

func TestAStandbyTrustsTheAuthorityOfItsLastReload(t *testing.T) {
	t.Parallel()
	ca, redis := testenv.NewAuthority(t), "store: "+testenv.StartRedis(t).URL()
	writer := serveTLS(t, ca, redis)
	cert, key := ca.Issue("service")
	standby := configure(t, fmt.Sprintf("tls: {cert_file: %s, key_file: %s}\n%s", cert, key, redis))
	standby.url, standby.web = strings.Replace(standby.url, "http", "https", 1), writer.web
	cmd := standby.command("serve", "--config", standby.configFile())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	answers := func(want int) func() bool {
		return func() bool {
			status, _ := standby.call("GET", "/readyz", "")
			return status == want
		}
	}
	testenv.Eventually(t, "it cannot reach the writer", answers(http.StatusServiceUnavailable))
	testenv.Write(t, standby.dir, "parley.yaml", strings.Replace(string(testenv.Read(t, standby.configFile())), "tls: {", "tls: {ca_file: "+ca.File+", ", 1))
	if err := cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "it reaches the writer", answers(http.StatusOK))
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	forger, _ := rsa.GenerateKey(rand.Reader, 2048)
	provider := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	issuer := httptest.NewServer(provider)
	defer issuer.Close()
	provider.SetIssuer(issuer.URL)
	s := serve(t, fmt.Sprintf("groups: {fusion: []}\noidc: [{issuer: %q, audience: [parley, portal], realm: uni, groups: {/vo/fusion: fusion}, admins: [root@uni]}]", issuer.URL))
	type claims = map[string]any
	as := func(signer *rsa.PrivateKey, own claims) *service {
		all := claims{"iss": issuer.URL, "aud": "parley", "sub": "alice", "exp": time.Now().Unix() + 600}
		maps.Copy(all, own)
		text, _ := json.Marshal(all)
		return s.with(oidctest.SignIDToken(signer, "k", oidc.RS256, string(text)))
	}
	as(key, claims{"groups": []string{"/vo/fusion", "admin"}}).expect(0, `alice@uni\nrole +client\n.*\ngroups +fusion\n`, "whoami")
	as(key, claims{"sub": "admin"}).expect(0, `admin@uni\nrole +client`, "whoami")
	as(key, claims{"sub": "root"}).expect(0, `role +admin`, "whoami")
	as(key, claims{"sub": "auth0|17"}).expect(0, `id-[0-9a-f]{24}@uni`, "whoami")
	as(key, claims{"aud": []string{"other", "portal"}}).expect(0, "alice@uni", "whoami")
	as(key, claims{"aud": []string{}}).expect(1, "audience", "whoami")
	as(key, claims{"aud": "other"}).expect(1, "audience", "whoami")
	as(key, claims{"exp": 1000}).expect(1, "expired", "whoami")
	as(key, claims{"iss": issuer.URL + "/other"}).expect(1, "not from an issuer", "whoami")
	as(forger, nil).expect(1, "signature", "whoami")
	if strings.Contains(s.ownLog(), "eyJ") {
		t.Error("the log has a token")
	}
}

func TestTokensEndAndReachNoLog(t *testing.T) {
	t.Parallel()
	receiver := "http://" + testenv.FreeAddress(t)
	s := serve(t, "allowed_addresses: ["+receiver+"]")
	alice := s.as("alice")
	made := alice.status("book", "--cores", "1", "--for", "1h")
	s.expect(1, "no agreement", "token create bob --agreement "+made.ID)
	job := s.with(s.expect(0, "^prl_", "token create alice --for 1h --agreement "+made.ID))
	job.expect(0, "", "show "+made.ID)
	job.expect(1, "reaches only", "list")

	watch := job.command("watch", made.ID)
	lines, _ := watch.StdoutPipe()
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = lines.Read(make([]byte, 1))
	alice.expect(0, made.ID+" +revoked", "token revoke "+job.token)
	alice.expect(0, "", "cancel "+made.ID)
	if watch.Wait() == nil {
		t.Error("a stream outlived its token")
	}

	// Secrets, put where they do not belong.
	alice.call("DELETE", "/v1/tokens/"+alice.token, "")
	alice.call("POST", "/v1/agreements?token="+alice.token, alice.token)
	alice.call("POST", "/v1/agreements?for=1m&callback="+receiver+"/hush", "")
	testenv.Eventually(t, "the callback fails", func() bool { return strings.Contains(s.ownLog(), "not delivered") })
	written := s.expect(0, "403 +forbidden|DELETE /v1/tokens/REDACTED", "audit") + s.ownLog()
	for _, secret := range []string{s.token, alice.token, job.token, "hush"} {
		if strings.Contains(written, secret) {
			t.Errorf("%s is in:\n%s", secret, written)
		}
	}

	s.expect(0, "revoked", "token revoke "+identity.IDOf(s.token))
	s.signal(syscall.SIGTERM)
	_ = s.process.Wait()
	s.start()
	s.expect(1, "revoked", "list")
	job.expect(1, "revoked", "show "+made.ID)
	s.with(string(testenv.Read(t, filepath.Join(s.dir, "data", "admin.token")))).expect(0, "DELETE /v1/tokens/"+identity.IDOf(s.token), "audit")
}

func TestNoPlainHTTPBeyondLoopback(t *testing.T) {
	t.Parallel()
	s := &service{t: t}
	s.expect(1, "beyond loopback.*behind_proxy", "serve --config "+testenv.Write(t, t.TempDir(), "parley.yaml", "{listen: ':0', data: data}"))
}

func TestLimitsAndMetrics(t *testing.T) {
	t.Parallel()
	s := serve(t, "limits: {rate: 1, burst: 8, open_agreements: 1, streams: 1}\nsites: [{name: a, nodes: 8}]")
	alice, bob := s.as("alice"), s.as("bob")
	for range 10 {
		s.expect(0, "", "book --cores 1 --for 1h")
	}
	made := alice.status("book", "--cores", "1", "--for", "1h")
	s.kill()
	s.start()
	alice.expect(1, "1 open agreements", "book --cores 1 --for 1h")
	alice.expect(0, "", "cancel "+made.ID)
	alice.expect(0, "", "book --cores 1 --for 1h")

	open := func(who *service, path string) *http.Response {
		request, _ := http.NewRequestWithContext(t.Context(), "GET", s.url+path, nil)
		request.Header = http.Header{"Authorization": {"Bearer " + who.token}, "X-Request-Id": {"my-request"}}
		response, err := web.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	first, second := open(bob, "/v1/events"), open(bob, "/v1/events")
	defer first.Body.Close()
	second.Body.Close()
	if first.StatusCode != 200 || second.StatusCode != 429 || second.Header.Get("Retry-After") != "1" {
		t.Errorf("streams: %s, then %s with %v", first.Status, second.Status, second.Header)
	}
	testenv.Eventually(t, "alice is past her rate", func() bool {
		status, body := alice.call("GET", "/v1/sites", "")
		return status == 429 && strings.Contains(string(body), string(agreement.TooMany))
	})
	bob.expect(0, "healthy", "sites")

	_, metrics := s.with(s.expect(0, "", "token create prometheus --role monitor")).call("GET", "/metrics", "")
	for _, line := range []string{
		`parley_agreements_live{state="Observed"} 11`, `parley_site_healthy{site="a"} 1`, `parley_requests_total{method="GET",route="/v1/events",status="429"} 1`,
	} {
		if !strings.Contains(string(metrics), line+"\n") {
			t.Errorf("no %s in:\n%s", line, metrics)
		}
	}
	if !strings.Contains(s.ownLog(), "request=my-request method=GET path=/v1/events status=429") {
		t.Error("the log lacks the refused request")
	}
}
