package system

import (
	"strings"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

func TestBagAndStandbyOnSlurm(t *testing.T) {
	t.Parallel()
	g := startRunningGrid(t, "a")
	g.expectOutput(0, "where", "app", "publish", testenv.Write(t, g.dir, "where.json", `{"name": "where",
		"configurations": [{"site": "a", "seconds": 5, "command": ["printenv", "SLURM_JOB_RESERVATION"]}]}`))
	standby := g.status("app", "book", "where", "--within=1m", "--for=1h")
	bag := g.status("book", "--site=a", "--range=i=1..16", "--default-runtime=5s", "--by=+10m", "--", "sh", "-c", `echo "$1" $SLURM_JOB_RESERVATION`, "sh", "{i}")

	// The filler's first attempt stays until the trigger preempts it.
	filler := g.status("book", "--site=a", "--range=i=1..1", "--default-runtime=1m", "--best-effort", "--",
		"sh", "-c", "echo $SLURM_JOB_RESERVATION; ! mkdir tried 2>/dev/null || sleep 300")
	g.awaitLog(filler, "1")
	g.expectOutput(0, standby.Tasks[0].Reservation, "app", "run", standby.ID, "--wait")
	expect(t, "the run's verdict", output[api.Run](g.service, "app", "status", standby.ID, "1").Verdict, api.Met)
	expect(t, "where best effort runs", g.log(g.await(filler), "1"), standby.Tasks[0].Reservation+"\n")
	expect(t, "its attempts", output[api.Page[api.BagTask]](g.service, "tasks", filler.ID).Items[0].Attempts, 2)

	bag = g.await(bag)
	expect(t, "the tally", bag.Bag.Tally, api.Tally{Tasks: 16, Succeeded: 16})
	expect(t, "the last task ran in a reservation", strings.HasPrefix(g.log(bag, "16"), "16 parley"), true)
	g.status("cancel", standby.ID)
	testenv.Eventually(t, "Slurm keeps nothing", func() bool { return g.held() == 0 })
}
