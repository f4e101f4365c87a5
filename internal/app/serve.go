package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/fence"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/billing"
)

const (
	// drainTime is how long requests under way may take to finish at shutdown.
	drainTime = 10 * time.Second
	// reopenPause is the pause between attempts to open a store that has failed.
	reopenPause = time.Second
)

// Server is the service on a socket, with its store.
type Server struct {
	config     *Config // only Serve changes it
	fixed      *Config // as it was at the start
	reloads    chan *Config
	gate       gate
	log        *slog.Logger
	listener   net.Listener
	replica    *replica // nil on the embedded store
	adminToken string
	tls        atomic.Pointer[tls.Config] // a reload renews it
	trail      *trail.Trail
	store      store.Store
	instance   atomic.Pointer[Instance] // nil while it stands by
}

// Listen opens the store and the socket. Clients can connect from then on, and
// are answered once Serve is called.
func Listen(ctx context.Context, config *Config, log *slog.Logger) (*Server, error) {
	s := &Server{config: config, fixed: config, reloads: make(chan *Config, 1), log: log}
	if err := os.MkdirAll(config.Data, 0o700); err != nil {
		return nil, err
	}
	var err error
	s.listener, err = s.listen(ctx)
	if err != nil {
		return nil, err
	}
	s.adminToken, err = ensureAdminToken(config.TokenFile)
	if err == nil && config.Store != "" {
		err = s.join(ctx)
	}
	if err == nil {
		err = s.open(ctx)
	}
	if s.replica != nil && errors.Is(err, store.ErrInUse) {
		return s, nil
	}
	if s.replica != nil && err != nil {
		err = errors.Join(err, s.replica.redis.Resign(ctx), s.replica.redis.Close())
	}
	if err != nil {
		return nil, errors.Join(config.explainDamage(err), s.listener.Close())
	}
	return s, nil
}

// URL returns the address at which the server is reached.
func (s *Server) URL() string { return s.fixed.scheme() + s.listener.Addr().String() }

func (s *Server) open(ctx context.Context) error {
	sites, err := s.config.sites()
	if err != nil {
		return err
	}
	s.config.enforceShares(sites, s.log)
	opened, tenure, err := s.openStore(ctx)
	if err != nil {
		return err
	}
	var lease func() error
	if tenure != nil {
		if err := s.shareRuns(ctx, sites); err != nil {
			return errors.Join(err, opened.Close())
		}
		lease = tenure.Verify
		for _, site := range sites {
			if fenced, ok := site.Adapter.(adapters.Fenced); ok {
				fenced.SetFence(fence.NewToken(tenure.StoreID, tenure.Epoch))
			}
		}
	}
	audit := trail.New(opened)
	in, err := Start(ctx, Parts{
		Identity: s.config.Identity, Limits: s.config.Limits.admission(), MaxOpen: int(s.config.Limits.OpenAgreements), Retention: s.config.Retention.build(), Trail: audit,
		MaxTasks: int(s.config.Limits.OpenTasks), MaxTeams: int(s.config.Limits.Teams), Files: s.config.fileSettings(),
		Mail: s.config.mail, URL: cmp.Or(s.config.PublicURL, s.URL()),
		Store: opened, Lease: lease, Sites: sites, Sellers: s.config.sellers(), Bandwidth: s.config.bandwidth, Reconcile: time.Duration(s.config.Reconcile),
		Peers: s.config.Registry.Peers, Location: s.config.Registry.Location, PeerSites: s.config.peerSites(sites),
		Penalties: billing.Penalties{Operator: adminName, Currency: s.config.Currency, MaxPenalty: api.Money(s.config.MaxPenalty / pricePerMinorUnit)},
		Grace:     time.Duration(s.config.Grace), Allowed: s.config.allowed, Transport: s.config.allowed.Transport(), Now: time.Now, Log: s.log, Reload: s.Reload,
	})
	if err != nil {
		return errors.Join(err, opened.Close())
	}
	if s.store == nil {
		if err := s.adoptOwnToken(in.Tokens); err != nil {
			in.Stop()
			return errors.Join(err, opened.Close())
		}
	}
	s.tls.Store(s.config.tls)
	s.store = opened
	s.trail = audit
	in.tenure = tenure
	s.instance.Store(in)
	if tenure != nil {
		s.log.Info("this replica is the writer", "epoch", tenure.Epoch)
	}
	return nil
}

func (s *Server) openStore(ctx context.Context) (store.Store, *store.Tenure, error) {
	if s.replica != nil {
		tenure, err := s.replica.redis.Acquire(ctx, s.replica.url)
		return tenure, tenure, err
	}
	opened, err := store.OpenBolt(StoreFile(s.config.Data))
	return opened, nil, err
}

