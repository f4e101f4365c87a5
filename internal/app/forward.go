package app

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/server"
)

const (
	// writerPatience is how long a request waits for there to be a writer.
	writerPatience = 3 * time.Second
	// hopHeader has a value for each replica that has passed a request on. The
	// second is a writer that had just stepped down.
	hopHeader, maxHops = "Parley-Via", 2
	// joinPath is where a standby has the writer adopt its admin's token.
	joinPath = "/v1/replicas"
)

// route serves a request here if this replica is the writer, and otherwise passes it on.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		_, _ = io.WriteString(w, "ok\n")
		return
	}
	r, err := s.replica.receiveCertificate(r)
	if err != nil {
		server.Refuse(w, r, agreement.Unavailable.Fault("the replica that passed the request on cannot be verified; nothing has changed"))
		return
	}
	for until := time.Now().Add(writerPatience); r.Context().Err() == nil; time.Sleep(glance / 5) {
		if s.serveHere(w, r) || s.replica.forward(w, r) {
			return
		}
		if r.URL.Path == "/readyz" || time.Now().After(until) {
			break
		}
	}
	server.Refuse(w, r, agreement.Unavailable.Fault("no replica that is the writer can be reached; nothing has changed"))
}

// forward passes a request to the writer. It reports false if nothing was sent.
func (r *replica) forward(w http.ResponseWriter, request *http.Request) (sent bool) {
	to := r.writer.Load()
	if to == nil || len(request.Header.Values(hopHeader)) >= maxHops {
		return false
	}
	certificate := server.CertificateOf(request)
	if certificate != "" && r.vouchForRelay(request.Context()) != nil {
		return false
	}
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	defer context.AfterFunc(to.deposed, cancel)() // one that is paused would never answer
	if path := request.URL.Path; path == "/v1/events" || strings.HasPrefix(path, agent.Folder) && strings.HasSuffix(path, agent.Polls) {
		defer context.AfterFunc(r.streams, cancel)()
	}
	passed := request.WithContext(ctx)
	passed.Body = io.NopCloser(request.Body)
	sent = true // it is needed again if the dial fails
	(&httputil.ReverseProxy{
		Transport: r.transport,
		ErrorLog:  slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(to.url)
			p.Out.Host = p.In.Host
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			p.Out.Header["X-Forwarded-For"] = p.In.Header["X-Forwarded-For"]
			p.SetXForwarded()
			if scheme := p.In.Header.Get("X-Forwarded-Proto"); scheme != "" {
				p.Out.Header.Set("X-Forwarded-Proto", scheme)
			}
			p.Out.Header.Add(hopHeader, r.url)
			r.relay.attest(p.Out.Header, certificate)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
				sent = false
				return
			}
			server.Refuse(w, request, agreement.Unavailable.Fault("the writer did not answer; a change that was under way may or may not have been made"))
		},
	}).ServeHTTP(w, passed)
	return sent
}

func digest(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// introduce has the writer adopt this replica's admin's token. Redis sees only its digest.
func (r *replica) introduce(ctx context.Context, to *writer) error {
	if r.token == "" {
		return nil
	}
	if err := r.redis.Vouch(ctx, digest(r.token)); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url.JoinPath(joinPath).String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("it advertises %s: %w", to.url, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("it advertises %s, which answers %s", to.url, response.Status)
	}
	r.token = ""
	return nil
}

// welcome is the writer's side of introduce.
func (r *replica) welcome(in *Instance, w http.ResponseWriter, request *http.Request) {
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	switch vouched, err := r.redis.Vouched(request.Context(), digest(token)); {
	case err == nil && !vouched:
		server.Refuse(w, request, agreement.Forbidden.Fault("only a replica of this service may do this"))
	case err != nil || adoptAdminToken(in.Tokens, token) != nil:
		server.Refuse(w, request, agreement.Unavailable.Fault("the store has failed"))
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
