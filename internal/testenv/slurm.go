package testenv

import (
	"cmp"
	"context"
	"errors"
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
	Bin  string // the folder of its tools; empty if they are this machine's

	t        testing.TB
	dir      string
	launcher string // the script that starts and stops it
	start    []string
	env      []string
}

// StartSlurm starts a cluster that lasts until the test ends. Env holds
// settings of the slurm-site script, such as CPUS=4.
func StartSlurm(t testing.TB, name string, nodes int, env ...string) *Slurm {
	t.Helper()
	for _, program := range []string{"slurmctld", "slurmd", "scontrol", "munged"} {
		Program(t, program)
	}
	return startSlurm(t, "slurm-site", name, nodes, env)
}

// StartCurrentSlurm is StartSlurm for Slurm 24.11, with an accounting database and
// four GPUs on each node. Its tools are in Bin. It needs root, and "slurm-current install".
func StartCurrentSlurm(t testing.TB, name string, nodes int, env ...string) *Slurm {
	t.Helper()
	root := cmp.Or(os.Getenv("PARLEY_SLURM_ROOT"), "/var/tmp/parley-slurm-current")
	if _, err := os.Stat(filepath.Join(root, "installed")); err != nil || os.Geteuid() != 0 {
		Lacking(t, "Slurm 24.11 needs root, and internal/testenv/slurm-current install")
	}
	s := startSlurm(t, "slurm-current", name, nodes, env)
	s.Bin = filepath.Join(s.dir, "bin")
	return s
}

func startSlurm(t testing.TB, launcher, name string, nodes int, env []string) *Slurm {
	t.Helper()
	const databasePorts = 2 // below the controller's
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp("/tmp", "slurm") //nolint:usetesting // munge needs a short path that all may enter
	if err != nil {
		t.Fatal(err)
	}
	s := &Slurm{
		Conf: filepath.Join(dir, "slurm.conf"), User: me.Username, t: t, dir: dir, launcher: launcher, env: env,
		start: []string{"start", dir, name, strconv.Itoa(databasePorts + freePorts(t, databasePorts+1+nodes)), strconv.Itoa(nodes)},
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
	cmd := exec.CommandContext(context.Background(), "bash", append([]string{Root("internal", "testenv", s.launcher)}, args...)...)
	cmd.Env = append(os.Environ(), s.env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s %s: %v\n%s", s.launcher, args[0], err, out)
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
	out, err := s.RunAs("", tool, args...)
	if err != nil {
		s.t.Fatalf("%s %v: %v\n%s", tool, args, err, out)
	}
	return out
}

// RunAs is Run as another user, which takes root, and for a tool that may fail.
func (s *Slurm) RunAs(name, tool string, args ...string) (string, error) {
	cmd := exec.CommandContext(s.t.Context(), filepath.Join(s.Bin, tool), args...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "SLURM_CONF="+s.Conf, "TZ=UTC0", "SLURM_TIME_FORMAT=%s")
	if name != "" {
		account, err := user.Lookup(name)
		if err != nil {
			return "", err
		}
		credential := &syscall.Credential{}
		if _, err := fmt.Sscan(account.Uid+" "+account.Gid, &credential.Uid, &credential.Gid); err != nil {
			return "", err
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// WorkDir returns a folder that every user may write to, and that the nodes share.
func (s *Slurm) WorkDir() string {
	s.t.Helper()
	dir := filepath.Join(s.dir, "work")
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777|os.ModeSticky)); err != nil {
		s.t.Fatal(err)
	}
	return dir
}

// Tools returns a folder of Slurm's tools, in which some first run a piece of shell
// script. There, $real is the path of the tool itself.
func (s *Slurm) Tools(before map[string]string) string {
	s.t.Helper()
	dir := s.t.TempDir()
	for _, tool := range []string{"sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sdiag", "sinfo", "squeue"} {
		script := fmt.Sprintf("#!/bin/sh\nreal=%s\n%s\nexec $real \"$@\"\n", Program(s.t, filepath.Join(s.Bin, tool)), before[tool])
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
