package system

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// request writes a request for some tasks, each given by its JSON fields, in a folder.
func request(t testing.TB, folder string, tasks ...string) string {
	t.Helper()
	return testenv.Write(t, folder, "request.json", `{"tasks": [{`+strings.Join(tasks, "}, {")+"}]}")
}

// fetched downloads an agreement's outputs, and returns the text of one.
func (s *service) fetched(a api.Status, path string) string {
	s.t.Helper()
	to := s.t.TempDir()
	s.expectOutput(0, filepath.Join(to, path), "fetch", a.ID, "--to", to)
	return string(testenv.Read(s.t, filepath.Join(to, path)))
}

// whereabouts says of each output whether the service has had it.
func (s *service) whereabouts(a api.Status) string {
	s.t.Helper()
	var all []string
	_, body := s.call("GET", "/v1/agreements/"+a.ID+"/files", "")
	var page api.Page[api.File]
	if err := json.Unmarshal(body, &page); err != nil {
		s.t.Fatalf("%v: %s", err, body)
	}
	for _, f := range page.Items {
		all = append(all, fmt.Sprint(f.Path, " at ", f.Site, " kept ", f.Kept))
	}
	return strings.Join(all, "; ")
}

func TestFilesAtBuiltInSites(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Lacking(t, "to act as another account takes root")
	}
	work := testenv.OpenDir(t)
	if err := os.Chmod(work, os.ModeSticky|0o777); err != nil {
		t.Fatal(err)
	}
	admin := serve(t, fmt.Sprintf(`files: {quota: 1MB}
sites:
  - {name: east, nodes: 16, execute: [alice], run_as: nobody, work_dir: %s/east}
  - {name: west, nodes: 16, execute: [alice], run_as: nobody, work_dir: %[1]s/west}`, work))
	client, bob := admin.as("alice"), admin.as("bob")
	try := func(name string, test func(t *testing.T, alice *service, home string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			alice := *client
			alice.t = t
			test(t, &alice, t.TempDir())
		})
	}

	// This runs before the others, whose uploads would push its files out of the quota.
	t.Run("inputs go up, outputs cross, and results come home", func(t *testing.T) {
		alice, home := admin.as("alice"), t.TempDir()
		alice.t = t
		testenv.Write(t, home, "data/a b.txt", "one\n")
		testenv.Write(t, home, "data/deep/é%.txt", "two\n")
		testenv.Write(t, home, "data/empty", "")
		if err := os.Chmod(testenv.Write(t, home, "join.sh", "#!/bin/sh\ncat data/a* data/deep/* data/empty >joined\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		done := alice.await(alice.status("book", request(t, home,
			script("join", "./join.sh")+`, "sites": ["east"], "inputs": ["./data/", "join.sh"], "outputs": ["joined"]`,
			script("shout", "mkdir out; tr a-z A-Z <joined >out/loud; : >out/nothing")+`, "sites": ["east"], "after": ["join"], "inputs": ["joined"], "outputs": ["out"]`,
			script("count", "cat out/loud out/nothing out/loud >'all #1?'")+`, "sites": ["west"], "after": ["shout"], "inputs": ["out"], "outputs": ["all #1?"]`)))
		expect(t, "tasks", outcomes(done), "join succeeded 1 exit 0; shout succeeded 1 exit 0; count succeeded 1 exit 0")
		testenv.Eventually(t, "only what must travel has reached the service", func() bool {
			return alice.whereabouts(done) == "all #1? at west kept true; joined at east kept false; out/loud at east kept true; out/nothing at east kept true"
		})
		alice.expectOutput(0, "the service, west:"+work, "show", done.ID)
		expect(t, "the result", alice.fetched(done, "all #1?"), "ONE\nTWO\nONE\nTWO\n")
		expect(t, "a file that was only at its site", alice.fetched(done, "joined"), "one\ntwo\n")

		testenv.Write(t, home, "joined", "mine")
		alice.expectOutput(1, "--force", "fetch", done.ID, "joined", "--to", home)
		expect(t, "the user's own file", string(testenv.Read(t, filepath.Join(home, "joined"))), "mine")
		alice.expectOutput(0, "joined", "fetch", done.ID, "joined", "--to", home, "--force")
		alice.expectOutput(1, "no task has made", "fetch", done.ID, "join")
		for _, path := range []string{"/files", "/tasks/join/files/joined"} {
			status, _ := bob.call("GET", "/v1/agreements/"+done.ID+path, "")
			expect(t, "another client at "+path, status, http.StatusNotFound)
		}
	})

	try("equal files in a folder cross together", func(t *testing.T, alice *service, home string) {
		done := alice.await(alice.status("book", request(t, home,
			script("make", "mkdir out; echo x >out/1; echo x >out/2")+`, "sites": ["east"], "outputs": ["out"]`,
			script("use", "cat out/1 out/2 >both")+`, "sites": ["west"], "after": ["make"], "inputs": ["out"], "outputs": ["both"]`)))
		expect(t, "the result", alice.fetched(done, "both"), "x\nx\n")
	})

	try("job scripts do not take each other's files", func(t *testing.T, alice *service, home string) {
		testenv.Write(t, home, "array.sbatch", "#!/bin/sh\n#SBATCH -J job --time=1 --array=1-2 --chdir=/\necho $SLURM_ARRAY_TASK_ID >result\n")
		testenv.Write(t, home, "idle.sbatch", "#!/bin/sh\n#SBATCH -J idle --time=1\n")
		done := alice.await(alice.status("book", request(t, home,
			`"script": "array.sbatch", "sites": ["east"], "outputs": ["result"]`,
			`"script": "idle.sbatch", "sites": ["east"], "after": ["job"], "outputs": ["result"]`)))
		expect(t, "the first job's result", alice.fetched(done, "job_1/result"), "1\n")
		expect(t, "the second job's result", alice.fetched(done, "job_2/result"), "2\n")
		expect(t, "the script that made nothing", done.Tasks[2].Phase, api.Failed)
	})

	try("an upload is its client's own", func(t *testing.T, alice *service, home string) {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte("bob's")))
		status, _ := bob.call("PUT", "/v1/uploads/"+sum, "not bob's")
		expect(t, "other content", status, http.StatusUnprocessableEntity)
		status, _ = bob.call("PUT", "/v1/uploads/"+sum, "bob's")
		expect(t, "the upload", status, http.StatusOK)
		alice.expectOutput(2, "has not been uploaded", "book", request(t, home, script("t", "true")+fmt.Sprintf(`, "inputs": [{"path": "x", "sha256": %q}]`, sum)))
	})

	try("an output must be a file in the task's folder", func(t *testing.T, alice *service, home string) {
		done := alice.await(alice.status("book", request(t, home,
			script("missing", "true")+`, "outputs": ["x"]`,
			script("link", "ln -s /etc/hostname x")+`, "outputs": ["x"]`,
			script("deep", "mkdir x; ln -s ../.. x/up")+`, "outputs": ["x"]`,
			script("pipe", "mkfifo x")+`, "outputs": ["x"]`,
			script("inside", "echo fine >y; ln -s y x")+`, "outputs": ["x"]`)))
		for i, reason := range []string{"did not make it", "leads out", "leads out", "neither a plain file"} {
			if task := done.Tasks[i]; task.Phase != api.Failed || !strings.Contains(task.Reason, reason) {
				t.Errorf("%s is %s: %s", task.Name, task.Phase, task.Reason)
			}
		}
		expect(t, "a link within the folder", alice.fetched(done, "x"), "fine\n")
	})

	try("a retry gets its inputs afresh", func(t *testing.T, alice *service, home string) {
		testenv.Write(t, home, "in", "fresh\n")
		done := alice.await(alice.status("book", request(t, home,
			script("t", "[ -e tried ] || { : >tried; echo spoilt >in; exit 1; }; cp in out")+`, "sites": ["east"], "retries": 1, "inputs": ["in"], "outputs": ["out"]`)))
		expect(t, "tasks", outcomes(done), "t succeeded 2 exit 0")
		expect(t, "the result", alice.fetched(done, "out"), "fresh\n")
	})

	try("what could not work is refused", func(t *testing.T, alice *service, home string) {
		testenv.Write(t, home, "large", strings.Repeat("x", 2e6))
		one := script("t", "true")
		alice.expectOutput(3, "keeps 1.0 MB", "book", request(t, home, one+`, "inputs": ["large"]`))
		alice.expectOutput(0, "east", "quote", request(t, home, one+`, "inputs": ["large"]`))
		alice.expectOutput(2, "nor a file in", "book", request(t, home, one+`, "inputs": ["absent"]`))
		alice.expectOutput(2, "inside the task's folder", "book", request(t, home, one+`, "inputs": ["../up"]`))
		alice.expectOutput(2, "need rclone", "book", request(t, home, one+`, "inputs": [{"path": "x", "from": "s3:bucket/x"}]`))
		alice.expectOutput(2, "does not go with outputs", "book", "--range=i=1..2", "--compare", request(t, home, one+`, "outputs": ["x"]`))
		alice.expectOutput(2, "input part1 is neither", "book", "--range=i=1..2", request(t, home, one+`, "inputs": ["part{i}"]`))
		table := testenv.Write(t, home, "table.csv", "file\nx\n../x\n")
		alice.expectOutput(2, `task "2": the output "../x" is not a path inside`, "book", "--bag", table, request(t, home, one+`, "outputs": ["{file}"]`))
	})

	try("each task of a bag gets its own inputs, and a retry gets them afresh", func(t *testing.T, alice *service, home string) {
		testenv.Write(t, home, "common", "for all\n")
		names := []string{"a", "a b", "c"}
		for _, name := range names {
			testenv.Write(t, home, "data/"+name+"/part", name+"\n")
		}
		table := testenv.Write(t, home, "table.csv", "name\n"+strings.Join(names, "\n"))
		const join = `[ -e tried ] || { : >tried; echo spoilt | tee common data/*/part; exit 1; }; cat common data/*/part >"{name}.out"`
		done := alice.await(alice.status("book", "--bag", table, request(t, home,
			script("t", join)+`, "retries": 1, "inputs": ["common", "data/{name}"], "outputs": ["{name}.out"]`)))
		expect(t, "tasks that succeeded", done.Bag.Succeeded, len(names))
		for _, name := range names {
			expect(t, "the result", alice.fetched(done, name+".out"), "for all\n"+name+"\n")
		}
	})

	try("both runs of a compared task get its inputs", func(t *testing.T, alice *service, home string) {
		testenv.Write(t, home, "in1", "one\n")
		testenv.Write(t, home, "in2", "two\n")
		done := alice.await(alice.status("book", "--range=i=1..2", "--compare", request(t, home, script("t", "cat in{i}")+`, "inputs": ["in{i}"]`)))
		expect(t, "tasks that succeeded", done.Bag.Succeeded, 2)
		expect(t, "what the second printed", alice.log(done, "2"), "two\n")
	})

	try("tasks that stage through the agreement's folder stay together", func(t *testing.T, alice *service, home string) {
		write := script("write", "echo hello >x") + `, "staging": [{"file": "x", "target": "passed"}]`
		read := script("read", "cat x") + `, "after": ["write"], "sites": ["west"], "staging": [{"file": "x", "source": "passed"}]`
		done := alice.await(alice.status("book", request(t, home, write, read)))
		expect(t, "what was read", alice.log(done, "read"), "hello\n")
		alice.expectOutput(2, "cannot be at one site", "book", request(t, home, write+`, "sites": ["east"]`, read))
	})
}

