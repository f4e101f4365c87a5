package idempotency_test

import (
	"strings"
	"testing"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
)

type made struct {
	Agreement string `json:"agreement"`
}

func (m made) String() string { return "the agreement " + m.Agreement }

// formatOne is how the store's format 1 records the request "abc".
const formatOne = `{"agreement":"first","digest":"ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="}`

func TestAKeyGivesItsFirstResultToTheSameRequestOnly(t *testing.T) {
	s, err := new(store.Memory).Open()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	keys := idempotency.New[made](s, "keys")
	attempt, err := keys.Begin(t.Context(), "alice", "k", []byte("abc"))
	if err != nil {
		t.Fatal(err)
	}
	var b store.Batch
	attempt.Record(&b, made{"first"})
	if err := s.Submit(&b)(); err != nil {
		t.Fatal(err)
	}
	attempt.End()
	if stored, err := s.Get("keys", "alice\x00k"); string(stored) != formatOne {
		t.Errorf("stored %s, %v", stored, err)
	}

	for _, c := range []struct {
		scope, key, request string
		repeated            bool
		refusal             agreement.Code
	}{
		{scope: "alice", key: "k", request: "other", refusal: agreement.KeyReused},
		{scope: "alice", key: "k", request: "abc", repeated: true},
		{scope: "bob", key: "k", request: "other"},
		{scope: "alice", key: "", request: "abc"},
		{scope: "alice", key: strings.Repeat("k", idempotency.MaxKey)},
		{scope: "alice", key: strings.Repeat("k", idempotency.MaxKey+1), refusal: agreement.Malformed},
	} {
		attempt, err := keys.Begin(t.Context(), c.scope, c.key, []byte(c.request))
		attempt.End()
		if agreement.CodeOf(err) != c.refusal || (attempt.Earlier != nil) != c.repeated {
			t.Errorf("%+v gave %v, %v", c, attempt.Earlier, err)
		}
	}
}
