package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/beevik/etree"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gorilla/mux"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/negotiation"
)

const (
	xmlType     = "application/xml; charset=utf-8"
	jsonType    = "application/json"
	problemType = "application/problem+json"

	// sendTime is how long a client may take to read an answer.
	sendTime = 2 * time.Minute
)

// call is one request and its answer.
type call struct {
	writer  http.ResponseWriter
	request *http.Request
	id      string
	caller  identity.Caller
	client  negotiation.Client // whom the caller acts as
	member  string             // set for a worker
	query   url.Values         // the parameters that no handler has taken yet

	bounded context.Context   // set while the request has its turn, and a time limit
	ticket  *admission.Ticket // set once the request has its turn
	shed    bool              // it was turned away for load
	refusal agreement.Code
	// converted is set if the request's offer is made from something else, so that a path into its XML would mean nothing to the caller.
	converted bool

	leave, cancel func()
}

func (c *call) finish() {
	if c.ticket != nil {
		c.ticket.Close()
	}
	for _, step := range []func(){c.leave, c.cancel} {
		if step != nil {
			step()
		}
	}
}

func (c *call) context() context.Context { return cmp.Or(c.bounded, c.request.Context()) }

func (c *call) pathValue(name string) string {
	value, _ := url.PathUnescape(mux.Vars(c.request)[name]) // net/http has refused a bad escape
	return value
}

// take returns a parameter, and removes it from those that describe the offer.
func (c *call) take(name string) string {
	value := c.query.Get(name)
	c.query.Del(name)
	return value
}

func (c *call) takeBool(name string) (bool, error) {
	value, err := xsd.ParseBoolean(cmp.Or(c.take(name), "false"))
	if err != nil {
		return false, agreement.Malformed.In(name, "%v", err)
	}
	return value, nil
}

// takeSeconds returns a length, in whole seconds.
func (c *call) takeSeconds(name string, otherwise int64) (int64, error) {
	if !c.query.Has(name) {
		return otherwise, nil
	}
	length, err := importer.ParseLength(c.take(name))
	if err != nil {
		return 0, agreement.Malformed.In(name, "%v", err)
	}
	return int64(math.Ceil(length.Seconds())), nil
}

func (c *call) idempotencyKey() string { return c.request.Header.Get("Idempotency-Key") }

// wantsJSON reports whether the client names JSON before, or without, XML.
func (c *call) wantsJSON() bool {
	before, _, _ := strings.Cut(strings.ToLower(c.request.Header.Get("Accept")), "xml")
	return strings.Contains(before, "json")
}

func (c *call) send(status int, contentType string, body []byte) {
	if c.ticket != nil {
		c.ticket.Answer()
	}
	header := c.writer.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Vary", "Accept")
	_ = http.NewResponseController(c.writer).SetWriteDeadline(time.Now().Add(sendTime)) // not every writer has deadlines
	c.writer.WriteHeader(status)
	_, _ = c.writer.Write(body) // fails only if the client has gone
}

// reply answers with a value in JSON or, by default, with the XML that element makes.
func reply[T any](c *call, status int, value T, element func(T) (*etree.Element, error)) error {
	if !c.wantsJSON() {
		e, err := element(value)
		if err != nil {
			return err
		}
		c.send(status, xmlType, xmltree.Write(e))
		return nil
	}
	contentType := jsonType
	if status >= http.StatusBadRequest {
		contentType = problemType
	}
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	c.send(status, contentType, append(body, '\n'))
	return nil
}

// infallible adapts a value's Element method for reply.
func infallible[T any](element func(T) *etree.Element) func(T) (*etree.Element, error) {
	return func(value T) (*etree.Element, error) { return element(value), nil }
}

// replyPage answers with a page of a list. Next, unless nil, is the parameters
// that ask for the following one.
func replyPage[T any](c *call, items []T, next url.Values, element func(T) (*etree.Element, error)) error {
	page := api.Page[T]{Items: items}
	if next != nil {
		page.Next = new(c.request.URL.EscapedPath() + "?" + next.Encode())
	}
	return reply(c, http.StatusOK, page, func(page api.Page[T]) (*etree.Element, error) {
		list := agreement.Parley.New("List")
		if page.Next != nil {
			list.CreateAttr("next", *page.Next)
		}
		for _, item := range page.Items {
			e, err := element(item)
			if err != nil {
				return nil, err
			}
			list.AddChild(e)
		}
		return list, nil
	})
}

func errRebuilding() *agreement.Fault {
	return agreement.Unavailable.Fault("the store has failed and is being opened again; a change that was under way may or may not have been made")
}

// faultOf is the one place where an error becomes something that a client sees.
func (s *server) faultOf(c *call, err error) *agreement.Fault {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok {
		return fault
	}
	if errors.Is(err, store.ErrFailed) {
		return errRebuilding()
	}
	cause := c.context().Err()
	if errors.Is(cause, context.DeadlineExceeded) {
		return agreement.Unavailable.Fault("the request took more than %v; a change that was under way may or may not have been made", requestTime)
	}
	if cause == nil {
		s.Log.Error("a request failed", "request", c.id, "method", c.request.Method, "path", quotable(c.request.URL.Path), "error", err)
	}
	return agreement.Internal.Fault("the service failed; its log has the cause, under the request %s", c.id)
}

// refused notes a fault, and sets the headers that go with it.
func (c *call) refused(fault *agreement.Fault) {
	c.refusal = fault.Code
	switch {
	case fault.Code == agreement.Unauthenticated:
		c.writer.Header().Set("WWW-Authenticate", `Bearer realm="parley"`)
	case fault.Code == agreement.Unavailable:
		c.writer.Header().Set("Retry-After", "2")
	case fault.Code == agreement.TooMany && c.shed:
		c.writer.Header().Set("Retry-After", "1")
	case fault.Code == agreement.TooMany: // something of the client's has to end first
		c.writer.Header().Set("Retry-After", "60")
	}
}

func (s *server) refuse(c *call, err error) {
	fault := s.faultOf(c, err)
	if c.converted {
		fault = new(*fault)
		fault.Place = importer.PlaceAsWritten(fault.Place)
	}
	c.refused(fault)
	if strings.HasPrefix(c.request.URL.Path, soapRoot) {
		s.refuseSOAP(newSOAPCall(c), fault)
	} else if !c.wantsJSON() {
		c.send(fault.Code.Status(), xmlType, xmltree.Write(fault.Element(s.Now())))
	} else if err := reply(c, fault.Code.Status(), fault.Problem(), nil); err != nil {
		s.Log.Error("cannot encode a refusal", "error", err)
		c.writer.WriteHeader(http.StatusInternalServerError)
	}
}
