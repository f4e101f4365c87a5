package bench_test

import (
	"testing"

	"parley.example/parley/conformance/bench"
	"parley.example/parley/internal/testenv"
)

// The sums come from the same requests, placed independently for Flux's planner.
func TestTheSlotTableMatchesItsChecksums(t *testing.T) {
	for spans, want := range map[int]int64{1000: 4822688465, 10_000: 478654520342, 100_000: 49047913288093} {
		if got, err := bench.MeasureSlotTable(spans); err != nil || got.SumOfStarts != want {
			t.Errorf("%d spans: got %+v, %v, want a sum of %d", spans, got, err, want)
		}
	}
}

func TestSlurmIsLeftAsItWasFound(t *testing.T) {
	cluster := testenv.StartSlurm(t, "bench", 256, "LIVE=1")
	slurm, err := bench.OpenSlurm(t.Context(), cluster.Conf)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := slurm.Measure(t.Context(), 3); err != nil || got.PerSecond <= 0 || len(cluster.Reservations()) > 0 {
		t.Errorf("got %+v, %v, leaving %v", got, err, cluster.Reservations())
	}
	cluster.Run("scontrol", "create", "reservation", "StartTime=now+1hour", "Duration=5", "NodeCnt=1", "Users="+cluster.User)
	if _, err := bench.OpenSlurm(t.Context(), cluster.Conf); err == nil {
		t.Error("a cluster that is in use was accepted")
	}
}
