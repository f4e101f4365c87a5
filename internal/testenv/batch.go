package testenv

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// batch is a throw-away scheduler in namespaces of its own, with only loopback,
// so any number may run at once.
type batch struct {
	Bin  string // its tools, wrapped so that they reach it
	User string // who may book and run there

	t testing.TB
}

// startBatch runs one of the site scripts beside this file.
func startBatch(t testing.TB, script, user string, size int, tools ...string) batch {
	t.Helper()
	for _, program := range append([]string{"unshare", "nsenter", "ip"}, tools...) {
		Program(t, program)
	}
	script = Root("internal", "testenv", script)
	if os.Geteuid() != 0 {
		Lacking(t, "%s needs root", filepath.Base(script))
	}
	dir, err := os.MkdirTemp("/tmp", "batch") //nolint:usetesting // the scheduler's own accounts must be able to enter
	if err != nil {
		t.Fatal(err)
	}
	b := batch{Bin: dir, User: user, t: t}
	state := filepath.Join(dir, "state")
	t.Cleanup(func() {
		b.run(script, "stop", state)
		if err := os.RemoveAll(dir); err != nil {
			t.Log(err)
		}
	})
	err = os.Chmod(dir, 0o755)
	for i := 0; err == nil && i < len(tools); i++ {
		err = os.Chmod(Write(t, dir, tools[i], fmt.Sprintf("#!/bin/sh\nexec '%s' exec '%s' '%s' \"$@\"\n", script, state, tools[i])), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	b.run(script, "start", state, strconv.Itoa(size))
	return b
}

func (b batch) run(program string, args ...string) string {
	b.t.Helper()
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "TZ=UTC0", "PATH="+os.Getenv("PATH")+":/usr/sbin")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("%s %v: %v\n%s%s", program, args, err, out, &complaints)
	}
	return string(out)
}

// Run runs one of the scheduler's tools, with times in UTC, and returns its output.
func (b batch) Run(tool string, args ...string) string {
	b.t.Helper()
	return b.run(filepath.Join(b.Bin, tool), args...)
}

// GridEngine is a cell with one host of four slots, in the queue main and the
// parallel environment smp.
type GridEngine struct {
	batch
	Host string
}

// StartGridEngine starts a cell that lasts until the test ends.
func StartGridEngine(t testing.TB) *GridEngine {
	t.Helper()
	Program(t, "sge_qmaster")
	Program(t, "sge_execd")
	g := &GridEngine{batch: startBatch(t, "sge-site", "root", 4, "qrsub", "qrstat", "qrdel", "qstat", "qsub", "qdel", "qmod", "qconf")}
	g.Host = strings.TrimSpace(g.Run("qconf", "-sel"))
	return g
}

// Reservations returns the names of the cell's reservations.
func (g *GridEngine) Reservations() []string {
	g.t.Helper()
	var list struct {
		Names []string `xml:"ar_summary>name"`
	}
	if err := xml.Unmarshal([]byte(g.Run("qrstat", "-xml", "-u", "*")), &list); err != nil {
		g.t.Fatal(err)
	}
	return list.Names
}

// Take reserves a host under the name admin.
func (g *GridEngine) Take(host string, start, end time.Time) {
	g.t.Helper()
	const layout = "200601021504.05"
	g.Run("qrsub", "-N", "admin", "-a", start.UTC().Format(layout), "-e", end.UTC().Format(layout), "-pe", "smp", "4", "-q", "main@"+host)
}

// OAR is a cluster with four nodes of one core, n1 to n4.
type OAR struct{ batch }

// StartOAR starts a cluster that lasts until the test ends.
func StartOAR(t testing.TB) *OAR {
	t.Helper()
	Program(t, "Almighty")
	Program(t, "psql")
	return &OAR{startBatch(t, "oar-site", "tester", 4, "oarsub", "oarstat", "oardel", "oarnodes")}
}

// Reservations returns the names of the cluster's reservations.
func (o *OAR) Reservations() []string {
	o.t.Helper()
	var jobs map[string]struct{ Name, State, Reservation string }
	if err := json.Unmarshal([]byte(cmp.Or(o.Run("oarstat", "--json", "--full"), "{}")), &jobs); err != nil {
		o.t.Fatal(err)
	}
	var names []string
	for _, j := range jobs {
		if j.Reservation != "None" && !strings.HasSuffix(j.State, "Error") {
			names = append(names, j.Name)
		}
	}
	return names
}

// Take reserves a node under the name admin.
func (o *OAR) Take(host string, start, end time.Time) {
	o.t.Helper()
	seconds := end.Unix() - start.Unix()
	o.Run("oarsub", "-n", "admin", "-r", start.UTC().Format(time.DateTime), "-l",
		fmt.Sprintf("{network_address='%s'}/network_address=1,walltime=%d:%d:%d", host, seconds/3600, seconds/60%60, seconds%60))
}

// MockPBS returns a folder of tools that behave as PBS's manual says.
func MockPBS(t testing.TB) string {
	t.Helper()
	Program(t, "flock")
	dir := t.TempDir()
	for _, tool := range []string{"pbs_rsub", "pbs_rstat", "pbs_ralter", "pbs_rdel", "pbsnodes", "qstat"} {
		if err := os.Symlink(Root("adapters", "pbs", "testdata", "mock"), filepath.Join(dir, tool)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Silences are the ways in which a tool fails and yet exits with 0, as shell scripts.
var Silences = map[string]string{
	"prints nothing":            "",
	"prints an error":           "echo 'cannot connect to server' >&2",
	"prints an error as output": "echo 'cannot connect to server'",
}

// Replacing returns a folder with the tools of another, of which one is a shell script instead.
func Replacing(t testing.TB, bin, tool, script string) string {
	t.Helper()
	entries, err := os.ReadDir(bin)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, entry := range entries {
		text := fmt.Sprintf("exec '%s' \"$@\"", filepath.Join(bin, entry.Name()))
		if entry.Name() == tool {
			text = script
		}
		if err := os.Chmod(Write(t, dir, entry.Name(), "#!/bin/sh\n"+text+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
