package app

import (
	"log"
	"log/slog"
	"strings"

	throttle "golang.org/x/time/rate"
)

// webLog takes net/http's complaints. Anyone can fail a handshake, so those must not fill the disk.
type webLog struct {
	log        *slog.Logger
	handshakes *throttle.Limiter
}

func newWebLog(to *slog.Logger) *log.Logger {
	return log.New(webLog{to, throttle.NewLimiter(1, 20)}, "", 0)
}

func (w webLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "http: TLS handshake error") || w.handshakes.Allow() {
		w.log.Warn(text)
	}
	return len(line), nil
}
