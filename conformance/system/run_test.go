package system

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

const oneMachine = "sites: [{name: here, nodes: 16, execute: [admin]}]\n"

// script returns the JSON fields of a task that runs a shell script for at most a minute.
func script(name, text string) string {
	return fmt.Sprintf(`"name": %q, "seconds": 60, "command": ["sh", "-c", %q]`, name, text)
}

// submit books tasks, each given by its JSON fields.
func (s *service) submit(tasks ...string) api.Status {
	s.t.Helper()
	return s.status("book", testenv.Write(s.t, s.t.TempDir(), "offer.json", `{"tasks": [{`+strings.Join(tasks, "}, {")+"}]}"))
}

// await returns the agreement once it has ended.
func (s *service) await(a api.Status) api.Status {
	s.t.Helper()
	testenv.Eventually(s.t, "the agreement ends", func() bool {
		time.Sleep(100 * time.Millisecond) // each look starts a process
		a = s.status("show", a.ID)
		return a.State.Final()
	})
	return a
}

func (s *service) log(a api.Status, task string) string {
	s.t.Helper()
	out, _ := s.run("logs", a.ID, task)
	return out
}

// awaitLog returns a task's log once it has a line.
func (s *service) awaitLog(a api.Status, task string) (log string) {
	s.t.Helper()
	testenv.Eventually(s.t, task+" prints a line", func() bool {
		out, exit := s.run("logs", a.ID, task)
		log = out
		return exit == 0 && strings.HasSuffix(out, "\n")
	})
	return log
}

