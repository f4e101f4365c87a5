package app

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters/agent"
)

// gate lets requests through to the instance, except while that is being replaced.
type gate struct {
	mu       sync.Mutex
	shut     chan struct{} // nil while it is open; closed when it opens again
	underWay int
}

func (g *gate) enter(ctx context.Context) bool {
	for {
		g.mu.Lock()
		shut := g.shut
		if shut == nil {
			g.underWay++
		}
		g.mu.Unlock()
		if shut == nil {
			return true
		}
		select {
		case <-shut:
		case <-ctx.Done():
			return false
		}
	}
}

// leave takes n requests off those that are under way, and returns how many are left.
func (g *gate) leave(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.underWay -= n
	return g.underWay
}

// close reports whether the gate was open.
func (g *gate) close() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut != nil {
		return false
	}
	g.shut = make(chan struct{})
	return true
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.shut)
	g.shut = nil
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	if s.replica != nil {
		s.route(w, r)
	} else {
		s.serveHere(w, r)
	}
}

// serveHere reports false if the request is left to another replica.
func (s *Server) serveHere(w http.ResponseWriter, r *http.Request) bool {
	// The requests that a reload waits for may need their agents.
	if !strings.HasPrefix(r.URL.Path, agent.Folder) {
		if !s.gate.enter(r.Context()) {
			return true
		}
		defer s.gate.leave(1)
	}
	switch in := s.instance.Load(); {
	case in == nil || in.tenure != nil && in.tenure.Held() != nil: // its memory may be out of date
		return false
	case in.tenure != nil && r.URL.Path == joinPath:
		s.replica.welcome(in, w, r)
	default:
		in.ServeHTTP(w, r)
	}
	return true
}

// Reload reads the configuration file again. If that is sound, requests from
// now on wait until Serve has rebuilt the service with it.
func (s *Server) Reload() error {
	if s.fixed.path == "" {
		return errors.New("the service was started without a configuration file")
	}
	next, err := LoadConfig(s.fixed.path)
	switch {
	case err != nil:
		return err
	case next.Listen != s.fixed.Listen || next.Data != s.fixed.Data || next.Store != s.fixed.Store || next.Advertise != s.fixed.Advertise:
		return errors.New("listen, data, store and advertise change only with a restart")
	case next.scheme() != s.fixed.scheme() || next.BehindProxy != s.fixed.BehindProxy || next.Limits.Connections != s.fixed.Limits.Connections:
		return errors.New("having tls, behind_proxy and the limit on connections change only with a restart")
	case !s.gate.close():
		return errors.New("a reload is under way")
	}
	s.reloads <- next
	return nil
}

// quiesce waits for the requests under way. The gate must be closed.
func (s *Server) quiesce() {
	s.instance.Load().endStreams()
	for until := time.Now().Add(drainTime); s.gate.leave(0) > 0 && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
}

// reload fails only if the store turns out damaged.
func (s *Server) reload(ctx context.Context, next *Config) error {
	defer s.gate.open()
	was := s.config
	s.config = next
	if s.instance.Load() == nil {
		s.tls.Store(next.tls)
		s.log.Info("the configuration is reloaded, for when this replica takes over")
		return nil
	}
	s.quiesce()
	if err := errors.Join(s.close(), s.open(ctx)); err != nil {
		s.log.Error("the configuration stays as it was", "error", err)
		s.config = was
		if s.replica == nil {
			return s.openPatiently(ctx)
		}
		return nil
	}
	s.log.Info("the configuration is reloaded")
	return nil
}
