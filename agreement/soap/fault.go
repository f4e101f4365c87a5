package soap

import (
	"net/http"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// Code is one of SOAP's own fault codes.
type Code string

// The codes that both versions spell alike.
const (
	VersionMismatch Code = "VersionMismatch"
	MustUnderstand  Code = "MustUnderstand"
)

// Fault is a refusal, and how SOAP classes it. Only Cause is needed.
type Fault struct {
	Cause   *agreement.Fault
	Code    Code         // if it is not simply the sender's or the receiver's fault
	Subcode string       // in WS-Addressing's namespace
	Header  xmltree.Name // the block that was not understood
	// Space and Name give the base fault in the detail, if it is not a ContinuingFault.
	Space xmltree.Namespace
	Name  string
}

func (f *Fault) Error() string { return f.Cause.Error() }
func (f *Fault) Unwrap() error { return f.Cause }

func (f *Fault) code(v Version) Code {
	switch ours := f.Cause.Code.Status() >= http.StatusInternalServerError; {
	case f.Code != "":
		return f.Code
	case v == V11 && ours:
		return "Server"
	case v == V11:
		return "Client"
	case ours:
		return "Receiver"
	}
	return "Sender"
}

// Status returns the HTTP status with which a version sends the fault.
func (f *Fault) Status(v Version) int {
	switch {
	case f.Cause.Code == agreement.Unauthenticated || f.Cause.Code == agreement.WrongMethod:
		return f.Cause.Code.Status() // these are HTTP's to say
	case f.code(v) == "Sender":
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func (f *Fault) action() string {
	switch {
	case f.Code != "":
		return agreement.WSA.URI + "/soap/fault"
	case f.Subcode != "":
		return agreement.WSA.URI + "/fault"
	}
	return FaultAction
}

// FaultAction is the WS-Addressing action of an operation's faults.
const FaultAction = wsrf + "fault"

// Refuse returns the envelope that answers the message with a fault.
func (m *Message) Refuse(f *Fault, now time.Time) *etree.Element {
	ns := m.Version.Namespace()
	detail := f.Cause.Element(now)
	if f.Name != "" {
		detail.Space = f.Space.PrefixAt(detail)
		detail.Tag = f.Name
	}
	body := ns.New("Fault", agreement.WSA)
	envelope := m.Reply(f.action(), body)
	code := ns.Prefix + ":" + string(f.code(m.Version))
	subcode := agreement.WSA.Prefix + ":" + f.Subcode
	if m.Version == V11 {
		if f.Subcode != "" {
			code = subcode
		}
		body.CreateElement("faultcode").CreateText(code)
		body.CreateElement("faultstring").CreateText(f.Error())
		body.CreateElement("detail").AddChild(detail)
		return envelope
	}
	ns.Ensure(body, "Code", "Value").CreateText(code)
	if f.Subcode != "" {
		ns.Ensure(body, "Code", "Subcode", "Value").CreateText(subcode)
	}
	reason := ns.Ensure(body, "Reason", "Text")
	reason.CreateAttr("xml:lang", "en")
	reason.CreateText(f.Error())
	ns.Add(body, "Detail").AddChild(detail)
	if f.Header.Space != "" {
		e := ns.Ensure(envelope, "Header", "NotUnderstood")
		e.CreateAttr("qname", xmltree.Namespace{Prefix: "h", URI: f.Header.Space}.PrefixAt(e)+":"+f.Header.Local)
	}
	return envelope
}
