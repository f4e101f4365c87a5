package system

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// agentToken returns a new token for a site's agent.
func (s *service) agentToken(site string) string {
	s.t.Helper()
	token, exit := s.run("token", "create", site, "--role=agent")
	if exit != 0 {
		s.t.Fatal(token)
	}
	return strings.TrimSpace(token)
}

// startAgent runs "parley agent" for the service's site {name: NAME, adapter: agent},
// over HTTPS, until the test ends. Keys is the rest of the agent's site, as in
// "adapter: slurm, users: {...}". It returns the state folder once the site is healthy.
func (s *service) startAgent(name, keys string) (state string) {
	s.t.Helper()
	target, err := url.Parse(s.url)
	if err != nil {
		s.t.Fatal(err)
	}
	proxy, dir := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target)), s.t.TempDir()
	s.t.Cleanup(proxy.Close)
	testenv.Write(s.t, dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
	testenv.Write(s.t, dir, "token", s.agentToken(name))
	config := fmt.Sprintf("service: %s\ntoken_file: token\nca_file: ca.pem\nstate: state\nsite: {name: %s, %s}\n", proxy.URL, name, keys)
	process := s.command("agent", "--config", testenv.Write(s.t, dir, "agent.yaml", config))
	var log strings.Builder
	process.Stderr = &log
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = process.Wait() // the end of the test kills it
	}()
	s.t.Cleanup(func() {
		<-ended
		if s.t.Failed() {
			s.t.Logf("the log of the agent of %s:\n%s", name, &log)
		}
	})
	testenv.Eventually(s.t, name+" is healthy", func() bool {
		select {
		case <-ended:
			s.t.Fatal("the agent has ended")
		default:
		}
		return slices.Contains(s.healthySites(), name)
	})
	return filepath.Join(dir, "state")
}

func (s *service) healthySites() (names []string) {
	for _, site := range output[api.Page[api.SiteStatus]](s, "sites").Items {
		if site.Healthy {
			names = append(names, site.Name)
		}
	}
	return names
}

func slurmKeys(cluster *testenv.Slurm) string {
	return fmt.Sprintf("adapter: slurm, slurm: {conf: %s}, users: {admin: {user: %s}}", cluster.Conf, cluster.User)
}

func TestSlurmThroughAnAgent(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t, "a", 4, "CPUS=2")
	g := &grid{service: serve(t, "sites: [{name: a, adapter: agent}]"), clusters: map[string]*testenv.Slurm{"a": cluster}}
	state := g.startAgent("a", slurmKeys(cluster)+", policy: {max_duration: 2h}")

	a := g.status("book", "--nodes=2", "--for=1h", "--not-before=+1d")
	g.expectAsAgreed(t, a)
	g.expectAsAgreed(t, g.status("extend", a.ID, "10m"))
	if out, exit := g.run("extend", a.ID, "1h"); exit == 0 || !strings.Contains(out, "max_duration") {
		t.Errorf("past the agent's cap, exit %d:\n%s", exit, out)
	}
	if out, exit := g.as("mallory").run("book", "--for=1h"); exit == 0 {
		t.Errorf("a client whom the agent does not map has booked:\n%s", out)
	}

	// An open poll that held up the stop would make it fail, after the time for draining.
	if err := g.process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := g.process.Wait(); err != nil {
		t.Errorf("the service stopped with %v", err)
	}
	g.start()
	testenv.Eventually(t, "the agent is back", func() bool { return len(g.healthySites()) == 1 })
	g.status("cancel", a.ID)
	if g.held() > 0 {
		t.Error("the cluster keeps the reservation")
	}
	if log := string(testenv.Read(t, filepath.Join(state, "audit.log"))); !strings.Contains(log, `"op":"release","key":"`+a.Tasks[0].Reservation) {
		t.Errorf("the audit log lacks the release:\n%s", log)
	}
}

