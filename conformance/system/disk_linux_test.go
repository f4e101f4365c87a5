package system

import (
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"parley.example/parley/internal/testenv"
)

func TestAFullDiskGives503UntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: one, nodes: 1}]")
	limitFiles := func(bytes uint64) {
		if err := unix.Prlimit(s.process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	limitFiles(1 << 20)
	ids := acknowledged(s, func(status, _ int) bool {
		if status != http.StatusCreated && status != http.StatusServiceUnavailable {
			t.Errorf("a booking gave %d", status)
		}
		return status != http.StatusCreated
	})
	if status, _ := s.call("GET", "/healthz", ""); status != http.StatusOK || len(ids) == 0 || len(ids) > 5000 {
		t.Fatalf("after %d bookings, /healthz gives %d", len(ids), status)
	}
	limitFiles(unix.RLIM_INFINITY)
	testenv.Eventually(t, "the service is rebuilt", func() bool {
		status, _ := s.call("GET", "/readyz", "")
		return status == http.StatusOK
	})
	expectKept(s, ids)
}
