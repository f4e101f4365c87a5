package server

import (
	"bytes"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow/importer"
)

// convert does for a browser what the command line does by itself: it makes one offer of a
// request and the files beside it. It stores nothing, and reads no file of the service's.
func (s *server) convert(c *call) error {
	data, options, err := s.amendedDocument(c)
	if err != nil {
		return err
	}
	var request api.ConversionRequest
	if err := json.Unmarshal(data, &request, json.RejectUnknownMembers(true)); err != nil {
		return agreement.Malformed.Fault("the body is not the JSON that this route takes: %v", err)
	}
	zone, err := time.LoadLocation(request.Zone)
	if err != nil {
		return agreement.Invalid.In("zone", "%.60q is not a time zone", request.Zone)
	}
	// The document is charged for again, since it may be zipped within the body.
	document, err := importer.Read(bytes.NewReader(request.Document))
	if err != nil {
		return err
	}
	if err := c.ticket.Charge(len(document) / bytesPerTask); err != nil {
		return err
	}

	folder := newSentFolder(request.Files)
	options.Local = &importer.Local{
		Path:      filepath.Base(request.Name),
		Now:       s.Now().In(zone),
		ReadFile:  folder.read,
		Glob:      func(string) []string { return nil },
		LookupEnv: func(string) (string, bool) { return "", false },
	}
	offer, err := importer.Import(document, options)
	if err != nil {
		return err
	}
	offer, err = importer.AttachInputs(offer, s.Now(), folder.inputsAt)
	if err != nil {
		return err
	}
	return answer[api.Conversion](c, http.StatusOK)(api.Conversion{Offer: string(offer.XML()), Uploads: slices.Sorted(maps.Keys(folder.needed))}, nil)
}

// sentFolder stands in for the folder of a request on its user's machine.
type sentFolder struct {
	files  []api.LocalFile // by path
	needed map[string]bool // the paths of those that are inputs
	// bytesRead bounds the offer, since many tasks may name one script.
	bytesRead int
}

func newSentFolder(files []api.LocalFile) *sentFolder {
	slices.SortFunc(files, func(a, b api.LocalFile) int { return strings.Compare(a.Path, b.Path) })
	return &sentFolder{files: files, needed: map[string]bool{}}
}

// search returns where a path is, or would be, among the files.
func (f *sentFolder) search(path string) (index int, found bool) {
	return slices.BinarySearchFunc(f.files, path, func(file api.LocalFile, path string) int { return strings.Compare(file.Path, path) })
}

func (f *sentFolder) read(path string) ([]byte, error) {
	i, found := f.search(filepath.ToSlash(path))
	if !found || f.files[i].Content == nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	f.bytesRead += len(f.files[i].Content)
	if f.bytesRead > importer.MaxBytes {
		return nil, agreement.TooLarge.Fault("the files that the request names come to more than %d MiB", importer.MaxBytes>>20)
	}
	return f.files[i].Content, nil
}

// inputsAt returns the file at a path, or the files in the folder there, and notes that they are needed.
func (f *sentFolder) inputsAt(path string) ([]agreement.InputFile, error) {
	first, found := f.search(path)
	end := first + 1
	if !found {
		first, _ = f.search(path + "/")
		end, _ = f.search(path + string('/'+1))
	}
	if first == end {
		fault := agreement.Invalid.Fault("its input %.100q is neither the output of a task that it waits for, nor among the files that came with the request", path)
		return nil, fault.Lacking(agreement.Missing{File: path})
	}
	var inputs []agreement.InputFile
	for _, file := range f.files[first:end] {
		f.needed[file.Path] = true
		inputs = append(inputs, agreement.InputFile{Path: file.Path, SHA256: file.SHA256, Bytes: file.Bytes, Executable: file.Executable})
	}
	return inputs, nil
}