func TestAScriptBehindAnAgent(t *testing.T) {
	t.Parallel()
	// The wrapper keeps each reserve waiting for as long as the file "wait" is there. With "broken", it fails.
	dir := t.TempDir()
	wrapper := testenv.Write(t, dir, "wrapper", fmt.Sprintf(`cd %s; read -r request; [ ! -e broken ] || exit 1
		case $request in *'"op":"reserve"'*) touch asked; while [ -e wait ]; do sleep 0.02; done; esac
		echo "$request" | %s %s book.json`, dir, testenv.Program(t, "python3"), testenv.Root("docs", "examples", "adapter.py")))
	s := serve(t, "reconcile: 1s\nsites: [{name: a, adapter: agent}]")
	state := s.startAgent("a", "adapter: exec, exec: {program: /bin/sh, args: ["+wrapper+"]}, users: {admin: {user: root}}")

	t.Run("a booking under way survives a reload", func(t *testing.T) {
		wait, booked := testenv.Write(t, dir, "wait", ""), make(chan int)
		go func() {
			status, _ := s.call("POST", "/v1/agreements?for=1h", "")
			booked <- status
		}()
		testenv.Eventually(t, "the script is asked", func() bool { return exists(filepath.Join(dir, "asked")) })
		if out, exit := s.run("site", "reload"); exit != 0 {
			t.Error(out)
		}
		if err, status := os.Remove(wait), <-booked; err != nil || status != http.StatusCreated {
			t.Errorf("got %d, %v", status, err)
		}
	})

	t.Run("a hold is confirmed before its acceptance is acknowledged", func(t *testing.T) {
		testenv.Eventually(t, "the agent is back", func() bool { return len(s.healthySites()) == 1 })
		held := s.status("hold", "--for=1h")
		broken := testenv.Write(t, dir, "broken", "")
		s.mustCall(http.StatusServiceUnavailable, "POST", "/v1/holds/"+held.ID+"/accept", "")
		if err := os.Remove(broken); err != nil {
			t.Fatal(err)
		}
		s.status("accept", held.ID)
		s.kill()
		if !regexp.MustCompile(`"held_until"(?s:.*)"op":"amend".*"outcome":"done"`).Match(testenv.Read(t, filepath.Join(state, "audit.log"))) {
			t.Error("the agent does not have the amendment")
		}
	})
}

func TestAnAgentsTokenSpeaksForItsSiteOnly(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: a, adapter: agent}, {name: b, adapter: agent}, {name: c, nodes: 1}]")
	a, c := s.agentToken("a"), s.agentToken("c")
	for _, try := range []struct {
		token, method, path string
		want                int
	}{
		{a, "POST", agent.Folder + agent.Answers + "?site=a", http.StatusNoContent},
		{a, "POST", agent.Folder + agent.Answers + "?site=b", http.StatusForbidden},
		{a, "POST", agent.Folder + agent.Polls + "?site=b", http.StatusForbidden},
		{c, "POST", agent.Folder + agent.Polls + "?site=c", http.StatusNotFound},
		{a, "GET", "/v1/sites", http.StatusForbidden},
		{a, "POST", "/v1/agreements?for=1h", http.StatusForbidden},
		{a, "POST", "/v1/tokens", http.StatusForbidden},
		{s.token, "POST", agent.Folder + agent.Polls + "?site=a", http.StatusForbidden},
		{s.as("a").token, "POST", agent.Folder + agent.Polls + "?site=a", http.StatusForbidden},
	} {
		if status, body := s.call(try.method, try.path, "{}", "Authorization:Bearer "+try.token); status != try.want {
			t.Errorf("%s %s gave %d, not %d: %s", try.method, try.path, status, try.want, body)
		}
	}
}

func TestAnAgentsFileIsChecked(t *testing.T) {
	t.Parallel()
	s := &service{t: t, dir: t.TempDir()}
	testenv.Write(t, s.dir, "token", "secret")
	// The state cannot be made, so a file that passed would still dial nothing.
	const good = "service: https://localhost\ntoken_file: token\nstate: token/state\nsite: {name: a, adapter: slurm}\n"
	for want, change := range map[string][2]string{
		"must start with https://":     {"https://localhost", "http://parley.invalid"},
		`unknown key "max_duraton"`:    {"slurm", "slurm, policy: {max_duraton: 7d}"},
		"oar is for the adapter oar":   {"slurm", "slurm, oar: {queue: a}"},
		"not a plain name":             {"slurm", "gridengine, gridengine: {queue: $(id)}"},
		"not a length such as 90s":     {"slurm", "oar, oar: {timeout: 120}"},
		"runs nothing as root":         {"slurm", "slurm, execute: [a], users: {a: {user: root}}"},
		"give it a user":               {"slurm", "slurm, execute: [a]"},
		"execute needs the adapter":    {"slurm", "oar, execute: [a]"},
		"set adapter":                  {"slurm", "builtin"},
		"belong in the service's":      {"slurm", "slurm, speed: 2"},
		"token: it has no certificate": {"state:", "ca_file: token\nstate:"},
		"token_file: open":             {": token", ": absent"},
		"needs service, token_file":    {"token/state", ""},
	} {
		out, exit := s.run("agent", "--config", testenv.Write(t, s.dir, "agent.yaml", strings.Replace(good, change[0], change[1], 1)))
		if exit != 2 || !strings.Contains(out, want) {
			t.Errorf("%v: exit %d: %s", change, exit, out)
		}
	}
}
