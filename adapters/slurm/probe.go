package slurm

import (
	"context"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
)

// Probe returns why no job could be submitted as the user. It makes only the user's work folder.
func (e Executor) Probe(ctx context.Context, user adapters.User) error {
	w, err := e.workspace(&adapters.Run{User: user})
	if err != nil {
		return err
	}
	if err := w.MakeRoot(ctx); err != nil {
		return err
	}
	sbatch := e.tools
	sbatch.Credential = w.Credential
	_, err = sbatch.Run(ctx, "sbatch", "--version")
	return err
}

// Record reads a run's records, as its user.
func (e Executor) Record(ctx context.Context, r *adapters.Run) (workspace.Record, error) {
	if e.Records != nil {
		return e.Records(ctx, r)
	}
	w, err := e.workspace(r)
	if err != nil {
		return workspace.Record{}, err
	}
	return w.Record(ctx)
}
