// Package importer turns what users have into an offer: WS-Agreement, Parley's
// request in JSON or YAML, a job script, JSDL, WfFormat, Pegasus DAX or YAML, DAGMan or Snakemake's graph,
// gzipped or not. It tells the format by the content. What it assumes, it notes
// in the offer.
package importer

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// MaxBytes bounds a file, before and after it is unzipped.
const MaxBytes = 32 << 20

// Read returns a file, unzipped. It stops as soon as the file is past MaxBytes.
func Read(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, agreement.Malformed.Fault("the document cannot be read: %v", err)
	}
	return unzip(data)
}

// Import returns the offer for a file, amended by the options. With no file,
// the options describe one block. Its errors are Faults.
func Import(data []byte, options Options) (*agreement.Document, error) {
	data, err := unzip(data)
	if err != nil {
		return nil, err
	}
	if options.Block && len(data) > 0 {
		return importBlock(data, options)
	}
	var draft *agreement.Draft
	switch first := firstRune(data); {
	case len(data) == 0 && options.For > 0:
		draft = agreement.NewDraft("", agreement.DefaultTemplate)
		draft.AddJob(BlockTask, &agreement.Job{})
	case first == '<':
		var root *etree.Element
		root, err = agreement.ReadXML(data)
		if err != nil {
			return nil, err
		}
		draft, err = fromForeignXML(root, options)
		if draft == nil && err == nil {
			return fromOffer(root, data, options)
		}
	case first == 0 && bytes.Contains(data, []byte{0}):
		err = agreement.Malformed.Fault("the document has zero bytes: if it is UTF-16, save it with a byte order mark")
	case first == 0:
		err = agreement.Malformed.Fault("the document is empty")
	default:
		draft, err = fromText(data, first, options)
	}
	if err != nil {
		return nil, err
	}
	return options.amend(draft)
}

var pegasusKey = regexp.MustCompile(`(?m)^"?pegasus"?\s*:`)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func plainText(data []byte) []byte {
	text := xmltree.WithoutBOM(data)
	if bytes.ContainsRune(text, '\r') {
		text = []byte(lineEnds.Replace(string(text)))
	}
	return text
}

// format is a kind of document that is not XML.
type format int

const (
	otherFormat format = iota
	jsonFormat
	yamlFormat
	jobScriptFormat
	dagmanFormat
	pegasusFormat
)

// yamlStart matches a text whose first line, after any comments, opens a YAML document or has a key.
var yamlStart = regexp.MustCompile(`\A(\s*#.*\n)*\s*(---|%YAML|["']?[\w-]+["']?\s*:(\s|\z))`)

func formatOf(text []byte) format {
	switch first := firstRune(text); {
	case first == '<':
		return otherFormat
	case first == '{':
		return jsonFormat
	case first == '#' && scriptStart.Match(text):
		return jobScriptFormat
	case isDAGMan(string(text)):
		return dagmanFormat
	case pegasusKey.Match(text):
		return pegasusFormat
	case yamlStart.Match(text):
		return yamlFormat
	}
	return otherFormat
}

// fromText reads the formats that are not XML.
func fromText(data []byte, first rune, options Options) (*agreement.Draft, error) {
	switch text := plainText(data); formatOf(text) {
	case jsonFormat:
		return fromJSON(text, options)
	case yamlFormat:
		return fromYAML(text, options)
	case jobScriptFormat:
		return fromJobScript(string(text), options)
	case dagmanFormat:
		return fromDAGMan(string(text), options)
	case pegasusFormat:
		return fromPegasus(text, options)
	}
	return nil, agreement.Malformed.Fault("the document starts with %q, and is not XML, a JSON object, YAML, a job script or a DAGMan file%s", first, likelyCause(data))
}

// mishaps are what copying a text from a web page or a chat does to it.
var mishaps = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile("(?m)^```"), "has a Markdown fence: remove it"},
	{regexp.MustCompile(`\x{a0}`), "has a no-break space: type a plain one"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: YAML needs spaces"},
	{regexp.MustCompile(`\A\s*//`), "is a comment, which JSON cannot have: remove it, or write YAML"},
}

// likelyCause returns a clause on why a text cannot be read, or nothing.
func likelyCause(text []byte) string {
	for _, m := range mishaps {
		if at := m.sign.FindIndex(text); at != nil {
			return fmt.Sprintf("; line %d %s", 1+bytes.Count(text[:at[1]], []byte("\n")), m.advice)
		}
	}
	return ""
}

// IsJobScript reports whether a document is one.
func IsJobScript(data []byte) bool { return formatOf(plainText(data)) == jobScriptFormat }

// fromForeignXML returns no draft for a document that is not in a format of its own.
func fromForeignXML(root *etree.Element, options Options) (*agreement.Draft, error) {
	switch {
	case agreement.JSDL.Is(root, "JobDefinition"):
		return fromJSDL(root, options)
	case root.Tag == "adag":
		return fromDAX(root, options)
	}
	return nil, nil
}

func fromOffer(root *etree.Element, source []byte, options Options) (*agreement.Document, error) {
	offer, err := agreement.FromTree(root, source)
	if err != nil || !options.amends() || offer.Kind != agreement.OfferKind {
		return offer, err
	}
	return options.amend(offer.Draft())
}

func unzip(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) && len(data) <= MaxBytes {
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, agreement.Malformed.Fault("the gzip data is damaged: %v", err)
		}
		data, err = io.ReadAll(io.LimitReader(r, MaxBytes+1))
		if err != nil {
			return nil, agreement.Malformed.Fault("the gzip data is damaged: %v", err)
		}
		if len(data) == 0 {
			return nil, agreement.Malformed.Fault("the document is empty")
		}
	}
	if len(data) > MaxBytes {
		return nil, agreement.TooLarge.Fault("the document is larger than %d MiB", MaxBytes>>20)
	}
	return data, nil
}

// firstRune returns the first character that is not white space. It returns zero
// if there is none, or if a zero byte shows that the text is not what it seems.
func firstRune(data []byte) rune {
	text := bytes.TrimSpace(xmltree.WithoutBOM(data))
	c, size := utf8.DecodeRune(text)
	if size == 0 || bytes.HasPrefix(text[size:], []byte{0}) {
		return 0
	}
	return c
}
