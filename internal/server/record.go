package server

import (
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
)

const requestIDHeader = "X-Request-Id"

var validRequestID = regexp.MustCompile(`^[A-Za-z0-9-]{8,64}$`)

// requestID keeps the id that a proxy or the client gave.
func requestID(r *http.Request) string {
	if id := r.Header.Get(requestIDHeader); id != "" && validRequestID.MatchString(id) {
		return id
	}
	return uuid.NewString()
}

// statusWriter notes the status that is sent.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// quotable bounds what a client wrote, and takes out any secret that it put there by mistake.
func quotable(text string) string {
	text = identity.Redact(text)
	return strings.ToValidUTF8(text[:min(len(text), 300)], "?")
}

// record puts a request that has been answered into the metrics, the log and the audit trail.
// Of what the client sent, only the method and the path are written anywhere.
func (s *server) record(c *call, r route, status int, took time.Duration) {
	s.metrics.observe(r, status, c.refusal, took, c.bounded != nil)
	changes := r.method != "" && r.method != http.MethodGet && r.path != "/v1/quotes" && r.access != agents && c.member == ""
	audited := c.caller.Subject != "" && !c.shed && (changes || r.access == admins || c.refusal == agreement.Forbidden)
	level := slog.LevelDebug
	// Refusals that cost their sender nothing must not fill the disk.
	if audited || c.refusal != "" && s.refusalLines.Allow() {
		level = slog.LevelInfo
	}
	if !audited && !s.Log.Enabled(c.context(), level) {
		return
	}
	e := trail.Entry{
		Time: s.Now().UTC(), Request: c.id, Subject: c.caller.Subject, Role: c.caller.Role, Group: c.caller.Group, By: c.caller.Method,
		Credential: c.caller.Credential, From: c.request.RemoteAddr, Method: quotable(c.request.Method), Path: quotable(c.request.URL.EscapedPath()),
		Status: status, Code: c.refusal, Made: c.writer.Header().Get("Location"),
	}
	if chain := c.request.Header.Values("X-Forwarded-For"); len(chain) > 0 {
		e.From = quotable(strings.Join(chain, ", ")) + ", " + e.From
	}
	s.logRequest(c, level, &e, took)
	if audited && s.Trail != nil {
		s.Trail.Add(e)
		if r.access == admins {
			s.Trail.Flush()
		}
	}
}

func (s *server) logRequest(c *call, level slog.Level, e *trail.Entry, took time.Duration) {
	attrs := append(make([]slog.Attr, 0, 12), slog.String("request", e.Request), slog.String("method", e.Method), slog.String("path", e.Path),
		slog.Int("status", e.Status), slog.Int64("ms", took.Milliseconds()), slog.String("from", e.From))
	for _, a := range [][2]string{{"subject", e.Subject}, {"group", e.Group}, {"credential", e.Credential}, {"code", string(e.Code)}, {"made", e.Made}} {
		if a[1] != "" {
			attrs = append(attrs, slog.String(a[0], a[1]))
		}
	}
	s.Log.LogAttrs(c.context(), level, "answered", attrs...)
}

func (s *server) readTrail(c *call) (err error) {
	if s.Trail == nil {
		return agreement.WrongState.Fault("this service keeps no audit trail")
	}
	q := trail.Query{Subject: c.query.Get("subject"), After: c.query.Get("after")}
	next := url.Values(nil)
	q.From, q.To, err = c.period()
	if err != nil {
		return err
	}
	entries, after, err := s.Trail.Read(q)
	if err != nil {
		return err
	}
	if after != "" {
		next = c.request.URL.Query()
		next.Set("after", after)
	}
	c.request.Header.Set("Accept", jsonType)
	return replyPage(c, entries, next, nil)
}
