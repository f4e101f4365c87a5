package importer

import (
	"bytes"
	"path/filepath"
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
	Now       time.Time
	ReadFile  func(path string) ([]byte, error)
	LookupEnv func(name string) (string, bool)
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
		return "", agreement.Invalid.Fault("only the command line reads a file beside the document, such as %.80q", name)
	}
	data, err := l.ReadFile(l.locate(name))
	return string(plainText(data)), err
}

// NeedsLocal reports whether a document may depend on the user's machine, and so is to be imported there.
func NeedsLocal(data []byte) bool {
	text := plainText(data)
	switch formatOf(text) {
	case jobScriptFormat, dagmanFormat, pegasusFormat:
		return true
	case jsonFormat, yamlFormat:
		return bytes.Contains(text, []byte("script"))
	}
	return false
}
