package worker

import (
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

func TestWorkerNeitherRunsNorSendsFilesForAStranger(t *testing.T) {
	s := &shift{Worker: &Worker{}, terms: api.Membership{Until: time.Now().Add(time.Hour), Allow: []string{"alice"}}}
	for _, op := range []wire.Op{wire.Launch, wire.Collect} {
		for client, want := range map[string]bool{"alice": true, "bob": false} {
			r := &adapters.Run{Key: "k", Agreement: "a", Task: "t", User: adapters.User{Name: client}, Program: &agreement.Program{}}
			if err := s.admit(r, op); (err == nil) != want {
				t.Errorf("%s for %s: %v", op, client, err)
			}
		}
	}
	if _, err := s.work(t.Context(), wire.Poll, []*adapters.Run{nil}); err == nil {
		t.Error("it took a run that is null")
	}
}
