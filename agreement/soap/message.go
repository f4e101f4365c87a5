package soap

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Message is an envelope that was received.
type Message struct {
	Version               Version
	Action, ID, RelatesTo string
	// Body is the element in the body. It stays in its tree, where the prefixes
	// in its text have their meaning.
	Body *etree.Element
}

// VersionOf returns the version that goes with a media type.
func VersionOf(contentType string) Version {
	if strings.Contains(strings.ToLower(contentType), "application/soap+xml") {
		return V12
	}
	return V11
}

// Read fills in the message from an envelope. Its errors are Faults. After an error, the
// fields that were already read stay set, so that a refusal can refer to the message.
func (m *Message) Read(data []byte) error {
	root, err := agreement.ReadXML(data)
	if err != nil {
		return err
	}
	switch {
	case V11.Namespace().Is(root, "Envelope"):
		m.Version = V11
	case V12.Namespace().Is(root, "Envelope"):
		m.Version = V12
	default:
		return &Fault{Code: VersionMismatch, Cause: agreement.Malformed.At(root, "this is not an Envelope of SOAP 1.1 or 1.2")}
	}
	ns := m.Version.Namespace()
	header := ns.Find(root, "Header")
	text := func(name string) string { return xmltree.Text(agreement.WSA.Find(header, name)) }
	m.Action = text("Action")
	m.ID = text("MessageID")
	m.RelatesTo = text("RelatesTo")
	if err := m.checkHeader(header); err != nil {
		return err
	}
	content := slices.Collect(xmltree.Children(ns.Find(root, "Body")))
	if len(content) != 1 {
		return agreement.Malformed.In("Envelope/Body", "it must hold one element, and holds %d", len(content))
	}
	m.Body = content[0]
	return nil
}

func (m *Message) checkHeader(header *etree.Element) error {
	seen := map[string]bool{}
	for block := range xmltree.Children(header) {
		if !m.isForUs(block) {
			continue
		}
		if !agreement.WSA.Has(block) {
			if must, _ := xsd.ParseBoolean(m.Version.Namespace().Attr(block, "mustUnderstand")); must {
				cause := agreement.UnknownTerm.At(block, "this header must be understood, and is not")
				return &Fault{Code: MustUnderstand, Header: xmltree.NameOf(block), Cause: cause}
			}
			continue
		}
		if seen[block.Tag] && block.Tag != "RelatesTo" {
			return &Fault{Subcode: "InvalidAddressingHeader", Cause: agreement.Malformed.At(block, "it is given twice")}
		}
		seen[block.Tag] = true
		if anonymous := agreement.WSA.URI + "/anonymous"; (block.Tag == "ReplyTo" || block.Tag == "FaultTo") && agreement.ReadEndpoint(block).Address != anonymous {
			cause := agreement.Malformed.At(block, "the answer is the HTTP response, so the address must be %s", anonymous)
			return &Fault{Subcode: "InvalidAddressingHeader", Cause: cause}
		}
	}
	return nil
}

// isForUs reports whether a header block is meant for the last receiver.
func (m *Message) isForUs(block *etree.Element) bool {
	ns := m.Version.Namespace()
	if m.Version == V11 {
		return slices.Contains([]string{"", "http://schemas.xmlsoap.org/soap/actor/next"}, ns.Attr(block, "actor"))
	}
	return slices.Contains([]string{"", ns.URI + "/role/next", ns.URI + "/role/ultimateReceiver"}, ns.Attr(block, "role"))
}

// Operation returns the one of the operations that the message asks for.
func (m *Message) Operation(among []Operation) (Operation, error) {
	i := slices.IndexFunc(among, func(o Operation) bool { return o.Space.Is(m.Body, o.Input) })
	var cause *agreement.Fault
	switch {
	case i < 0:
		cause = agreement.Malformed.At(m.Body, "this address has no such operation in the namespace %.100q", xmltree.NameOf(m.Body).Space)
	case m.Action != "" && m.Action != among[i].Action():
		cause = agreement.Malformed.In("Envelope/Header/Action", "that of %s is %s, not %.200q", m.Body.Tag, among[i].Action(), m.Action)
	default:
		return among[i], nil
	}
	return Operation{}, &Fault{Subcode: "ActionNotSupported", Cause: cause}
}

// Reply returns the envelope that answers the message.
func (m *Message) Reply(action string, body *etree.Element) *etree.Element {
	envelope, header := m.Version.Envelope(action, body)
	if m.ID != "" {
		agreement.WSA.AddText(header, "RelatesTo", m.ID)
	}
	return envelope
}
