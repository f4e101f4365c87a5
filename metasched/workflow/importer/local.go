package importer

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"parley.example/parley/agreement"
)

// Local is the user's own machine. Only the command line has one: the service reads no
// file but the document that it is sent.
type Local struct {
	// Path is the document's. The files that it names are beside it.
	Path string
	// Folder is the working folder, as an absolute path. A job script is submitted from it.
	Folder string
	// Arguments are for a document that is a job script.
	Arguments []string
	// Now is in the user's zone.
	Now      time.Time
	ReadFile func(path string) ([]byte, error)
	// Glob returns the paths that match a pattern, with a slash after each folder.
	Glob      func(pattern string) []string
	LookupEnv func(name string) (string, bool)

	used bool
}

// locate returns the path of a file that the document names.
func (l *Local) locate(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(l.Path), name)
}

// read returns the text of a file that the document names.
func (l *Local) read(name string) (string, error) {
	if l == nil {
		return "", agreement.Invalid.Fault("the file %.80q did not come with the request", name).Lacking(agreement.Missing{File: name})
	}
	data, err := l.ReadFile(l.locate(name))
	l.used = l.used || err == nil
	return string(plainText(data)), err
}

// variable returns one of the user's environment variables.
func (l *Local) variable(name string) (value string, set bool) {
	if l == nil {
		return "", false
	}
	l.used = true
	return l.LookupEnv(name)
}

// submitFolder returns nothing if there is no such machine.
func (l *Local) submitFolder() string {
	if l == nil {
		return ""
	}
	l.used = true
	return l.Folder
}

func (l *Local) match(pattern string) []string {
	if l == nil {
		return nil
	}
	l.used = true
	return l.Glob(l.locate(pattern))
}

var (
	scriptKey    = regexp.MustCompile(`\bscript["']?\s*:`)
	pegasusMark  = regexp.MustCompile(`(?m)^pegasus\s*:|"pegasus"\s*:|<(\w+:)?adag\b`)
	snakemakeKey = regexp.MustCompile(`"(links|edges)"\s*:`)
)

// BearsOn reports whether this machine has anything that a document may depend on. If
// not, the document is better sent as it is, since its offer may be many times larger.
func (l *Local) BearsOn(data []byte) bool {
	text := plainText(data)
	has := func(names ...string) bool {
		name, _, _ := readFirst(l, names...) // one that cannot be read is reported when it is needed
		return name != ""
	}
	switch format := formatOf(text); {
	case format == jobScriptFormat || format == dagmanFormat:
		return true
	case has(slices.Concat(propertyFiles, transformationFiles, siteFiles)...) && pegasusMark.Match(text):
		return true
	case format == jsonFormat && has(snakefiles...) && snakemakeKey.Match(text):
		return true
	default:
		return format != otherFormat && bytes.Contains(text, []byte("script")) && scriptKey.Match(text)
	}
}

// WasUsed reports whether an import has taken anything from this machine.
func (l *Local) WasUsed() bool { return l.used }
