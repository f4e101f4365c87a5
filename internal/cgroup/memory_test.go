package cgroup

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestTheLowestMemoryLimitAboveAGroupCounts(t *testing.T) {
	mount := t.TempDir()
	for file, text := range map[string]string{
		"system.slice/memory.max":                "2048\n",
		"system.slice/parley.service/memory.max": "max\n",
		"memory/memory.limit_in_bytes":           "1024\n",
	} {
		path := filepath.Join(mount, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for groups, want := range map[string]int64{
		"0::/system.slice/parley.service\n": 2048,
		"4:memory:/docker/1f\n0::/\n":       1024,
		"0::/user.slice\n":                  math.MaxInt64,
	} {
		if got := memoryLimit(mount, groups); got != want {
			t.Errorf("%q: got %d", groups, got)
		}
	}
}
