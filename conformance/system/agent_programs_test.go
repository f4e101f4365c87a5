package system

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// Two accounts that every Linux has stand for the agent's and a user's.
const agentAccount, userAccount = "daemon", "nobody"

// sudoAgent is an agent that is set up as the manual says: it is not root, and has one sudo rule.
// It sees that rule in a mount namespace of its own, so the machine's sudoers stay as they are.
type sudoAgent struct {
	service   *service
	site, dir string
	process   *exec.Cmd
}

// startSudoAgent runs alice's programs at the service's site. Slurm is the keys of the agent's slurm, and
// more is further lines of its file.
func (s *service) startSudoAgent(site, slurm, more string) *sudoAgent {
	s.t.Helper()
	for _, program := range []string{"sudo", "unshare", "setpriv"} {
		testenv.Program(s.t, program)
	}
	a := &sudoAgent{service: s, site: site, dir: testenv.OpenDir(s.t)}
	testenv.Write(s.t, a.dir, "parley", string(testenv.Read(s.t, binary)))
	testenv.Write(s.t, a.dir, "token", s.agentToken(site))
	testenv.Write(s.t, a.dir, "agent.yaml", fmt.Sprintf(`service: %s
token_file: token
state: state
site:
  name: %s
  adapter: slurm
  slurm: {%s, work_dir: work, start_delay: 5s}
  users: {alice: {user: %s}, bob: {user: %[4]s}, admin: {user: %[4]s}}
  execute: [alice, admin]
%s`, s.url, site, slurm, userAccount, more))
	a.shell("chmod 755 parley && chmod 644 agent.yaml && mkdir state sudoers.d && mkdir -m 1777 work && chown " + agentAccount + " state token")
	a.allow(userAccount, a.helper())
	s.t.Cleanup(func() {
		a.kill()
		if s.t.Failed() {
			s.t.Logf("the agent's log:\n%s", testenv.Read(s.t, filepath.Join(a.dir, "log")))
		}
	})
	a.start()
	return a
}

func (a *sudoAgent) shell(script string) {
	a.service.t.Helper()
	cmd := exec.CommandContext(a.service.t.Context(), "sh", "-c", script)
	cmd.Dir = a.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		a.service.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func (a *sudoAgent) helper() string { return fmt.Sprintf("%s/parley as-user %[1]s/agent.yaml", a.dir) }

// allow replaces the sudo rule.
func (a *sudoAgent) allow(users, command string) {
	testenv.Write(a.service.t, a.dir, "sudoers.d/parley", fmt.Sprintf("%s ALL=(%s) NOPASSWD: %s\n", agentAccount, users, command))
}

func (a *sudoAgent) start() {
	t := a.service.t
	t.Helper()
	const script = `mount --bind sudoers.d /etc/sudoers.d && { [ ! -e passwd ] || mount --bind passwd /etc/passwd; } &&
		exec setpriv --reuid="$0" --regid="$0" --clear-groups ./parley agent --config agent.yaml 2>>log`
	a.process = exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", script, agentAccount)
	a.process.Dir = a.dir
	if err := a.process.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, a.site+" is healthy", func() bool { return slices.Contains(a.service.healthySites(), a.site) })
}

// allowRclone restarts the agent with rclone allowed, and returns the folder that is the user's remote "store".
// The user's home is one that only the agent's own view of /etc/passwd names.
func (a *sudoAgent) allowRclone() string {
	t := a.service.t
	t.Helper()
	testenv.Program(t, "rclone")
	bucket := filepath.Join(a.dir, "home", "bucket")
	testenv.Write(t, a.dir, "home/.config/rclone/rclone.conf", "[store]\ntype = alias\nremote = "+bucket+"\n")
	a.kill()
	a.shell(fmt.Sprintf(`mkdir home/bucket && chown -R %s home && chmod -R go= home && sed -i 's/^  execute:.*/&\n  rclone: true/' agent.yaml &&
		awk -F: -v OFS=: '$1 == %[1]q { $6 = "%s/home" } 1' /etc/passwd >passwd && chmod 644 passwd`, userAccount, a.dir))
	a.start()
	return bucket
}

// kill is kill -9.
func (a *sudoAgent) kill() {
	_ = a.process.Process.Kill() // it may have been killed already
	_ = a.process.Wait()
}

func (a *sudoAgent) auditLog() string {
	text, _ := os.ReadFile(filepath.Join(a.dir, "state", "audit.log")) // there may be none yet
	return string(text)
}

// startAgentSite returns a service whose site "a" is a Slurm cluster behind a sudoAgent.
func startAgentSite(t testing.TB, config string) (*service, *sudoAgent, *testenv.Slurm) {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Lacking(t, "to start an agent under another account takes root")
	}
	cluster := testenv.StartSlurm(t, "a", 4, "CPUS=4", "SLURM_USER="+agentAccount)
	s := serve(t, "reconcile: 1s\nsites: [{name: a, adapter: agent}]\n"+config)
	return s, s.startSudoAgent("a", "conf: "+cluster.Conf, config), cluster
}

