package server

import (
	"bytes"
	"compress/gzip"
	"io"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/metasched/workflow/importer"
)

// bytesPerTask is how many bytes of a document count as one task until it is parsed.
const bytesPerTask = 256

// document returns the request's body, unzipped, once the request may parse it. It reads
// in stages, so that requests which wait for a place hold little of their bodies.
func (s *server) document(c *call) ([]byte, error) {
	var head bytes.Buffer
	for _, tasks := range []int{admission.Light, admission.Medium} {
		limit := int64(tasks) * bytesPerTask
		if _, err := head.ReadFrom(io.LimitReader(c.request.Body, limit+1-int64(head.Len()))); err != nil {
			return nil, agreement.Malformed.Fault("the document cannot be read: %v", err)
		}
		if !longerThan(head.Bytes(), limit) {
			break
		}
		if err := c.ticket.Expect(tasks + 1); err != nil {
			return nil, err
		}
	}
	data, err := importer.Read(io.MultiReader(&head, c.request.Body))
	if err != nil {
		return nil, err
	}
	return data, c.ticket.Charge(len(data) / bytesPerTask)
}

// longerThan reports whether data has more than limit bytes, as it is or unzipped.
func longerThan(data []byte, limit int64) bool {
	if int64(len(data)) > limit {
		return true
	}
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return false
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return false
	}
	n, _ := io.CopyN(io.Discard, unzipped, limit+1) // the importer reports damage
	return n > limit
}
