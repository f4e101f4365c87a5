package egress

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

const dialTimeout = 10 * time.Second

// inward is the addresses that lead into the service's own network, besides those that netip knows as such.
var inward = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("64:ff9b:1::/48"),
}

// WithNetworks returns a list whose names may also resolve to addresses in some private networks.
func (l List) WithNetworks(networks []string) (List, error) {
	l.networks = nil
	for _, text := range networks {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return l, fmt.Errorf("%q is not a network such as 10.1.0.0/16", text)
		}
		l.networks = append(l.networks, network)
	}
	return l, nil
}

// Transport returns a transport for Client that checks each address as it is dialled. Whoever
// runs the DNS of an allowed name could otherwise point that name at the service's own
// network.
func (l List) Transport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address) // the dialler refuses a bad one
		return l.dialer(host).DialContext(ctx, network, address)
	}
	return transport
}

func (l List) dialer(host string) *net.Dialer {
	return &net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		dialled, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		if !l.mayLeadTo(host, dialled.Addr().Unmap().WithZone("")) {
			return fmt.Errorf("%s leads to a private address outside allowed_networks, so %w", host, ErrNotAllowed)
		}
		return nil
	}}
}

func (l List) mayLeadTo(host string, ip netip.Addr) bool {
	within := func(network netip.Prefix) bool { return network.Contains(ip) }
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") && ip.IsLoopback() {
		return true // the admin wrote this very address
	}
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && !slices.ContainsFunc(inward, within) || slices.ContainsFunc(l.networks, within)
}
