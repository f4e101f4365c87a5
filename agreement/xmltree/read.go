// Package xmltree reads and writes etree elements strictly, and addresses them
// by namespace instead of by prefix. All XML that enters Parley passes through
// Read.
package xmltree

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/beevik/etree"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a document.
const (
	MaxDepth = 100
	MaxTags  = 5_000_000
	// MaxAttrs bounds the attributes of an element and its ancestors together,
	// all of which are searched to resolve a prefix.
	MaxAttrs = 500
)

// ErrTooLarge reports a document that is past one of the limits.
var ErrTooLarge = errors.New("too large")

// Read parses a namespace-well-formed document with no DOCTYPE, in any common
// encoding, and returns its root.
func Read(data []byte) (*etree.Element, error) {
	if bytes.Count(data, []byte("<")) > MaxTags {
		return nil, fmt.Errorf("%w: more than %d tags", ErrTooLarge, MaxTags)
	}
	doc := etree.NewDocument()
	doc.ReadSettings = etree.ReadSettings{CharsetReader: decodeCharset, PreserveDuplicateAttrs: true, MaxDepth: MaxDepth}
	_, err := doc.ReadFrom(bytes.NewReader(WithoutBOM(data)))
	if errors.Is(err, etree.ErrMaxDepth) {
		return nil, fmt.Errorf("%w: nested more than %d levels deep", ErrTooLarge, MaxDepth)
	}
	if err != nil {
		return nil, locate(data, err)
	}
	root, err := soleRoot(doc)
	if err != nil {
		return nil, err
	}
	doc.RemoveChild(root)
	return root, checkNames(root, 0)
}

// WithoutBOM returns a copy of a text: in UTF-8 if it starts with a byte order
// mark, and as it is otherwise.
func WithoutBOM(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	return text
}

// Opening is WithoutBOM for the first few thousand characters.
func Opening(data []byte) []byte { return WithoutBOM(data[:min(len(data), 8192)]) }

func decodeCharset(label string, r io.Reader) (io.Reader, error) {
	if strings.HasPrefix(strings.ToLower(label), "utf-16") {
		return r, nil // WithoutBOM has decoded it
	}
	return charset.NewReaderLabel(label, r)
}

// NewDecoder returns a stream of a document's tokens, in any common encoding.
func NewDecoder(data []byte) *xml.Decoder {
	decoder := xml.NewDecoder(bytes.NewReader(WithoutBOM(data)))
	decoder.CharsetReader = decodeCharset
	return decoder
}

// locate finds the line of a syntax error, which etree leaves out.
func locate(data []byte, cause error) error {
	for decoder := NewDecoder(data); ; {
		_, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return cause
		}
		if err != nil {
			return err
		}
	}
}

func soleRoot(doc *etree.Document) (*etree.Element, error) {
	var root *etree.Element
	for _, token := range doc.Child {
		switch token := token.(type) {
		case *etree.Element:
			if root != nil {
				return nil, fmt.Errorf("a second root element, <%s>, follows <%s>", token.FullTag(), root.FullTag())
			}
			root = token
		case *etree.CharData:
			if !token.IsWhitespace() {
				return nil, fmt.Errorf("the text %.20q is outside the root element", strings.TrimSpace(token.Data))
			}
		case *etree.Directive:
			return nil, errors.New("a DOCTYPE is not allowed: remove it")
		}
	}
	if root == nil {
		return nil, errors.New("there is no root element")
	}
	return root, nil
}

func checkNames(e *etree.Element, attrsAbove int) error {
	attrsAbove += len(e.Attr)
	if attrsAbove > MaxAttrs {
		return fmt.Errorf("%w: %s: more than %d attributes here and above", ErrTooLarge, Path(e), MaxAttrs)
	}
	if e.Space != "" && Resolve(e, e.Space) == "" {
		return fmt.Errorf("%s: the prefix %q is not declared", Path(e), e.Space)
	}
	for i, a := range e.Attr {
		if a.Space != "" && a.Space != "xmlns" && Resolve(e, a.Space) == "" {
			return fmt.Errorf("%s: the prefix of %s is not declared", Path(e), a.FullKey())
		}
		for _, b := range e.Attr[:i] {
			if a.Key == b.Key && AttrName(e, a) == AttrName(e, b) {
				return fmt.Errorf("%s: the attribute %s is given twice", Path(e), a.FullKey())
			}
		}
	}
	for _, token := range e.Child {
		switch token := token.(type) {
		case *etree.Element:
			if err := checkNames(token, attrsAbove); err != nil {
				return err
			}
		case *etree.Directive:
			return fmt.Errorf("%s: a DOCTYPE or other declaration is not allowed", Path(e))
		}
	}
	return nil
}
