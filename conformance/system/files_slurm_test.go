package system

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"parley.example/parley/internal/testenv"
)

const (
	gigabyte = 1_000_000_000
	seedLine = "a line from the user's own folder\n"
)

// startTwoAgentSites returns a service whose sites "a" and "b" are Slurm clusters, each behind a sudoAgent.
func startTwoAgentSites(t testing.TB) (s *service, a, b *sudoAgent) {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Lacking(t, "to start an agent under another account takes root")
	}
	s = serve(t, "reconcile: 1s\nsites: [{name: a, adapter: agent}, {name: b, adapter: agent}]\n")
	start := func(name string) *sudoAgent {
		cluster := testenv.StartSlurm(t, name, 1, "CPUS=2", "SLURM_USER="+agentAccount)
		return s.startSudoAgent(name, "conf: "+cluster.Conf, "")
	}
	return s, start("a"), start("b")
}

// awaitSize returns the size of the file that a pattern matches, as soon as that is at least some bytes.
func awaitSize(t testing.TB, pattern string, least int64) int64 {
	t.Helper()
	for giveUp := time.Now().Add(3 * time.Minute); time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Size() >= least {
				return info.Size()
			}
		}
	}
	t.Fatalf("no file %s has reached %d bytes", pattern, least)
	return 0
}

// peakMemory returns the most bytes that the service's process has had resident.
func (s *service) peakMemory() (bytes int64) {
	s.t.Helper()
	_, peak, _ := strings.Cut(string(testenv.Read(s.t, fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))), "VmHWM:")
	if _, err := fmt.Sscan(peak, &bytes); err != nil {
		s.t.Fatal(err)
	}
	return bytes << 10
}

// passAGigabyte returns a request that makes a gigabyte of a small input at a, and at b checks it and returns its first line.
func passAGigabyte(t testing.TB, home string) string {
	t.Helper()
	testenv.Write(t, home, "seed", seedLine)
	fill := fmt.Sprintf(`yes "$(cat seed)" | head -c %d >large; cksum <large >made`, gigabyte)
	return request(t, home,
		fmt.Sprintf(`"name": "make", "runtime": 10, "overrun": 120, "command": ["sh", "-c", %q]`, fill)+
			`, "sites": ["a"], "inputs": ["seed"], "outputs": ["large", "made"]`,
		script("check", "cksum <large | cmp - made && head -n 1 large >result")+
			`, "sites": ["b"], "after": ["make"], "inputs": ["large", "made"], "outputs": ["result"]`)
}

func TestAGigabyteCrossesTwoClustersThoughTheServiceIsKilled(t *testing.T) {
	t.Parallel()
	s, a, b := startTwoAgentSites(t)
	alice, home := s.as("alice"), t.TempDir()
	var peak int64
	killAt := func(pattern string) {
		bytes := awaitSize(t, pattern, gigabyte/5)
		peak = max(peak, s.peakMemory())
		s.kill()
		t.Logf("the service was killed at %d bytes of %s", bytes, pattern)
		s.start()
	}
	booked := alice.status("book", passAGigabyte(t, home))
	killAt(filepath.Join(s.dir, "data/files/*", booked.ID, "*.part"))
	killAt(filepath.Join(b.dir, "work/*", booked.ID, ".parley/inbox/*.part"))

	// The second task waits a minute for its reservation, which is time enough for a download.
	fetch := alice.command("fetch", booked.ID, "large", "made", "--to", home)
	var said strings.Builder
	fetch.Stderr = &said
	if err := fetch.Start(); err != nil {
		t.Fatal(err)
	}
	killAt(filepath.Join(home, ".large.*.part"))
	if err := fetch.Wait(); err != nil {
		t.Fatalf("fetch: %v: %s", err, &said)
	}
	a.shell(fmt.Sprintf("cd %s && cksum <large | cmp - made", home))

	awaitSize(t, filepath.Join(b.dir, "work/*", booked.ID, "check.task/result"), 1)
	done := alice.await(booked)
	expect(t, "tasks", outcomes(done), "make succeeded 1 exit 0; check succeeded 1 exit 0")
	expect(t, "the result", alice.fetched(done, "result"), seedLine)
	for _, agent := range []*sudoAgent{a, b} {
		expect(t, "the transfer at "+agent.site+" went on from where it was", regexp.MustCompile(`"offset":\d{9}`).MatchString(agent.auditLog()), true)
	}
	peak = max(peak, s.peakMemory())
	t.Logf("the service's peak memory was %d MB", peak/1e6)
	if peak > 200e6 {
		t.Errorf("the service took %d MB", peak/1e6)
	}
}

// BenchmarkFileTransfers reports the MB a second of each way that a gigabyte travels, and of rsync's daemon on the same loopback.
func BenchmarkFileTransfers(b *testing.B) {
	s, _, far := startTwoAgentSites(b)
	alice := s.as("alice")
	rates := map[string]float64{}
	timed := func(name string, transfer func()) {
		began := time.Now()
		transfer()
		rates[name] += gigabyte / 1e6 / time.Since(began).Seconds()
	}
	// A leg is timed from its first byte until the file has its name.
	leg := func(name, folder string) {
		awaitSize(b, folder+"/*.part", 1<<16)
		timed(name, func() {
			for parts := []string{""}; len(parts) > 0; parts, _ = filepath.Glob(folder + "/*.part") {
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	for b.Loop() {
		home := b.TempDir()
		booked := alice.status("book", passAGigabyte(b, home))
		depot := filepath.Join(s.dir, "data/files/*", booked.ID)
		awaitSize(b, depot+"/*.part", 1<<16)
		timed("site-to-site", func() {
			leg("site-to-service", depot)
			leg("service-to-site", filepath.Join(far.dir, "work/*", booked.ID, ".parley/inbox"))
		})
		awaitSize(b, filepath.Join(far.dir, "work/*", booked.ID, "check.task/result"), 1)
		alice.await(booked)
		timed("fetch", func() { alice.expectOutput(0, "large", "fetch", booked.ID, "large", "--to", home) })
		module := startRsync(b, home)
		timed("rsync", func() { far.shell(fmt.Sprintf("rsync %s/large %s/copy", module, home)) })
		later := request(b, home, script("t", "true")+`, "inputs": ["copy"], "not_before": "`+time.Now().UTC().Add(24*time.Hour).Format(time.RFC3339)+`"`)
		far.shell(fmt.Sprintf("echo %s >>%s/copy", booked.ID, home)) // so that the service does not have it already
		timed("upload", func() { alice.status("book", later) })
	}
	for name, sum := range rates {
		b.ReportMetric(sum/float64(b.N), name+"-MB/s")
	}
}

// startRsync serves a folder on loopback, and returns its address.
func startRsync(t testing.TB, folder string) string {
	t.Helper()
	host, port, _ := net.SplitHostPort(testenv.FreeAddress(t))
	config := testenv.Write(t, t.TempDir(), "rsyncd.conf", fmt.Sprintf("use chroot = no\nuid = %d\n[data]\npath = %s\n", os.Geteuid(), folder))
	daemon := exec.CommandContext(t.Context(), testenv.Program(t, "rsync"), "--daemon", "--no-detach", "--address="+host, "--port="+port, "--config="+config)
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = daemon.Wait() }) // the end of the test kills it
	address := fmt.Sprintf("rsync://%s:%s/data", host, port)
	testenv.Eventually(t, "rsync answers", func() bool { return exec.CommandContext(t.Context(), "rsync", address).Run() == nil })
	return address
}