func (s *Server) close() error {
	in := s.instance.Load()
	if in == nil {
		return nil
	}
	if s.replica != nil {
		s.instance.Store(nil)
	}
	in.Stop()
	s.trail.Flush()
	return s.store.Close()
}

// Serve answers requests until ctx ends. If the store fails, it rebuilds the
// service from what the store holds, and answers 503 meanwhile. A replica stands
// by whenever another is the writer.
func (s *Server) Serve(ctx context.Context) error {
	web := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          newWebLog(s.log),
	}
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if s.replica != nil {
		defer s.replica.redis.Close()
		defer stop()
		go s.replica.follow(lasting)
	} else {
		web.RegisterOnShutdown(func() { s.instance.Load().endStreams() })
		web.RegisterOnShutdown(func() { s.instance.Load().endPolls() })
	}
	served := make(chan error, 1)
	go func() { served <- web.Serve(s.listener) }()
	for ctx.Err() == nil {
		var damage error
		var failed, vacant <-chan struct{}
		if s.instance.Load() != nil {
			failed = s.store.Failed()
		} else {
			vacant = s.replica.vacant
		}
		select {
		case <-failed:
			damage = s.rebuild(ctx)
		case <-vacant:
			s.takeOver(ctx)
		case next := <-s.reloads:
			damage = s.reload(ctx, next)
		case err := <-served:
			return errors.Join(err, s.close())
		case <-ctx.Done():
		}
		if damage != nil {
			return errors.Join(s.config.explainDamage(damage), web.Close())
		}
	}
	var err error
	if s.replica != nil {
		err = s.handOver(lasting)
	}
	drain, cancel := context.WithTimeout(lasting, drainTime)
	defer cancel()
	return errors.Join(err, web.Shutdown(drain), s.close())
}

// rebuild closes a store that has failed, and opens an embedded one again. It gives up only on a damaged file.
func (s *Server) rebuild(ctx context.Context) error {
	cause := errors.Join(s.store.Submit(&store.Batch{})(), s.close())
	if errors.Is(cause, store.ErrDamaged) {
		return cause
	}
	s.log.Error("the store has failed", "error", cause)
	if s.replica != nil {
		return nil
	}
	return s.openPatiently(ctx)
}

// openPatiently tries until the store opens, ctx ends, or the file turns out damaged.
func (s *Server) openPatiently(ctx context.Context) error {
	for {
		select {
		case <-time.After(reopenPause):
		case <-ctx.Done():
			return nil
		}
		err := s.open(ctx)
		if err == nil {
			s.log.Info("the service is rebuilt from its store")
			return nil
		}
		if errors.Is(err, store.ErrDamaged) {
			return err
		}
		s.log.Error("cannot open the store", "error", err)
	}
}

// ReadToken returns the token in a file.
func ReadToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// adminName is the client whose token the service writes.
const adminName = "admin"

// minToken is the least length of a token that somebody else wrote.
const minToken = 16

// ensureAdminToken returns the token in a file, and writes one there if there is none.
func ensureAdminToken(path string) (string, error) {
	token, err := ReadToken(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && token == "" {
		token = identity.NewToken()
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(token+"\n"), 0o600))
	}
	if err != nil {
		return "", fmt.Errorf("the admin's token: %w", err)
	}
	if len(token) < minToken {
		return "", fmt.Errorf("%s is too short to be a token: delete it, and a new one will be written", path)
	}
	return token, nil
}

// adoptOwnToken first replaces the admin's token if that is no longer valid, so
// that whoever has the machine is never locked out.
func (s *Server) adoptOwnToken(tokens *identity.Tokens) (err error) {
	if token, _ := tokens.Find(s.adminToken); !token.Revoked.IsZero() {
		err := os.Remove(s.fixed.TokenFile)
		if err != nil {
			return fmt.Errorf("the admin's token was revoked, and cannot be replaced: %w", err)
		}
		s.adminToken, err = ensureAdminToken(s.fixed.TokenFile)
		if err != nil {
			return err
		}
		s.log.Warn("the admin's token was revoked, so a new one is written", "file", s.fixed.TokenFile)
	}
	return adoptAdminToken(tokens, s.adminToken)
}

// adoptAdminToken brings back no token that was revoked.
func adoptAdminToken(tokens *identity.Tokens, token string) error {
	if _, known := tokens.Find(token); known {
		return nil
	}
	return tokens.Add(token, identity.Grant{Subject: adminName, Role: identity.Admin})
}