func TestProgramsThroughAnAgentThatIsNotRoot(t *testing.T) {
	t.Parallel()
	var uploaded atomic.Value
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPut {
			uploaded.Store(string(body))
		}
		fmt.Fprint(w, "fetched\n")
	}))
	defer files.Close()
	s, agent, cluster := startAgentSite(t, fmt.Sprintf("allowed_addresses: [%q]\n", files.URL))
	alice := s.as("alice")

	t.Run("site check proves the rule", func(*testing.T) {
		s.expectOutput(0, "the agent can submit them as "+userAccount, "site", "check", "a")
		agent.allow("ALL", agent.helper())
		s.expectOutput(1, "act as root", "site", "check", "a")
		agent.allow(userAccount, "ALL")
		s.expectOutput(1, "other commands", "site", "check", "a")
		agent.allow("sys", agent.helper())
		s.expectOutput(1, "NOPASSWD: "+agent.helper(), "site", "check", "a")
		agent.allow(userAccount, agent.helper())
	})

	t.Run("only the clients under execute", func(*testing.T) {
		bob := s.as("bob")
		bob.expectOutput(1, "execute", "book", "--for=1m", "--", "true")
		bob.status("cancel", bob.status("book", "--for=1m").ID)
	})

	t.Run("a workflow stages its files, and outlives both ends", func(t *testing.T) {
		gate := filepath.Join(agent.dir, "gate")
		booked := alice.submit(
			script("first", fmt.Sprintf("id -un; echo $SLURM_JOB_RESERVATION; until [ -e %s ]; do sleep 0.2; done; cat in >>out", gate))+
				fmt.Sprintf(`, "staging": [{"file": "in", "source": %q}, {"file": "out", "target": %[1]q}]`, files.URL),
			script("second", "exit 3"))
		alice.awaitLog(booked, "first")
		testenv.Eventually(t, "the second has ended", func() bool { return alice.status("show", booked.ID).Tasks[1].Phase.Final() })
		agent.kill()
		s.kill()
		testenv.Write(t, agent.dir, "gate", "")
		s.start()
		agent.start()
		done := alice.await(booked)
		expect(t, "tasks", outcomes(done), "first succeeded 1 exit 0; second failed 1 exit 3")
		expect(t, "the log", alice.log(done, "first"), userAccount+"\n"+done.Tasks[0].Reservation+"\n")
		expect(t, "the upload", uploaded.Load(), any("fetched\n"))
		expect(t, "launches in the audit log", strings.Count(agent.auditLog(), `"op":"launch"`), 4)
	})

	t.Run("cancelling ends the job", func(t *testing.T) {
		booked := alice.submit(script("long", "echo begun; sleep 600"))
		alice.awaitLog(booked, "long")
		alice.status("cancel", booked.ID)
		testenv.Eventually(t, "the queue is empty", func() bool { return cluster.Run("squeue", "--noheader") == "" })
	})

	t.Run("a standby", func(*testing.T) {
		s.expectOutput(0, "who", "app", "publish", testenv.Write(t, s.dir, "who.json",
			`{"name": "who", "configurations": [{"site": "a", "seconds": 5, "command": ["id", "-un"]}]}`))
		standby := alice.status("app", "book", "who", "--within=1m", "--for=1h")
		alice.expectOutput(0, userAccount, "app", "run", standby.ID, "--wait")
		alice.status("cancel", standby.ID)
	})

	t.Run("a bag, with uploads and with rclone", func(t *testing.T) {
		home, bucket := t.TempDir(), agent.allowRclone()
		for i := 1; i <= 8; i++ {
			testenv.Write(t, home, fmt.Sprint("in", i), fmt.Sprintln(i))
		}
		agent.shell(fmt.Sprintf("echo far >%s/common && chmod 644 %[1]s/common", bucket))
		bag := request(t, home, `"runtime": 5, "command": ["sh", "-c", "cat in{i}; cat in{i} far | tee out{i} >copy"],
			"inputs": ["in{i}", {"path": "far", "from": "store:common"}], "outputs": ["out{i}", {"path": "copy", "to": "store:copy{i}"}]`)
		testenv.Eventually(t, "the service knows that rclone is allowed", func() bool {
			_, exit := alice.run("quote", "--range=i=1..8", bag)
			return exit == 0
		})
		done := alice.await(alice.status("book", "--range=i=1..8", bag))
		expect(t, "a result", alice.fetched(done, "out3"), "3\nfar\n")
		expect(t, "what reached the remote", string(testenv.Read(t, filepath.Join(bucket, "copy5"))), "5\nfar\n")
		expect(t, "the tally", done.Bag.Tally, api.Tally{Tasks: 8, Succeeded: 8})
		expect(t, "a log", alice.log(done, "7"), "7\n")
	})
}
