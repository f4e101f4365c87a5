package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
)

// Web is a Service that is reached over HTTP.
type Web struct {
	base                *url.URL
	folder, site, token string
	client              *http.Client
}

// NewWeb returns the way to a site's Link, without dialling. If trust is nil, the system's
// authorities are trusted. The token is empty if trust has a certificate for the site.
func NewWeb(address, site, token string, trust *tls.Config) (*Web, error) {
	base, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	loopback := base.Hostname() == "localhost" || net.ParseIP(base.Hostname()).IsLoopback()
	if safe := base.Scheme == "https" || base.Scheme == "http" && loopback; !safe || base.Host == "" {
		return nil, fmt.Errorf("%q must start with https://, or with http:// for loopback", address)
	}
	return &Web{base, Folder, site, token, &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 4},
		Timeout:   pollTime + 2*absence,
		// A redirect could lead to plain HTTP.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// ForMember returns the way to the Link of a membership of a team.
func (w Web) ForMember(id string) *Web {
	w.folder = MembersFolder + id
	return &w
}

// Next implements Service.
func (w *Web) Next(ctx context.Context, poll Poll) (Command, error) {
	var c Command
	body, err := post(ctx, w, Polls, poll)
	if err == nil {
		err = json.Unmarshal(body, &c)
	}
	if err == nil && c.Sent <= 0 { // taken for a time, it would move every reservation
		err = errors.New("the answer is not a Parley's: check the address")
	}
	if err != nil {
		return Command{}, err
	}
	return c, nil
}

// Answer implements Service.
func (w *Web) Answer(ctx context.Context, answer Answer) error {
	_, err := post(ctx, w, Answers, answer)
	return err
}

func post[T Poll | Answer](ctx context.Context, w *Web, path string, message T) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	address := w.base.JoinPath(w.folder, path)
	address.RawQuery = url.Values{"site": {w.site}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + w.token}, "Content-Type": {"application/json"}, "Accept": {"application/json"}}
	response, err := w.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, wire.MaxMessage))
	if err != nil || response.StatusCode/100 == 2 {
		return body, err
	}
	var problem agreement.Problem
	_ = json.Unmarshal(body, &problem) // a proxy's refusal has only its status
	return nil, fmt.Errorf("the service answered: %.300s", cmp.Or(problem.Detail, response.Status))
}
