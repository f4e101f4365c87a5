package suite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/beevik/etree"
	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
)

const maxReply = 32 << 20

// binding carries the standards' messages to the endpoint in one way.
type binding struct {
	*run
	id      string
	version soap.Version // empty for REST
}

// target is where each binding sends an operation. A path's * is the resource's id.
type target struct{ method, rest, soap string }

var targets = map[soap.Operation]target{
	soap.CreateAgreement:        {"POST", "/v1/agreements", factoryPath},
	soap.CreatePendingAgreement: {"POST", "/v1/agreements", factoryPath},
	soap.TerminateAgreement:     {"DELETE", "/v1/agreements/*", agreementPath},
	soap.InitiateNegotiation:    {"POST", "/v1/negotiations", factoryPath},
	soap.Negotiate:              {"POST", "/v1/negotiations/*/offers", negotiationPath},
	soap.Advertise:              {"POST", "/v1/negotiations/*/advertisements", negotiationPath},
	soap.TerminateNegotiation:   {"DELETE", "/v1/negotiations/*", negotiationPath},
}

// The resources, as their property documents are read.
var (
	factory      = target{"GET", "/v1/templates", factoryPath}
	agreements   = target{"GET", "/v1/agreements/*", agreementPath}
	negotiations = target{"GET", "/v1/negotiations/*", negotiationPath}
)

const (
	factoryPath     = "/soap/factory"
	agreementPath   = "/soap/agreements/*"
	negotiationPath = "/soap/negotiations/*"
)

// request is one message.
type request struct {
	operation soap.Operation
	to        target
	id        string
	body      *etree.Element
	key       string // its idempotency key or MessageID; made up if empty
	anonymous bool
	tamper    func(envelope *etree.Element)
}

// reply is an answer that is not a refusal.
type reply struct {
	body     *etree.Element // nil if there is none
	location string
}

// refusal is a fault from the endpoint.
type refusal struct {
	status int
	code   string         // SOAP's most specific, without its prefix
	detail *etree.Element // the base fault
}

func (r *refusal) Error() string {
	return fmt.Sprintf("refused with HTTP %d and %s: %s", r.status, r.detail.Tag, xmltree.Text(agreement.Faults.Find(r.detail, "Description")))
}

func (b *binding) call(ctx context.Context, o soap.Operation, id string, body *etree.Element) (reply, error) {
	return b.send(ctx, request{operation: o, to: targets[o], id: id, body: body})
}

// document returns a resource's properties.
func (b *binding) document(ctx context.Context, of target, id string) (*etree.Element, error) {
	answer, err := b.send(ctx, request{operation: soap.GetDocument, to: of, id: id})
	if b.version != "" {
		return xmltree.FirstChild(answer.body), err
	}
	return answer.body, err
}

func (b *binding) send(ctx context.Context, r request) (reply, error) {
	r.key = cmp.Or(r.key, uuid.New().URN())
	if b.version != "" {
		return b.sendSOAP(ctx, r)
	}
	var content []byte
	if r.to.method == "POST" && r.body != nil {
		content = xmltree.Write(r.body)
	}
	header := http.Header{"Content-Type": {"application/xml"}, "Idempotency-Key": {r.key}}
	response, err := b.exchange(ctx, r.to.method, strings.Replace(r.to.rest, "*", r.id, 1), header, content, r.anonymous)
	if err != nil || response.status == http.StatusNoContent {
		return reply{}, err
	}
	root, err := xmltree.Read(response.content)
	if err != nil {
		return reply{}, fmt.Errorf("HTTP %d, and the reply is not XML: %w", response.status, err)
	}
	if response.status >= http.StatusMultipleChoices {
		return reply{}, &refusal{status: response.status, detail: root}
	}
	return reply{root, response.header.Get("Location")}, nil
}

