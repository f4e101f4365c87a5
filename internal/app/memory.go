package app

import (
	"math"
	"os"
	"runtime/debug"
	"syscall"

	"parley.example/parley/internal/cgroup"
)

// largeRequestMemory is the most that one request was seen to need, with some room.
const largeRequestMemory = 1500 << 20

// ballast counts as live heap, so that a small heap is not collected many times a second. It is never written, and so takes no memory itself.
var ballast []byte //nolint:unused // only its size matters

const ballastBytes = 32 << 20

// FitMemory has the collector keep the heap within the cap that the process or its control
// group is under. It would otherwise let the heap grow to twice what is in use. GOMEMLIMIT overrides this.
func FitMemory() {
	ballast = make([]byte, ballastBytes)
	limit := cgroup.MemoryLimit()
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) == nil && data.Cur < uint64(limit) {
		limit = int64(data.Cur)
	}
	if limit < math.MaxInt64 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 6)
	}
}

// largeAtOnce returns how many large requests the service works on at once: two, if its memory allows.
func largeAtOnce() int {
	if debug.SetMemoryLimit(-1) < 2*largeRequestMemory {
		return 1
	}
	return 2
}
