package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"parley.example/parley/internal/cli"
	"parley.example/parley/internal/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"parley": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			address := testenv.FreeAddress(t)
			env.Setenv("ADDRESS", address)
			env.Setenv("PARLEY_URL", "http://"+address)
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// serve FILE starts the service in the background, on the test's own port.
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				config := "listen: " + ts.Getenv("ADDRESS") + "\n" + ts.ReadFile(args[0])
				ts.Check(os.WriteFile(ts.MkAbs("served.yaml"), []byte(config), 0o600))
				serve(t, ts)
			},
			// exits N COMMAND... expects an exit status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
			// capture NAME PATTERN sets a variable to the first group in the last output.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				found := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
				if found == nil {
					ts.Fatalf("%s does not match", args[1])
				}
				ts.Setenv(args[0], found[1])
			},
		},
	})
}

func serve(t *testing.T, ts *testscript.TestScript) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "parley", "serve", "--config", ts.MkAbs("served.yaml"))
	cmd.Env = []string{"HOME=" + ts.Getenv("HOME"), "PATH=" + ts.Getenv("PATH")}
	ts.Check(cmd.Start())
	ts.Defer(func() {
		ts.Check(cmd.Process.Signal(os.Interrupt))
		ts.Check(cmd.Wait())
	})
	testenv.Eventually(t, "the service answers", func() bool {
		return ts.Exec("parley", "sites") == nil
	})
}
