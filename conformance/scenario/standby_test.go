package scenario

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"parley.example/parley/internal/store"
)

func TestATriggersKeyOfFormatOneStillCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.play(`> site here builtin nodes=1
> start
> alice PUT /v1/applications/fit {"parameters": [{"name": "exit", "type": "integer", "min": 0, "max": 9, "default": 0}], "configurations": [{"site": "here", "seconds": 9, "command": ["9s"]}]}
> a = alice POST /v1/agreements standby(fit 0 none PT20S @09:10 @10:00)
> until @09:20
> alice POST /v1/agreements/$a/runs
> wait 1m
`)
		w.kill()
		old, err := store.OpenBolt(w.path)
		if err != nil {
			t.Fatal(err)
		}
		var b store.Batch
		b.Put("standby-keys", w.expand("$a.my.key"), []byte("1"))
		if err := errors.Join(old.Submit(&b)(), old.Close()); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			answers := w.play(`> start
> alice POST /v1/agreements/$a/runs Idempotency-Key:my.key
> alice POST /v1/agreements/$a/runs Idempotency-Key:my.key {"parameters": {"exit": 1}}
`)
			if !strings.Contains(answers, `201 {"number":1,`) || !strings.Contains(answers, "422 key-reused") {
				t.Error(answers)
			}
		}
		w.forgetAll()
	})
}
