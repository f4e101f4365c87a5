package agent_test

import (
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/internal/fence"
)

func TestAReplacedWriterIsRefused(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		speakAs := func(storeID string, epoch uint64) {
			r.stop()
			r.SetFence(fence.NewToken(storeID, epoch))
			r.start()
		}
		speakAs("a", 1)
		r.must(r.reserve("alice", at("kept", 1, 2, r.host())))
		speakAs("a", 2)
		_, err := r.Survey(t.Context())
		r.must(err)
		speakAs("a", 1)
		r.denied(r.Release(t.Context(), adapters.KeyPrefix+"kept"), "no longer the writer")
		r.denied(r.reserve("alice", at("late", 3, 4, r.host())), "no longer the writer")
		if survey, _ := r.site.Survey(t.Context()); len(survey.Reservations) != 1 {
			t.Errorf("the site has %+v", survey.Reservations)
		}
		speakAs("restored", 1)
		r.must(r.Release(t.Context(), adapters.KeyPrefix+"kept"))
	})
}

func (r *rig) host() string {
	survey, err := r.site.Survey(r.t.Context())
	r.must(err)
	return survey.Nodes[0].Name
}
