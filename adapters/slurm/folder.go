package slurm

import (
	"context"

	"parley.example/parley/adapters"
)

var _ adapters.Folders = Executor{}

// UseFolder implements adapters.Folders.
func (e Executor) UseFolder(ctx context.Context, r *adapters.Run, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	w, err := e.workspace(r)
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	w.Rclone = e.Rclone
	return w.UseFolder(ctx, request, stream)
}

// AllowsRclone implements adapters.Folders.
func (e Executor) AllowsRclone() bool { return e.Rclone }
