package app

import (
	"context"
	"fmt"
	"path/filepath"

	"parley.example/parley/adapters/builtin"
	"parley.example/parley/metasched/sites"
)

func (c *Config) runsFolder() string { return filepath.Join(c.Data, "runs") }

// shareRuns lets a new writer's built-in sites go on with the runs of the writers before it.
func (s *Server) shareRuns(ctx context.Context, sites []sites.Spec) error {
	for _, site := range sites {
		executor, ok := site.Executor.(*builtin.Executor)
		if !ok {
			continue
		}
		folder, err := builtin.OwnFolder(s.fixed.runsFolder())
		if err != nil {
			return fmt.Errorf("the folder for runs: %w", err)
		}
		folder, err = builtin.WritersFolder(ctx, s.replica.redis, folder)
		if err != nil {
			return fmt.Errorf("the folder for runs: %w", err)
		}
		executor.State = folder.Path
		executor.Identity = folder.Identity
		executor.Board = s.replica.redis
	}
	return nil
}

// reportRuns tells the writer how the runs end that this replica started when it was the writer.
func (r *replica) reportRuns(ctx context.Context) {
	folder, err := builtin.OwnFolder(r.runsFolder)
	if err == nil {
		err = (&builtin.Executor{State: folder.Path, Identity: folder.Identity, Board: r.redis}).Report(ctx)
	}
	if err != nil {
		r.log.Error("cannot report this machine's runs", "error", err)
	}
}