func TestUploadsThatHangHoldUpNoOtherRun(t *testing.T) {
	t.Parallel()
	var hanging atomic.Int64
	release := make(chan struct{})
	target := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		hanging.Add(1)
		<-release
	}))
	defer target.Close()
	defer close(release)
	const turns = 16 // how many uploads a site makes at once
	s := serve(t, fmt.Sprintf("sites: [{name: a, nodes: 32, execute: [admin]}]\nallowed_addresses: [%q]\n", target.URL))
	var tasks []string
	for i := range turns + 4 {
		tasks = append(tasks, script(fmt.Sprint("t", i), "echo >out")+fmt.Sprintf(`, "staging": [{"file": "out", "target": %q}]`, target.URL))
	}
	s.submit(tasks...)
	testenv.Eventually(t, "the uploads hang", func() bool { return hanging.Load() == turns })
	home := t.TempDir()
	testenv.Write(t, home, "in", "meanwhile\n")
	done := s.await(s.status("book", request(t, home, script("t", "cp in out")+`, "inputs": ["in"], "outputs": ["out"]`)))
	expect(t, "the result", s.fetched(done, "out"), "meanwhile\n")
}

func TestRcloneRunsWhereTheAdminAllowsIt(t *testing.T) {
	t.Parallel()
	// The service finds a wrapper that names the test's own configuration, so that nobody's home is touched.
	bucket, tools := t.TempDir(), t.TempDir()
	config := testenv.Write(t, tools, "rclone.conf", "[store]\ntype = alias\nremote = "+bucket+"\n")
	wrapper := testenv.Write(t, tools, "rclone", fmt.Sprintf(`#!/bin/sh
case "$*" in *store:slow*) sleep 5; : >%s/copied ;; esac
exec %s --config %s "$@"
`, tools, testenv.Program(t, "rclone"), config))
	if err := os.Chmod(wrapper, 0o755); err != nil {
		t.Fatal(err)
	}
	s := configure(t, "sites: [{name: plain, nodes: 2, execute: [admin]}, {name: cloudy, nodes: 2, execute: [admin], rclone: true}]")
	s.serveEnv = []string{"PATH=" + tools + ":" + os.Getenv("PATH")}
	s.start()
	testenv.Write(t, bucket, "raw/part", "far away\n")
	done := s.await(s.submit(
		script("copy", "cp in/part out")+`, "inputs": [{"path": "in", "from": "store:raw"}], "outputs": [{"path": "out", "to": "store:done/out"}]`,
		script("lost", "true")+`, "inputs": [{"path": "in", "from": "store:absent"}]`))
	expect(t, "tasks", outcomes(done), "copy succeeded 1 exit 0; lost failed 0")
	expect(t, "what reached the remote", string(testenv.Read(t, filepath.Join(bucket, "done", "out"))), "far away\n")
	expect(t, "the files", s.whereabouts(done), "out at cloudy kept false")

	testenv.Write(t, bucket, "part1", "")
	bag := s.await(s.status("book", "--range=i=1..2", request(t, t.TempDir(),
		script("t", "cp in out")+`, "inputs": [{"path": "in", "from": "store:part{i}"}], "outputs": [{"path": "out", "to": "store:copy{i}"}]`)))
	expect(t, "a bag whose second input is missing", fmt.Sprint(bag.Bag.Succeeded, bag.Bag.Failed, " ", s.whereabouts(bag)), "1 1 out at cloudy kept false")

	// The wrapper is slow for this file, which holds back the task that starts together with its task.
	testenv.Write(t, bucket, "slow", "")
	pair := testenv.Write(t, tools, "pair.json", fmt.Sprintf(`{"together": [["a", "b"]], "tasks": [{%s, "inputs": [{"path": "x", "from": "store:slow"}]}, {%s}]}`,
		script("a", "true"), script("b", "test -e "+tools+"/copied")))
	expect(t, "tasks that start together", outcomes(s.await(s.status("book", pair))), "a succeeded 1 exit 0; b succeeded 1 exit 0")
	s.expectOutput(2, "rclone remotes", "book", request(t, t.TempDir(), script("t", "true")+`, "inputs": [{"path": "x", "from": ":local:x"}]`))
}