// outcomes returns each task's name, phase, attempts and exit code.
func outcomes(a api.Status) string {
	var all []string
	for _, t := range a.Tasks {
		text := fmt.Sprint(t.Name, " ", t.Phase, " ", t.Attempts)
		if t.ExitCode != nil {
			text += fmt.Sprint(" exit ", *t.ExitCode)
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500s, want %v", what, fmt.Sprint(got), want)
	}
}

func TestProgramsOnThisMachine(t *testing.T) {
	t.Parallel()
	s := configure(t, oneMachine)
	s.serveEnv = []string{"SERVICE_SECRET=hidden"}
	s.start()

	t.Run("exit codes, retries and what waits", func(t *testing.T) {
		a := s.await(s.submit(
			script("flaky", "[ -f tried ] || { touch tried; exit 3; }")+`, "retries": 2`,
			script("broken", "echo out; echo err >&2; exit 4")+`, "retries": 1, "after": ["flaky"]`,
			script("last", "true")+`, "after": ["broken"]`,
			`"name": "missing", "seconds": 60, "command": ["no-such-program"]`))
		expect(t, "tasks", outcomes(a), "flaky succeeded 2 exit 0; broken failed 2 exit 4; last skipped 0; missing failed 1 exit 127")
		expect(t, "log", s.log(a, "broken"), "out\nerr\n")
	})

	t.Run("a client's text stays text, and the service's environment stays its own", func(t *testing.T) {
		const text = "it's $(id) `id` \"; exit 9 #\n\\"
		a := s.await(s.submit(
			fmt.Sprintf(`"name": "../$(x)'", "seconds": 60, "command": ["printf", "%%s", %q]`, text),
			script("env", `printf %s "$GIVEN$SERVICE_SECRET $PARLEY_CORES"`)+fmt.Sprintf(`, "cores": 3, "environment": {"GIVEN": %q}`, text)))
		expect(t, "argument", s.log(a, "../$(x)'"), text)
		expect(t, "environment", s.log(a, "env"), text+" 3")
	})

	t.Run("a program may signal its group, and is not hidden by an input", func(t *testing.T) {
		a := s.await(s.submit(script("noisy", "trap : TERM; kill 0; echo alive"),
			`"name": "sorter", "seconds": 60, "command": ["wc", "-c", "wc"], "staging": [{"file": "wc", "source": "file:///dev/null"}]`))
		expect(t, "tasks", outcomes(a), "noisy succeeded 1 exit 0; sorter succeeded 1 exit 0")
		expect(t, "logs", s.log(a, "noisy")+strings.TrimLeft(s.log(a, "sorter"), " "), "alive\n0 wc\n")
	})

	t.Run("a log is capped, and the program goes on", func(t *testing.T) {
		a := s.await(s.submit(script("loud", "head -c 5000000 /dev/zero")))
		expect(t, "tasks", outcomes(a), "loud succeeded 1 exit 0")
		expect(t, "bytes", len(s.log(a, "loud")), adapters.MaxLog)
	})

	// It leaves its process group, and ignores SIGTERM.
	const stubborn = `setsid sh -c 'trap "" TERM; echo $$; exec sleep 100' & sleep 100`
	expectGone := func(t *testing.T, log string) {
		t.Helper()
		pid, err := strconv.Atoi(regexp.MustCompile(`(?m)^\d+$`).FindString(log))
		if err != nil {
			t.Fatal(err)
		}
		testenv.Eventually(t, "the process ends", func() bool { return syscall.Kill(pid, 0) != nil })
	}

	t.Run("the wall time ends every process", func(t *testing.T) {
		testenv.Program(t, "setsid")
		a := s.await(s.submit(fmt.Sprintf(`"name": "slow", "seconds": 1, "command": ["sh", "-c", %q]`, stubborn)))
		expect(t, "reason", a.Tasks[0].Reason, "it was killed after its wall time of 1 s")
		expectGone(t, s.log(a, "slow"))
	})

	t.Run("so does a cancellation", func(t *testing.T) {
		testenv.Program(t, "setsid")
		a := s.submit(script("slow", stubborn))
		log := s.awaitLog(a, "slow")
		expect(t, "tasks", outcomes(s.status("cancel", a.ID)), "slow cancelled 1")
		expectGone(t, log)
	})

	t.Run("and the end of a reservation, under parley run", func(t *testing.T) {
		a := s.submit(`"name": "mine", "seconds": 2`, script("next", "true")+`, "after": ["mine"]`)
		out, exit := s.run("run", a.ID, "--task=mine", "--", "sh", "-c", "sleep 100 & echo $!; wait")
		expect(t, "exit status", exit, 143)
		expectGone(t, out)
		expect(t, "tasks", outcomes(s.await(a)), "mine failed 0; next skipped 0")
	})

	t.Run("a restart runs nothing twice", func(t *testing.T) {
		dir := t.TempDir()
		wait := "echo $PARLEY_TASK >>%s/ran; echo begun; until [ -f %[1]s/%s ]; do sleep 0.05; done; touch %[1]s/$PARLEY_TASK"
		a := s.submit(script("a", fmt.Sprintf(wait, dir, "down")), script("b", fmt.Sprintf(wait, dir, "up")),
			script("c", "sort "+dir+"/ran")+`, "after": ["a", "b"]`)
		s.awaitLog(a, "a")
		s.awaitLog(a, "b")
		s.kill()
		testenv.Write(t, dir, "down", "")
		testenv.Eventually(t, "a ends while the service is down", func() bool {
			_, err := os.Stat(filepath.Join(dir, "a"))
			return err == nil
		})
		s.start()
		testenv.Write(t, dir, "up", "")
		expect(t, "tasks", outcomes(s.await(a)), "a succeeded 1 exit 0; b succeeded 1 exit 0; c succeeded 1 exit 0")
		expect(t, "what ran", s.log(a, "c"), "a\nb\n")
	})
}

func TestStaging(t *testing.T) {
	t.Parallel()
	received := make(chan string, 1)
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + r.URL.Path {
		case "GET /data/in":
			fmt.Fprintln(w, "from the web")
		case "GET /data/moved":
			http.Redirect(w, r, "/private", http.StatusFound)
		case "PUT /data/out":
			body, _ := io.ReadAll(r.Body)
			received <- string(body)
		default:
			t.Errorf("the service called %s %s", r.Method, r.URL)
		}
	}))
	defer files.Close()
	s := serve(t, oneMachine+"allowed_addresses: ["+files.URL+"/data/]")
	staging := func(list string) string {
		return `, "staging": [` + strings.NewReplacer("WEB", files.URL, "DIR", s.dir).Replace(list) + "]"
	}
	testenv.Write(t, s.dir, "local in", "from a file\n")

	a := s.await(s.submit(
		script("join", "cat one sub/two >both")+staging(`{"file": "one", "source": "WEB/data/in"},
			{"file": "sub/two", "source": "file://DIR/local%20in"}, {"file": "both", "target": "joined"}`),
		script("shout", "tr a-z A-Z <in >out")+`, "after": ["join"]`+staging(`{"file": "in", "source": "joined"}, {"file": "out", "target": "WEB/data/out"}`),
		script("led astray", "true")+staging(`{"file": "in", "source": "WEB/data/moved"}`),
		script("no input", "true")+staging(`{"file": "in", "source": "nothing"}`)))
	expect(t, "tasks", outcomes(a), "join succeeded 1 exit 0; shout succeeded 1 exit 0; led astray failed 1; no input failed 1 exit 125")
	if len(received) == 0 || <-received != "FROM THE WEB\nFROM A FILE\n" {
		t.Error("the output did not arrive")
	}

	offer := `{"tasks": [{` + script("x", "true") + staging(`{"file": "in", "source": "WEB/private"}`) + "}]}"
	if status, body := s.call("POST", "/v1/agreements", offer); status != http.StatusUnprocessableEntity {
		t.Errorf("an address that is not allowed gave %d: %s", status, body)
	}
}

func TestClientsProgramsRunUnderAnotherAccount(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another account")
	}
	work := t.TempDir()
	for _, dir := range []string{work, filepath.Dir(work)} {
		if err := os.Chmod(dir, os.ModeSticky|0o777); err != nil {
			t.Fatal(err)
		}
	}
	s := serve(t, fmt.Sprintf("sites: [{name: here, nodes: 2, execute: [alice], run_as: nobody, work_dir: %s}]", work))
	alice, bob := s.as("alice"), s.as("bob")

	a := alice.await(alice.submit(script("peek", "id -un; cat "+filepath.Join(s.dir, "data", "admin.token")+" 2>/dev/null")))
	expect(t, "tasks", outcomes(a), "peek failed 1 exit 1")
	expect(t, "log", alice.log(a, "peek"), "nobody\n")
	status, _ := bob.call("POST", "/v1/agreements", `{"tasks": [{`+script("x", "true")+"}]}")
	expect(t, "a client who is not listed", status, http.StatusForbidden)
	status, _ = bob.call("GET", "/v1/agreements/"+a.ID+"/tasks/peek/log", "")
	expect(t, "another's log", status, http.StatusNotFound)
}
