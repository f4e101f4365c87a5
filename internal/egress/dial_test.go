package egress

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

func TestWhereANameMayLead(t *testing.T) {
	list, _ := List{}.WithNetworks([]string{"10.1.0.0/16"})
	for address, want := range map[string]bool{
		"203.0.113.7": true, "2001:db8::1": true, "10.1.2.3": true,
		"10.2.0.1": false, "127.0.0.1": false, "::1": false, "0.0.0.0": false, "169.254.0.1": false, "fd00::1": false, "100.64.0.1": false,
	} {
		if got := list.mayLeadTo("portal.example", netip.MustParseAddr(address)); got != want {
			t.Errorf("%s: allowed is %v", address, got)
		}
	}
}

func TestTheDialledAddressIsChecked(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for host, want := range map[string]error{"portal.example": ErrNotAllowed, "127.0.0.1": nil, "localhost": nil} {
		conn, err := List{}.dialer(host).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		if !errors.Is(err, want) {
			t.Errorf("%s: %v", host, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}
