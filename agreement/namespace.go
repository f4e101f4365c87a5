// Package agreement models WS-Agreement documents: templates, offers and
// agreements, the JSDL jobs in them, and Parley's own terms.
//
// Parse reads leniently and leaves a tree that the schemas accept. A Document
// never changes and may be shared; a Draft makes a new one.
package agreement

import (
	_ "embed"

	"parley.example/parley/agreement/xmltree"
)

// The namespaces of the documents that Parley reads and writes.
var (
	WSAG    = xmltree.Namespace{Prefix: "wsag", URI: "http://schemas.ggf.org/graap/2007/03/ws-agreement"}
	Neg     = xmltree.Namespace{Prefix: "neg", URI: "http://schemas.ogf.org/graap/2009/11/ws-agreement-negotiation"}
	WSA     = xmltree.Namespace{Prefix: "wsa", URI: "http://www.w3.org/2005/08/addressing"}
	JSDL    = xmltree.Namespace{Prefix: "jsdl", URI: "http://schemas.ggf.org/jsdl/2005/11/jsdl"}
	POSIX   = xmltree.Namespace{Prefix: "posix", URI: "http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"}
	HPCPA   = xmltree.Namespace{Prefix: "hpcpa", URI: "http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa"}
	SPMD    = xmltree.Namespace{Prefix: "spmd", URI: "http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd"}
	WSAG4J  = xmltree.Namespace{Prefix: "tc", URI: "http://schemas.wsag4j.org/2009/07/wsag4j-scheduling-extensions"}
	Advance = xmltree.Namespace{Prefix: "ar", URI: "http://www.ogf.org/graap/AR/2009/04/"}
	Faults  = xmltree.Namespace{Prefix: "bf", URI: "http://docs.oasis-open.org/wsrf/bf-2"}
	XS      = xmltree.Namespace{Prefix: "xs", URI: "http://www.w3.org/2001/XMLSchema"}
	XSI     = xmltree.Namespace{Prefix: "xsi", URI: "http://www.w3.org/2001/XMLSchema-instance"}
	Parley  = xmltree.Namespace{Prefix: "p", URI: "urn:parley:terms:1"}
)

// TermsSchema is the XML Schema of the Parley namespace.
//
//go:embed terms.xsd
var TermsSchema string
