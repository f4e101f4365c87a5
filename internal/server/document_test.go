package server

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/internal/server/admission"
)

func TestOneClientCannotTakeEveryPlaceForLargeDocuments(t *testing.T) {
	large := make([]byte, 2*admission.Medium*bytesPerTask)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if _, err := zipper.Write(large); errors.Join(err, zipper.Close()) != nil {
		t.Fatal("cannot zip the document")
	}
	synctest.Test(t, func(t *testing.T) {
		s := &server{gate: admission.New(admission.Limits{TotalLargeAtOnce: 2, Patience: time.Second})}
		send := func(client string, body []byte) (*call, error) {
			c := &call{request: httptest.NewRequestWithContext(t.Context(), "POST", "/", bytes.NewReader(body))}
			c.ticket = s.gate.Ticket(t.Context(), admission.Client{Name: client})
			_, err := s.document(c)
			return c, err
		}
		first, err := send("heavy", large)
		if err != nil {
			t.Fatal(err)
		}
		for _, body := range [][]byte{large, zipped.Bytes()} {
			c, err := send("heavy", body)
			if err == nil {
				t.Fatalf("a client has a second place, for %d bytes", len(body))
			}
			c.finish()
		}
		first.finish()
		for _, client := range []string{"heavy", "light"} {
			if _, err := send(client, large); err != nil {
				t.Errorf("%s: %v", client, err)
			}
		}
	})
}
