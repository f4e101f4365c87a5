package scenario

import (
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/agreement/api"
)

// A result comes in as the blocks are reviewed, so one step takes it in and books another block.
func TestKilledAtEachStepOfABagsRebooking(t *testing.T) {
	for step, survived := int64(1), false; !survived && !t.Failed(); step++ {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.play(`> site far batch
> start
> alice POST /v1/agreements?range=i=1..2 {"tasks": [{"runtime": "5m", "command": ["8m"]}]}
> wait 7m59s
`)
			w.life.fuse.Store(step)
			time.Sleep(time.Minute)
			survived = !w.life.dead.Load()
			w.play("> start\n> wait 30m\n")
			if a := w.agreements()[0]; a.State != api.Complete || a.Bag.Tally != (api.Tally{Tasks: 2, Succeeded: 2}) {
				t.Errorf("killed at step %d: it is %s, with %+v", step, a.State, a.Bag.Tally)
			}
		})
	}
}
