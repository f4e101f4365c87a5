package scenario

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
)

// A large workflow ends some programs and starts the next in one write. Whichever
// write goes wrong, and however, each program runs once and the audits hold.
func TestAMishapWhileProgramsPassOnTheirRoom(t *testing.T) {
	const programs, writes = 40, 12
	var tasks []string
	for i := range programs {
		tasks = append(tasks, fmt.Sprintf(`{"name": "t%d", "command": ["%ds"]}`, i, 20+i%3*10))
	}
	setUp := `> store embedded
> site s builtin nodes=3 price=6 core_hours_per_week=100
> start
> alice POST /v1/accounts
> admin POST /v1/accounts/alice/deposits {"amount": 1000}
> x = alice POST /v1/agreements?for=10m {"tasks": [` + strings.Join(tasks, ",") + `]}
> wait 5s
`
	for _, mishap := range []string{"kill", "full", "unsure"} {
		for write := 1; write <= writes; write++ {
			t.Run(fmt.Sprint(mishap, " at write ", write), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t)
					w.play(setUp)
					w.play(fmt.Sprintf("> fuse %d %s\n> wait 3m\n> store sound\n> start\n", write, mishap))
					w.play(strings.Repeat("> wait 1m\n", 20) + "> wait 3h\n") // the audits follow each command
					out := w.play("> alice GET /v1/agreements/$x\n> runs s count\n")
					if strings.Count(out, "succeeded") != programs || !strings.HasSuffix(out, fmt.Sprintf("\n%d\n", programs)) {
						t.Error(out)
					}
					w.forgetAll()
				})
			})
		}
	}
}
