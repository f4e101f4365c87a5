package egress_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"parley.example/parley/internal/egress"
)

func TestOnlyWhatIsListedIsAllowed(t *testing.T) {
	list, err := egress.NewList([]string{"https://portal.example/hooks", "http://tool.example:*"})
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"https://portal.example/hooks": true, "https://PORTAL.example:443/hooks/a?b": true, "http://tool.example:9/x": true,
		"http://portal.example/hooks": false, "https://portal.example/hooksmith": false, "https://portal.example:8443/hooks": false,
		"https://portal.example.other.example/hooks": false, "https://portal.example@other.example/hooks": false,
		"https://portal.example/hooks/%2e%2e/admin": false, "": false,
	} {
		if got := list.Check(address) == nil; got != want {
			t.Errorf("%q: allowed is %v", address, got)
		}
	}
}

func TestARedirectIsCheckedToo(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/open" {
			t.Errorf("%s was called", r.URL)
		}
		http.Redirect(w, r, "/closed", http.StatusFound)
	}))
	defer server.Close()
	list, _ := egress.NewList([]string{server.URL + "/open"})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/open", nil)
	response, err := list.Client(http.DefaultTransport).Do(request)
	if !errors.Is(err, egress.ErrNotAllowed) {
		_ = response.Body.Close()
		t.Errorf("got %v", err)
	}
}
