package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Slurm is a throw-away cluster on loopback.
type Slurm struct {
	Conf string // its slurm.conf
	User string // who may book and run there

	t     testing.TB
	dir   string
	start []string
	env   []string
}

// StartSlurm starts a cluster that lasts until the test ends. Env holds
// settings of the slurm-site script, such as CPUS=4.
func StartSlurm(t testing.TB, name string, nodes int, env ...string) *Slurm {
	t.Helper()
	for _, program := range []string{"slurmctld", "slurmd", "scontrol", "munged"} {
		Program(t, program)
	}
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp("/tmp", "slurm") //nolint:usetesting // munge needs a short path that all may enter
	if err != nil {
		t.Fatal(err)
	}
	s := &Slurm{
		Conf: filepath.Join(dir, "slurm.conf"), User: me.Username, t: t, dir: dir, env: env,
		start: []string{"start", dir, name, strconv.Itoa(freePorts(t, nodes+1)), strconv.Itoa(nodes)},
	}
	t.Cleanup(func() {
		s.script("stop", dir)
		if err := os.RemoveAll(dir); err != nil {
			t.Log(err)
		}
	})
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	s.Start()
	return s
}

// freePorts returns the first of n free ports in a row, below the ephemeral range.
func freePorts(t testing.TB, n int) int {
	t.Helper()
	first := 10_000 + rand.IntN(20_000-n)
	for port := first; port < first+n; port++ {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return freePorts(t, n)
		}
		_ = listener.Close()
	}
	return first
}

func (s *Slurm) script(args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(context.Background(), "bash", append([]string{Root("internal", "testenv", "slurm-site")}, args...)...)
	cmd.Env = append(os.Environ(), s.env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("slurm-site %s: %v\n%s", args[0], err, out)
	}
}

// Start starts those of the cluster's daemons that are not running.
func (s *Slurm) Start() { s.script(s.start...) }

// KillController ends the controller as a crash would.
func (s *Slurm) KillController() {
	s.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(string(Read(s.t, filepath.Join(s.dir, "run", "slurmctld.pid")))))
	if err == nil {
		err = syscall.Kill(pid, syscall.SIGKILL)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	Eventually(s.t, "the controller ends", func() bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return len(command) == 0
	})
}

// Run runs one of Slurm's tools, with times in Unix seconds, and returns its output.
func (s *Slurm) Run(tool string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), tool, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "SLURM_CONF="+s.Conf, "TZ=UTC0", "SLURM_TIME_FORMAT=%s")
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %v: %v\n%s", tool, args, err, out)
	}
	return string(out)
}

// Tools returns a folder of Slurm's tools, in which some first run a piece of shell
// script. There, $real is the path of the tool itself.
func (s *Slurm) Tools(before map[string]string) string {
	s.t.Helper()
	dir := s.t.TempDir()
	for _, tool := range []string{"sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sdiag", "sinfo", "squeue"} {
		script := fmt.Sprintf("#!/bin/sh\nreal=%s\n%s\nexec $real \"$@\"\n", Program(s.t, tool), before[tool])
		if err := os.Chmod(Write(s.t, dir, tool, script), 0o755); err != nil {
			s.t.Fatal(err)
		}
	}
	return dir
}

// Reservations returns the fields of each reservation, by its name, as scontrol shows them.
func (s *Slurm) Reservations() map[string]map[string]string {
	s.t.Helper()
	all := map[string]map[string]string{}
	for line := range strings.Lines(s.Run("scontrol", "-o", "show", "reservation")) {
		fields := map[string]string{}
		for field := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(field, "=")
			fields[key] = value
		}
		if name := fields["ReservationName"]; name != "" {
			all[name] = fields
		}
	}
	return all
}

// Eventually waits, for up to three minutes, until something outside the test has happened.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
