package registry

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

func TestWriteWaitsForNoSPARQLQuery(t *testing.T) {
	opened, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	r, err := Open(Config{Store: opened, Now: time.Now, Log: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	endQuery := r.readTriples()
	for _, role := range []Role{Consumer, Provider} {
		if _, err := r.Register(negotiation.Client{Name: "alice"}, Registration{Roles: []Role{role}}); err != nil {
			t.Fatal(err)
		}
	}
	endQuery()
	results, err := r.Select([]byte(`SELECT ?role { <urn:parley:agent:alice> a ?role }`))
	if err != nil || len(results.Rows) != 1 || results.Rows[0][0].Value != "urn:parley:registry:1#Provider" {
		t.Errorf("the next query gave %v, %v", results, err)
	}
}