func TestFilesCrossATeamAndOutliveItsMachines(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	s.foundTeam("one", `"limit": 1`)
	s.foundTeam("two", `"limit": 1`)
	workers := []*exec.Cmd{s.startWorker("first", "one", "--team=one"), s.startWorker("second", "two", "--team=two")}
	alice, home := s.as("alice"), t.TempDir()
	testenv.Write(t, home, "in", "a\n")
	done := alice.await(alice.status("book", request(t, home,
		`"name": "a", "seconds": 4, "command": ["sh", "-c", "cat in in >twice"], "sites": ["team:one"], "inputs": ["in"], "outputs": ["twice"]`,
		script("b", "cat twice in >thrice")+`, "sites": ["team:two"], "after": ["a"], "inputs": ["twice", "in"], "outputs": ["thrice"]`)))
	for _, worker := range workers {
		if err := worker.Process.Kill(); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, "the result", alice.fetched(done, "thrice"), "a\na\na\n")
}

func TestAnUploadOutlivesATakeoverOrIsRefused(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	testenv.Write(t, home, "in", "kept\n")
	copies := request(t, home, script("t", "cp in out")+`, "inputs": ["in"], "outputs": ["out"]`)
	replicate(t, 1, oneMachine).writer().expectOutput(1, "files.folder", "book", copies)

	r := replicate(t, 2, oneMachine+"files: {folder: "+t.TempDir()+"}\n")
	first := r.writer()
	booked := first.status("book", "--not-before=+4s", copies)
	first.signal(syscall.SIGTERM)
	testenv.Eventually(t, "the other replica takes over", func() bool { return r.writer() != first })
	second := r.writer()
	expect(t, "the result", second.fetched(second.await(booked), "out"), "kept\n")
}

func TestEachDateOfASeriesHasItsOwnOutputs(t *testing.T) {
	t.Parallel()
	s, home := serve(t, oneMachine), t.TempDir()
	testenv.Write(t, home, "in", "for all dates\n")
	start := time.Now().UTC().Add(4 * time.Second)
	booked := s.status("book", "--every=day", "--count=2", "--zone=UTC", "--at="+start.Format(time.TimeOnly), request(t, home,
		script("a", "cp in mid")+`, "inputs": ["in"], "outputs": ["mid"]`,
		script("b", "cp mid out")+`, "after": ["a"], "inputs": ["mid"], "outputs": ["out"]`))
	testenv.Eventually(t, "the first date has ended", func() bool { return s.status("show", booked.ID).Tasks[1].Phase.Final() })
	expect(t, "the first date's result", s.fetched(booked, start.Format(time.DateOnly)+"/out"), "for all dates\n")
}
