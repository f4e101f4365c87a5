package app

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
)

const (
	// glance is how often a replica looks at the lease, and glanceTime how long it waits for Redis.
	glance, glanceTime = 100 * time.Millisecond, time.Second
	// handoverGrace is how long a replaced writer has to finish the requests that it was passed.
	handoverGrace = 500 * time.Millisecond
)

// replica is a server's place among those that share a Redis.
type replica struct {
	redis      *store.Redis
	url        string // at which the others reach it
	token      string // its admin's
	runsFolder string // its own
	log        *slog.Logger
	transport  http.RoundTripper
	relay      relay

	writer atomic.Pointer[writer] // nil unless another replica is known to be it
	vacant chan struct{}          // is sent to, again and again, while no other is
	// streams ends the passed-on requests that have no end of their own.
	streams    context.Context
	endStreams context.CancelFunc
}

// writer is the replica that holds the lease.
type writer struct {
	holder  string
	url     *url.URL
	deposed context.Context
	depose  context.CancelFunc
}

func (s *Server) join(ctx context.Context) error {
	address := s.config.Advertise
	if address == "" {
		if s.listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
			return errors.New("set advertise to the URL at which the other replicas reach this one")
		}
		address = s.URL()
	}
	redis, err := store.OpenRedis(ctx, s.config.redis)
	if err != nil {
		return err
	}
	s.replica = &replica{
		redis:      redis,
		url:        address,
		token:      s.adminToken,
		log:        s.log,
		relay:      relay{secret: identity.NewToken()},
		vacant:     make(chan struct{}),
		runsFolder: s.config.runsFolder(),
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: glanceTime}).DialContext,
			DialTLSContext:      s.dialReplica,
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		},
	}
	s.replica.streams, s.replica.endStreams = context.WithCancel(context.WithoutCancel(ctx))
	return nil
}

// follow keeps track of who the writer is, until ctx ends.
func (r *replica) follow(ctx context.Context) {
	for reached := true; ctx.Err() == nil; time.Sleep(glance) {
		err := r.look(ctx)
		if err != nil && reached && ctx.Err() == nil {
			r.log.Error("cannot find the writer", "error", err)
		}
		reached = err == nil
	}
}

func (r *replica) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	found, err := r.redis.Writer(ctx)
	if known := r.writer.Load(); known != nil {
		if err != nil || known.holder == found.Holder {
			return err // a writer that has been replaced says so itself
		}
		r.writer.Store(nil)
		time.AfterFunc(handoverGrace, known.depose)
	}
	switch {
	case err != nil:
		return err
	case found.Holder == "" || found.Ours:
		select {
		case r.vacant <- struct{}{}:
		default:
		}
		return nil
	case found.URL == "" || found.URL == r.url: // a restore, or this replica's last life
		return nil
	}
	w := &writer{holder: found.Holder}
	w.url, err = url.Parse(found.URL)
	if err != nil {
		return err
	}
	if err := r.introduce(ctx, w); err != nil {
		return err
	}
	w.deposed, w.depose = context.WithCancel(context.WithoutCancel(ctx))
	r.writer.Store(w)
	go r.reportRuns(w.deposed)
	r.log.Info("standing by", "writer", found.URL)
	return nil
}

// takeOver tries to make the server the writer.
func (s *Server) takeOver(ctx context.Context) {
	err := s.open(ctx)
	if err == nil || errors.Is(err, store.ErrInUse) || ctx.Err() != nil {
		return
	}
	s.log.Error("cannot take over", "error", errors.Join(err, s.replica.redis.Resign(ctx)))
	select { // so that another gets its turn
	case <-time.After(reopenPause):
	case <-ctx.Done():
	}
}

// handOver lets the requests under way finish, and frees the lease. Those that
// arrive meanwhile go to the next writer.
func (s *Server) handOver(ctx context.Context) error {
	if s.gate.close() {
		defer s.gate.open()
	}
	s.replica.endStreams()
	if s.instance.Load() != nil {
		s.quiesce()
	}
	err := s.close()
	if err := s.replica.redis.Resign(ctx); err != nil {
		s.log.Warn("the lease is left to run out", "error", err)
	}
	return err
}
