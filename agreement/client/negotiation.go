package client

import (
	"context"
	"maps"
	"net/url"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// with returns the offer with one more parameter.
func (o Offer) with(name, value string) Offer {
	parameters := url.Values{name: {value}}
	maps.Copy(parameters, o.Parameters)
	o.Parameters = parameters
	return o
}

// Submit has an offer decided in the background, and returns it as Pending.
func (c *Client) Submit(ctx context.Context, offer Offer) (api.Status, error) {
	return c.Book(ctx, offer.with("pending", "true"))
}

// Hold makes an offer binding for a short time.
func (c *Client) Hold(ctx context.Context, offer Offer, length time.Duration) (api.Status, error) {
	r := offer.with("for", "").post("/v1/holds")
	if offer.Parameters.Has("for") { // on this route, the tasks' length has another name
		r.query["length"] = offer.Parameters["for"]
	}
	r.query.Set("for", length.String())
	return call[api.Status](ctx, c, r)
}

// Accept makes an agreement of a hold.
func (c *Client) Accept(ctx context.Context, hold string) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "POST", path: "/v1/holds/" + url.PathEscape(hold) + "/accept"})
}

// Renegotiate gives an agreement new terms. If the offer has no document, its parameters
// change the present terms.
func (c *Client) Renegotiate(ctx context.Context, id string, change Offer) (api.Status, error) {
	return call[api.Status](ctx, c, change.post(agreementPath(id)+"/renegotiation"))
}

// Negotiate opens a negotiation with a first offer, and returns it with the answers.
func (c *Client) Negotiate(ctx context.Context, offer Offer) (agreement.Negotiation, error) {
	return call[agreement.Negotiation](ctx, c, offer.post("/v1/negotiations"))
}

// AcceptOffer makes an agreement of a counter-offer.
func (c *Client) AcceptOffer(ctx context.Context, negotiation, offer string) (api.Status, error) {
	path := "/v1/negotiations/" + url.PathEscape(negotiation) + "/offers/" + url.PathEscape(offer) + "/accept"
	return call[api.Status](ctx, c, request{method: "POST", path: path})
}
