package system

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/testenv"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// reader is a new user, with a shell in an empty folder.
type reader struct {
	prelude     string // commands that are run first
	environment []string
	// If account is set, the shell is that account's, and bin is a folder from which it can run parley.
	account, bin string
}

// follow runs a page's shell blocks, and returns all that they print.
func (r reader) follow(t *testing.T, page string) string {
	t.Helper()
	dir, address := testenv.OpenDir(t), testenv.FreeAddress(t)
	script := []string{"trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT", r.prelude}
	for _, block := range shellBlock.FindAllSubmatch(testenv.Read(t, testenv.Root(page)), -1) {
		script = append(script, strings.ReplaceAll(string(block[1]), app.DefaultAddress, address))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testenv.Program(t, "bash"), "-ec", strings.Join(script, "\n"))
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append([]string{"HOME=" + dir, "PARLEY_URL=http://" + address, "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}, r.environment...)
	if r.account != "" {
		account, err := workspace.Lookup(r.account)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.Chown(dir, int(account.Credential.Uid), -1); err != nil {
			t.Fatal(err)
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: account.Credential}
		cmd.Env = append(cmd.Env, "PATH="+r.bin+":/usr/bin:/bin")
	}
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
	out := reader{prelude: startDemo + "trap 'cat ranked.txt; kill $(jobs -p); wait' EXIT"}.follow(t, "README.md")
	expectAll(t, out, `Agreement \S+ is Observed: rank`, `rank.sbatch succeeded`, "ranked.txt\n1\n2\n3\n")
}

var tutorialPrints = []string{`\(1h 30m\)`, `is Terminated`, `exit status 3`, `1\. elsewhere`, `2\. smaller`, `(?m)^ *3$`, `4 cores at \S+`, `(?m)^49$`}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	expectAll(t, reader{prelude: startDemo}.follow(t, "docs/tutorial.md"), tutorialPrints...)
}

func TestTheFirstVersionsTutorial(t *testing.T) {
	t.Parallel()
	expectAll(t, reader{prelude: startDemo}.follow(t, "conformance/system/testdata/first-tutorial.md"), tutorialPrints...)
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
