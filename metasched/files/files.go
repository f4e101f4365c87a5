// Package files moves the files that tasks declare between their clients and their sites.
//
// All content passes through the service's depot, a folder with a quota for each client. A client
// uploads to it, a site sends outputs to it, and a site or a client gets files from it. No site
// calls another, and an output that is needed only where it was made never travels.
//
// Every transfer can be repeated, and goes on from the bytes that its receiver has. The store
// therefore has only what each task has made, which uploads each agreement needs, and which
// folders are to be deleted. After a restart, the agreements' steps ask for their inputs again.
package files

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
)

const (
	// maxStreams bounds the large transfers to and from one site, and maxCalls each other kind of work on its files.
	maxStreams, maxCalls = 4, 16
	// largeTransfer is the bytes from which a transfer is large.
	largeTransfer = 4 << 20
	// The pause after a transfer has failed doubles from the first to the longest.
	firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second
)

// Settings is what the admin has decided.
type Settings struct {
	// Folder is the depot. If it is empty, the service moves no files.
	Folder string
	// Unshared is set if another replica could take over, and would not see the Folder.
	Unshared bool
	// Quota is how many bytes are kept for each client.
	Quota int64
	// Keep is how long a result waits to be fetched.
	Keep time.Duration
}

// Config is what a Service is made of.
type Config struct {
	Settings
	Store store.Store
	// Site returns the way to a site's folders, or why there is none now.
	Site func(name string) (adapters.Folders, error)
	// Tasks returns the names of an agreement's tasks.
	Tasks func(agreement string) ([]string, error)
	Now   func() time.Time
	Log   *slog.Logger
}

// Service keeps the depot, and makes the transfers. It is safe for concurrent use.
type Service struct {
	config Config
	depot  *depot
	work   *background.Group
	// sending has a lock for each task whose outputs are on their way, and receiving one for each
	// file of an agreement's that is on its way to a place.
	sending, receiving keyed.Locks

	mu       sync.Mutex
	stagings map[string]map[string]*staging // by agreement and task
	turns    map[turnKey]chan struct{}
}

// turnKey names a queue of calls to a site. Each kind of work has its own, so that a long transfer holds up no short call.
type turnKey struct {
	site string
	work work
}

// Place is a task's folder at a site.
type Place struct {
	Site string `json:"site"`
	// Host is set at a team, whose machines share no files.
	Host      string        `json:"host,omitempty"`
	User      adapters.User `json:"user,omitzero"`
	Directory string        `json:"directory,omitempty"`
}

// reaches reports whether a process in one place can read what is in another.
func (p Place) reaches(other Place) bool {
	return p.Site == other.Site && p.Host == other.Host && p.User.Name == other.User.Name
}

// run returns as much of a run as a site needs to find a task's folder.
func (p Place) run(id, task, key string) *adapters.Run {
	run := &adapters.Run{
		Key:       id + "-" + digest(task, key),
		Agreement: id,
		Task:      task,
		User:      p.User,
		Program:   &agreement.Program{Directory: p.Directory},
	}
	if p.Host != "" {
		run.Claim.Hosts = []string{p.Host}
	}
	return run
}

// New returns a service, without touching its folder.
func New(config Config) *Service {
	return &Service{
		config:   config,
		depot:    newDepot(config.Folder, config.Quota),
		work:     background.NewGroup(),
		stagings: map[string]map[string]*staging{},
		turns:    map[turnKey]chan struct{}{},
	}
}

// Available returns a Fault if the service moves no files. The service may be nil.
func (s *Service) Available() error {
	if s == nil || s.config.Folder == "" {
		return agreement.Forbidden.Fault("this service has no folder for files, so tasks cannot have inputs or outputs")
	}
	return nil
}

// Run brings in the results that are due, and deletes what is no longer needed, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.work.Stop()
	if s.Available() != nil {
		return
	}
	s.logFailure(ctx, s.resumeResults())
	for ctx.Err() == nil {
		s.logFailure(ctx, s.Sweep())
		s.logFailure(ctx, s.SweepSites(ctx))
		background.Sleep(ctx, sweepInterval)
	}
}

func (s *Service) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.config.Log.Warn("work on files has failed", "error", err)
	}
}

// call does one thing in a folder at a site, when its turn comes.
func (s *Service) call(ctx context.Context, site string, run *adapters.Run, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	folders, err := s.config.Site(site)
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	turns := s.turnsAt(turnKey{site, workOf(request, stream)})
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return adapters.FolderResponse{}, ctx.Err()
	}
	response, err := folders.UseFolder(ctx, run, request, stream)
	if errors.Is(err, adapters.ErrDenied) {
		err = fmt.Errorf("%w: %w", adapters.ErrStaging, err)
	}
	if err != nil {
		return response, fmt.Errorf("at %s, %w", site, err)
	}
	return response, nil
}

// work is a kind of call to a site's folders.
type work int

const (
	brief     work = iota // within the site, or little content travels
	streaming             // much content travels between the site and the service
	remote                // the site copies with rclone
)

func workOf(request adapters.FolderRequest, stream adapters.Stream) work {
	fetches := slices.ContainsFunc(request.Inputs, func(in adapters.Input) bool { return in.Remote != "" })
	sends := slices.ContainsFunc(request.Outputs, func(out agreement.OutputFile) bool { return out.To != "" })
	var bytes int64
	for _, f := range request.Files {
		bytes += min(f.Bytes-f.Offset, largeTransfer)
	}
	switch {
	case stream != adapters.Stream{} && bytes >= largeTransfer:
		return streaming
	case fetches || sends:
		return remote
	}
	return brief
}

func (s *Service) turnsAt(key turnKey) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[key] == nil {
		size := maxCalls
		if key.work == streaming {
			size = maxStreams
		}
		s.turns[key] = make(chan struct{}, size)
	}
	return s.turns[key]
}

// persist repeats an attempt until it succeeds, fails in a way that would come again, or ctx ends.
func persist(ctx context.Context, attempt func() error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		if err == nil || errors.Is(err, adapters.ErrStaging) {
			return err
		}
		background.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return err
		}
	}
}
