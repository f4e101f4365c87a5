package builtin

import (
	"context"

	"parley.example/parley/adapters"
)

var _ adapters.Folders = (*Executor)(nil)

// UseFolder implements adapters.Folders.
func (e *Executor) UseFolder(ctx context.Context, r *adapters.Run, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	w, err := e.workspace(r)
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	w.Rclone = e.Rclone
	if request.Op == adapters.DiscardTasks {
		if err := e.discardRuns(r.Agreement, request.Cutoff()); err != nil {
			return adapters.FolderResponse{}, err
		}
	}
	return w.UseFolder(ctx, request, stream)
}

// AllowsRclone implements adapters.Folders.
func (e *Executor) AllowsRclone() bool { return e.Rclone }