func (b *binding) sendSOAP(ctx context.Context, r request) (reply, error) {
	o := r.operation
	route := strings.Replace(r.to.soap, "*", r.id, 1)
	body := cmp.Or(r.body, o.Space.New(o.Input)).Copy()
	header, content := b.version.Request(agreement.Endpoint{Address: b.base + route}, o.Action(), r.key, body)
	if r.tamper != nil {
		envelope := body.Parent().Parent()
		r.tamper(envelope)
		content = xmltree.Write(envelope)
	}
	response, err := b.exchange(ctx, "POST", route, header, content, r.anonymous)
	if err != nil {
		return reply{}, err
	}
	var m soap.Message
	if err := m.Read(response.content); err != nil {
		return reply{}, fmt.Errorf("HTTP %d, and the reply is not SOAP: %w", response.status, err)
	}
	if err := cmp.Or(expect("the reply's SOAP version", m.Version, b.version),
		expect("the version of its media type", soap.VersionOf(response.header.Get("Content-Type")), b.version)); err != nil {
		return reply{}, err
	}
	if b.version.Namespace().Is(m.Body, "Fault") {
		return reply{}, b.readFault(response.status, m.Body)
	}
	return reply{body: m.Body}, cmp.Or(
		expect("the HTTP status", response.status, http.StatusOK),
		expect("the reply's element", xmltree.NameOf(m.Body), o.Space.Name(o.Output)),
		expect("the reply's Action", m.Action, o.ReplyAction()),
		expect("the reply's RelatesTo", m.RelatesTo, r.key))
}

func (b *binding) readFault(status int, fault *etree.Element) error {
	ns := b.version.Namespace()
	bare := xmltree.Namespace{}
	code := bare.Find(fault, "faultcode")
	detail := bare.Find(fault, "detail")
	if b.version == soap.V12 {
		code = cmp.Or(ns.Find(fault, "Code", "Subcode", "Value"), ns.Find(fault, "Code", "Value"))
		detail = ns.Find(fault, "Detail")
	}
	r := &refusal{status, xmltree.ResolveQName(code, xmltree.Text(code)).Local, xmltree.FirstChild(detail)}
	switch {
	case r.detail == nil:
		return errors.New("the SOAP fault has no base fault in its detail")
	case status == http.StatusUnauthorized:
		return r
	case r.code == "Sender" || b.version == soap.V12 && ns.Find(fault, "Code", "Subcode") != nil:
		return cmp.Or(expect("the fault's HTTP status", status, http.StatusBadRequest), error(r))
	}
	return cmp.Or(expect("the fault's HTTP status", status, http.StatusInternalServerError), error(r))
}

type response struct {
	status  int
	header  http.Header
	content []byte
}

// exchange calls only paths under the endpoint's URL, so the token goes nowhere else.
func (r *run) exchange(ctx context.Context, method, route string, header http.Header, content []byte, anonymous bool) (response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.base+route, bytes.NewReader(content))
	if err != nil {
		return response{}, err
	}
	request.Header = header
	if !anonymous {
		header.Set("Authorization", "Bearer "+r.token)
	}
	answer, err := r.http.Do(request)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	content, err = io.ReadAll(io.LimitReader(answer.Body, maxReply))
	return response{answer.StatusCode, answer.Header, content}, err
}

// make sends a request that makes a resource, and returns the resource's id.
func (b *binding) make(ctx context.Context, o soap.Operation, body *etree.Element, key string) (string, error) {
	answer, err := b.send(ctx, request{operation: o, to: targets[o], body: body, key: key})
	if err != nil {
		return "", err
	}
	made := agreements
	address := answer.location
	if reference := agreement.ReadEndpoint(xmltree.FirstChild(answer.body)); b.version != "" && reference != nil {
		address = reference.Address
	}
	id := path.Base(address)
	if o == soap.InitiateNegotiation {
		made = negotiations
		b.negotiations = append(b.negotiations, id)
	}
	want := made.rest
	if b.version != "" {
		want = b.base + made.soap
	}
	return id, expect("the new resource's address", address, strings.Replace(want, "*", id, 1))
}

// refused returns the base fault in err, if it has the name and Parley's code.
func refused(err error, name xmltree.Name, code agreement.Code) (*etree.Element, error) {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return nil, cmp.Or(err, errors.New("the request was not refused"))
	}
	if agreement.Faults.Find(r.detail, "Timestamp") == nil {
		return nil, errors.New("the fault has no Timestamp")
	}
	if err := cmp.Or(expect("the code", agreement.Code(xmltree.Text(agreement.Parley.Find(r.detail, "Code"))), code),
		expect("the fault", xmltree.NameOf(r.detail), name)); err != nil {
		return nil, fmt.Errorf("%w (%w)", err, r)
	}
	return r.detail, nil
}

var continuing = agreement.WSAG.Name("ContinuingFault")

// expectRefusal checks that err is a ContinuingFault with the code.
func expectRefusal(err error, code agreement.Code) error {
	_, err = refused(err, continuing, code)
	return err
}
