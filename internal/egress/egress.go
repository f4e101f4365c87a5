// Package egress makes the HTTP calls that clients ask for, but only to the
// addresses that the admin allows.
package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// ErrNotAllowed reports an address that is not on the list.
var ErrNotAllowed = errors.New("it is not among the service's allowed_addresses")

// List is the allowed addresses. The zero value allows none.
type List struct {
	prefixes []*url.URL
	networks []netip.Prefix
}

// NewList allows each URL and all that is below it. A port of * allows any.
func NewList(prefixes []string) (List, error) {
	var l List
	for _, text := range prefixes {
		prefix, err := url.Parse(strings.Replace(text, ":*", ":"+anyPort, 1))
		if err != nil || prefix.Scheme != "http" && prefix.Scheme != "https" || prefix.Hostname() == "" || prefix.User != nil {
			return l, fmt.Errorf("%q is not an address such as https://portal.example.org/hooks", text)
		}
		l.prefixes = append(l.prefixes, prefix)
	}
	return l, nil
}

const anyPort = "0"

func port(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// Check returns an error that wraps ErrNotAllowed, unless the address is allowed.
func (l List) Check(address string) error {
	u, err := url.Parse(address)
	// Servers disagree on what dots and backslashes in a path mean.
	if err == nil && u.User == nil && !strings.Contains(u.Path, "..") && !strings.Contains(u.Path, `\`) {
		for _, prefix := range l.prefixes {
			below := strings.TrimSuffix(path.Clean("/"+prefix.Path), "/") + "/"
			if u.Scheme == prefix.Scheme && strings.EqualFold(u.Hostname(), prefix.Hostname()) &&
				(port(prefix) == anyPort || port(u) == port(prefix)) && strings.HasPrefix(u.Path+"/", below) {
				return nil
			}
		}
	}
	return fmt.Errorf("%.200q: %w", address, ErrNotAllowed)
}

// Client returns an HTTP client that checks each request, redirects included,
// before it passes it to transport. The caller sets deadlines.
func (l List) Client(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: guard{l, transport}}
}

type guard struct {
	list List
	next http.RoundTripper
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := g.list.Check(r.URL.String()); err != nil {
		return nil, err
	}
	return g.next.RoundTrip(r)
}
