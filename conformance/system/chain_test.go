package system

import (
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/internal/testenv"
)

func TestAChainOutlivesKillsOfTheService(t *testing.T) {
	t.Parallel()
	const programs, kills = 100, 3
	s := serve(t, oneMachine)
	ran := newTally(t)
	tasks := []string{script("t0", ran.script(0))}
	for i := 1; i < programs; i++ {
		tasks = append(tasks, script(fmt.Sprint("t", i), "sleep 0.01; "+ran.script(i))+fmt.Sprintf(`, "after": ["t%d"]`, i-1))
	}
	booked := s.submit(tasks...)
	for kill := 1; kill <= kills; kill++ {
		testenv.Eventually(t, "more programs have run", func() bool {
			runs, _ := ran.count()
			return runs >= kill*programs/(kills+2)
		})
		s.kill()
		s.start()
	}
	done := s.await(booked)
	runs, distinct := ran.count()
	expect(t, "runs and programs", [2]int{runs, distinct}, [2]int{programs, programs})
	expect(t, "tasks that succeeded at once", strings.Count(outcomes(done), "succeeded 1 exit 0"), programs)
}
