package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

const programCores = 8

// appending returns a program that appends a word to a file, in JSON.
func appending(word, file string) string {
	return fmt.Sprintf(`"command": ["sh", "-c", "echo %s >>%s"]`, word, file)
}

// bookAndWatch books a request, and waits until the agreement's end is durable.
func (s *service) bookAndWatch(request string) {
	s.t.Helper()
	var booked api.Status
	status, body := s.callWithin(time.Minute, "POST", "/v1/agreements", request, "Accept:application/json")
	if status != http.StatusCreated || json.Unmarshal(body, &booked) != nil {
		s.t.Fatalf("got %d\n%.400s", status, body)
	}
	if out, err := s.command("watch", booked.ID, "--type=agreement.").CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
}

// reportPrograms checks that each of n programs has appended one line, and reports their rate.
func reportPrograms(b *testing.B, file string, n int) {
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "programs/s")
	if lines := strings.Count(string(testenv.Read(b, file)), "\n"); lines != n {
		b.Fatalf("%d programs ran, not %d", lines, n)
	}
}

func benchmarkRequest(n int, request func(file string) string) func(*testing.B) {
	return func(b *testing.B) {
		s := serve(b, fmt.Sprintf("sites: [{name: here, nodes: %d, execute: [admin]}]", programCores))
		file := filepath.Join(s.dir, "ran")
		for b.Loop() {
			s.bookAndWatch(request(file))
		}
		reportPrograms(b, file, n*b.N)
		info, err := os.Stat(filepath.Join(s.dir, "data", "parley.db"))
		must(b, err)
		b.ReportMetric(float64(info.Size())/float64(n*b.N), "file-B/task")
	}
}

func shortPrograms(n int, chained bool) func(file string) string {
	return func(file string) string {
		tasks := make([]string, n)
		for i := range tasks {
			after := ""
			if chained && i > 0 {
				after = fmt.Sprintf(`, "after": ["t%d"]`, i-1)
			}
			tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 60, %s%s}`, i, appending(fmt.Sprint(i), file), after)
		}
		return `{"tasks": [` + strings.Join(tasks, ",") + `]}`
	}
}

// Each program appends its number to a file, eight at a time. The time includes the booking.
func BenchmarkShortPrograms(b *testing.B) {
	const few, many, links = 3000, 30_000, 1000
	b.Run("parallel", func(b *testing.B) {
		dir := b.TempDir()
		script := fmt.Sprintf("seq %d | %s --will-cite -j%d --joblog log 'echo {} >>ran'", few, testenv.Program(b, "parallel"), programCores)
		for b.Loop() {
			cmd := exec.CommandContext(b.Context(), "/bin/sh", "-c", script)
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "PARALLEL_SHELL=/bin/sh")
			must(b, cmd.Run())
		}
		reportPrograms(b, filepath.Join(dir, "ran"), few*b.N)
	})
	for _, n := range []int{few, many} {
		b.Run(fmt.Sprint("workflow-", n), benchmarkRequest(n, shortPrograms(n, false)))
		b.Run(fmt.Sprint("bag-", n), benchmarkRequest(n, func(file string) string {
			return fmt.Sprintf(`{"bag": {"ranges": ["i=1..%d"]}, "tasks": [{"runtime": "10s", %s}]}`, n, appending("{i}", file))
		}))
	}
	b.Run("chain", benchmarkRequest(links, shortPrograms(links, true)))
}
