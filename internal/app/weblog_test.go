package app

import (
	"log/slog"
	"strings"
	"testing"
)

func TestFailedHandshakesDoNotFillTheLog(t *testing.T) {
	var out strings.Builder
	web := newWebLog(slog.New(slog.NewTextHandler(&out, nil)))
	for range 1000 {
		web.Print("http: TLS handshake error from 127.0.0.1:1: EOF")
	}
	web.Print("http: panic serving")
	if n := strings.Count(out.String(), "handshake"); n == 0 || n > 100 || !strings.Contains(out.String(), "panic") {
		t.Errorf("the log has:\n%s", &out)
	}
}
