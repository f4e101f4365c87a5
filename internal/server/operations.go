package server

import (
	"errors"
	"net/http"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/fence"
	"parley.example/parley/internal/store"
)

// BackupPath is the route that gives a backup.
const BackupPath = "/v1/backup"

func (s *server) operationRoutes() []route {
	return []route{
		{"GET", BackupPath, admins, s.backup},
		{"POST", "/v1/restore/confirmation", admins, func(c *call) error {
			if err := s.Sites.Confirm(c.context()); err != nil {
				return err
			}
			return s.listSites(c)
		}},
	}
}

func (s *server) backup(c *call) error {
	source, ok := s.Store.(store.Source)
	if !ok {
		return agreement.WrongState.Fault("this service's store cannot be read whole")
	}
	if err := s.linger(c); err != nil {
		return err
	}
	c.writer.Header().Set("Content-Type", "application/gzip")
	c.writer.Header().Set("Cache-Control", "no-store")
	if err := store.Backup(c.writer, source); err != nil {
		s.Log.Error("a backup failed", "error", err)
		panic(http.ErrAbortHandler) // the status has been sent
	}
	return nil
}

// checkFence refuses another Parley's writer that has been replaced.
func (s *server) checkFence(c *call) error {
	err := s.fences.Admit(c.context(), c.client.Name, fence.Token(c.request.Header.Get(fence.Header)))
	if errors.Is(err, fence.ErrStale) {
		return agreement.WrongState.In(fence.Header, "%v", err)
	}
	if errors.Is(err, fence.ErrMalformed) {
		return agreement.Malformed.In(fence.Header, "%v", err)
	}
	return err
}

// Refuse answers a request that no service is there for, in the form that its client expects.
func Refuse(w http.ResponseWriter, r *http.Request, fault *agreement.Fault) {
	(&server{Services: Services{Now: time.Now}}).refuse(&call{writer: w, request: r}, fault)
}
