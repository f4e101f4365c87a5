// Package client calls a Parley over HTTP.
//
// A call that fails on the way, or finds the service briefly unavailable, is
// repeated. Each booking carries an idempotency key, so that is safe. A refusal
// is an *agreement.Problem.
package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/hashicorp/go-retryablehttp"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/grow"
)

// timeout bounds one attempt. A booking may wait for several slow schedulers in turn.
const timeout = 5 * time.Minute

// Client is one client's connection to one service. It is safe for concurrent use.
type Client struct {
	// Header is sent with every call. Set it before the first.
	Header http.Header

	base, token string
	http        *retryablehttp.Client
}

// New returns a client of the service at a URL such as http://127.0.0.1:8470. The token
// is empty if a certificate stands for the client: see UseTLS.
func New(baseURL, token string) *Client {
	c := retryablehttp.NewClient()
	c.Logger = nil
	c.HTTPClient.Timeout = timeout
	c.RetryMax = 2
	c.RetryWaitMin = 200 * time.Millisecond
	c.RetryWaitMax = 5 * time.Second
	c.ErrorHandler = retryablehttp.PassthroughErrorHandler
	c.CheckRetry = func(ctx context.Context, response *http.Response, err error) (bool, error) {
		if err == nil && response.StatusCode == http.StatusInternalServerError {
			return false, nil // it would fail the same way again
		}
		if err == nil {
			if wait, _ := strconv.Atoi(response.Header.Get("Retry-After")); time.Duration(wait)*time.Second > c.RetryWaitMax {
				return false, nil // whether to wait so long is for the caller to say
			}
		}
		return retryablehttp.DefaultRetryPolicy(ctx, response, err)
	}
	if transport, ok := c.HTTPClient.Transport.(*http.Transport); ok {
		transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	}
	return &Client{Header: http.Header{}, base: strings.TrimRight(baseURL, "/"), token: token, http: c}
}

// Offer is a document in any format that the service reads, and the parameters
// that amend it, such as "by". With "for" among them, the document may be empty.
type Offer struct {
	Document   []byte
	Parameters url.Values
	// Key makes a booking happen once, however often it is sent. If it is empty,
	// each call to Book gets its own.
	Key string
}

// request is one call.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	key          string
	accept       string // JSON if empty
}

// Quote says when and where an offer would run. Nothing is held.
func (c *Client) Quote(ctx context.Context, offer Offer) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "POST", path: "/v1/quotes", query: offer.Parameters, body: offer.Document})
}

// Book makes an agreement of an offer.
func (c *Client) Book(ctx context.Context, offer Offer) (api.Status, error) {
	return call[api.Status](ctx, c, offer.post("/v1/agreements"))
}

func (o Offer) post(path string) request {
	if o.Key == "" {
		o.Key = uuid.NewString()
	}
	return request{method: "POST", path: path, query: o.Parameters, body: o.Document, key: o.Key}
}

func agreementPath(id string) string { return "/v1/agreements/" + url.PathEscape(id) }

// Get says how an agreement stands.
func (c *Client) Get(ctx context.Context, id string) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "GET", path: agreementPath(id)})
}

// Properties returns an agreement as AgreementProperties, in XML.
func (c *Client) Properties(ctx context.Context, id string) ([]byte, error) {
	return c.send(ctx, request{method: "GET", path: agreementPath(id), accept: "application/xml"})
}

// Terminate ends an agreement, and says how it then stands.
func (c *Client) Terminate(ctx context.Context, id string) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "DELETE", path: agreementPath(id)})
}

// Agreements yields the client's agreements or, for an admin who asks,
// everyone's. The oldest come first.
func (c *Client) Agreements(ctx context.Context, everyone bool) iter.Seq2[api.Status, error] {
	return c.Search(ctx, "", everyone)
}

// Search yields those of the Agreements whose names have each of some words, in any case.
func (c *Client) Search(ctx context.Context, words string, everyone bool) iter.Seq2[api.Status, error] {
	query := url.Values{}
	if words != "" {
		query.Set("search", words)
	}
	if everyone {
		query.Set("everyone", "true")
	}
	return list[api.Status](ctx, c, "/v1/agreements", query)
}

// LiveAgreements yields the client's agreements that have not ended.
func (c *Client) LiveAgreements(ctx context.Context) iter.Seq2[api.Status, error] {
	return list[api.Status](ctx, c, "/v1/agreements", url.Values{"live": {"true"}})
}

// Close closes the client's idle connections.
func (c *Client) Close() { c.http.HTTPClient.CloseIdleConnections() }

// Sites yields the sites.
func (c *Client) Sites(ctx context.Context) iter.Seq2[api.SiteStatus, error] {
	return list[api.SiteStatus](ctx, c, "/v1/sites", nil)
}

// Slots yields the capacity that is free at a site between two times.
func (c *Client) Slots(ctx context.Context, site string, from, to time.Time) iter.Seq2[api.Slot, error] {
	query := url.Values{"from": {from.Format(time.RFC3339)}, "to": {to.Format(time.RFC3339)}}
	return list[api.Slot](ctx, c, "/v1/sites/"+url.PathEscape(site)+"/slots", query)
}

// Token is a secret and who it stands for.
type Token struct {
	Token   string `json:"token,omitempty"`
	Subject string `json:"subject"`
	Role    string `json:"role"`
}

// CreateToken has the service issue a token. Only an admin may.
func (c *Client) CreateToken(ctx context.Context, subject, role string) (Token, error) {
	body, err := json.Marshal(Token{Subject: subject, Role: role})
	if err != nil {
		return Token{}, err
	}
	return call[Token](ctx, c, request{method: "POST", path: "/v1/tokens", body: body})
}

// Collect gathers all that a list yields.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = grow.Append(all, item)
	}
	return all, nil
}

func list[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for r := (request{method: "GET", path: path, query: query}); ; {
			page, err := call[api.Page[T]](ctx, c, r)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == nil {
				return
			}
			// Only the query of the next page's URL is used, so that the token is never sent to another address.
			_, next, _ := strings.Cut(*page.Next, "?")
			r.query, _ = url.ParseQuery(next)
		}
	}
}

func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var value T
	body, err := c.send(ctx, r)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("%s does not answer as a Parley does: %w", c.base, err)
	}
	return value, nil
}

func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	response, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// open returns a response whose body the caller must close, or the refusal in it.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	address := c.base + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	req, err := retryablehttp.NewRequestWithContext(ctx, r.method, address, r.body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, c.Header)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	req.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	response, err := c.http.Do(req)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	return nil, refusalIn(response)
}

// refusalIn reads and closes a response that has failed.
func refusalIn(response *http.Response) *agreement.Problem {
	defer response.Body.Close()
	problem := &agreement.Problem{}
	if json.UnmarshalRead(response.Body, problem) != nil || problem.Code == "" {
		problem = &agreement.Problem{Status: response.StatusCode, Detail: fmt.Sprintf("%s %s: %s", response.Request.Method, response.Request.URL, response.Status)}
		if response.StatusCode == http.StatusBadRequest && response.TLS == nil { // as a server with TLS answers plain HTTP
			problem.Detail += "; if the service has TLS, its URL must start with https://"
		}
	}
	return problem
}
