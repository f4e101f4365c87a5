package system

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"parley.example/parley/internal/app"
	"parley.example/parley/internal/testenv"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// follow runs a page's shell blocks as a new user would, after a prelude, and returns all that they print.
func follow(t *testing.T, page, prelude string, environment ...string) string {
	t.Helper()
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	script := []string{"trap 'kill $(jobs -p); wait' EXIT", prelude}
	for _, block := range shellBlock.FindAllSubmatch(testenv.Read(t, testenv.Root(page)), -1) {
		script = append(script, strings.ReplaceAll(string(block[1]), app.DefaultAddress, address))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testenv.Program(t, "bash"), "-ec", strings.Join(script, "\n"))
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append([]string{"HOME=" + dir, "PARLEY_URL=http://" + address, "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}, environment...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", page, err, out)
	}
	return string(out)
}

func expectAll(t *testing.T, out string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("nothing matches %q in:\n%s", pattern, out)
		}
	}
}

const startDemo = `parley demo --listen 127.0.0.1:0 >demo.log 2>&1 &
until grep -q '^Serving at' demo.log; do kill -0 $!; sleep 0.1; done
export PARLEY_URL=$(awk '/^Serving at/ {print $3}' demo.log)
`

func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	expectAll(t, follow(t, "README.md", startDemo), `Quote \(nothing is held\)`, `Agreement \S+ is Observed`, `/#/sign-in/`)
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	expectAll(t, follow(t, "docs/tutorial.md", startDemo), `\(1h 30m\)`, `is Terminated`, `exit status 3`, `1\. elsewhere`, `2\. smaller`, `(?m)^ *3$`, `4 cores at \S+`, `(?m)^49$`)
}

func TestTheSlurmTutorial(t *testing.T) {
	t.Parallel()
	out := follow(t, "docs/tutorial-slurm.md", "", "SLURM_CONF="+testenv.StartSlurm(t, "first", 2).Conf)
	expectAll(t, out, `ok +rights`, `ReservationName=parley-`, `is Terminated`)
}

// An example that holds a document is the help's only word on its format.
func TestTheDocumentsInHelpAreTaken(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: lab, nodes: 1, execute: [admin]}]")
	s.must("POST", "/v1/accounts", "")
	s.must("POST", "/v1/accounts/admin/deposits", `{"amount": "10"}`)
	s.must("POST", "/v1/registry/agents", `{"roles": ["provider"]}`)
	for _, name := range []string{"market open", "market order", "team found", "registry advertise", "app publish"} {
		help, _ := s.run(append(strings.Fields(name), "--help")...)
		example := regexp.MustCompile(`echo '(.*)' \| parley (.*)`).FindStringSubmatch(help)
		cmd := s.command(strings.Fields(example[2])...)
		cmd.Stdin = strings.NewReader(example[1])
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", example[0], err, out)
		}
	}
}
