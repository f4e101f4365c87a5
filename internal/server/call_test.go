package server

import (
	"bytes"
	"context"
	"net/http/httptest"
	"testing"
	"time"
)

func TestOneClientCannotTakeEveryPlaceForLargeDocuments(t *testing.T) {
	s, large := &server{largeDocuments: make(chan struct{}, maxLargeDocuments)}, make([]byte, largeDocument+1)
	send := func(subject string, patience time.Duration) (*call, error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		c := &call{request: httptest.NewRequestWithContext(ctx, "POST", "/", bytes.NewReader(large))}
		c.caller.Subject = subject
		_, err := s.document(c)
		return c, err
	}
	first, err := send("heavy", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := send("heavy", 300*time.Millisecond); err == nil {
		t.Fatal("a client has two places")
	}
	first.finish()
	for _, subject := range []string{"heavy", "light"} {
		if _, err := send(subject, time.Minute); err != nil {
			t.Errorf("%s: %v", subject, err)
		}
	}
}
