package cgroup

import (
	"path/filepath"
	"testing"

	"parley.example/parley/internal/testenv"
)

// The folders stand for groups, with the files that the kernel would have made.
func TestEachVersionGetsItsOwnSettings(t *testing.T) {
	for version, want := range map[string]map[string][2]string{
		"1": {"cpu.shares": {"262144", "256"}, "cpu.cfs_quota_us": {"6000", "-1"}, "cpu.cfs_period_us": {"20000", "20000"}},
		"2": {"cpu.weight": {"10000", "25"}, "cpu.max": {"6000 20000", "max"}},
	} {
		dir := t.TempDir()
		for file := range want {
			testenv.Write(t, dir, file, "")
		}
		for i, percent := range []int64{30, 0} {
			if err := Group(dir).Give(percent); err != nil {
				t.Fatal(err)
			}
			for file, values := range want {
				if got := string(testenv.Read(t, filepath.Join(dir, file))); got != values[i] {
					t.Errorf("version %s at %d%%: %s is %q, want %q", version, percent, file, got, values[i])
				}
			}
		}
	}
}

func TestAPlainFolderFailsTheProbe(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "cgroup.procs", "")
	if err := Group(dir).Probe(); err == nil {
		t.Error("it passed")
	}
	if left, _ := filepath.Glob(dir + "/parley*"); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
