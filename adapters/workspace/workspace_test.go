package workspace

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

func TestAFailedTransferDoesNotTellItsAddress(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	program := &agreement.Program{Staging: []agreement.Transfer{{File: "input", Source: server.URL + "/?token=secret"}}}
	err := Workspace{Run: &adapters.Run{Program: program}, Web: server.Client()}.Fetch(t.Context())
	if !errors.Is(err, adapters.ErrStaging) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
