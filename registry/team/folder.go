package team

import (
	"context"

	"parley.example/parley/adapters"
)

var _ adapters.Folders = (*Site)(nil)

// UseFolder implements adapters.Folders, on the run's machine.
func (t *Site) UseFolder(ctx context.Context, r *adapters.Run, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	t.service.mu.Lock()
	m := t.member(r.Claim.Host())
	down := m == nil || m.Down
	t.service.mu.Unlock()
	if down {
		return adapters.FolderResponse{}, errDown
	}
	return m.link.UseFolder(ctx, r, request, stream)
}

// AllowsRclone implements adapters.Folders. A client has no remotes on other people's machines.
func (t *Site) AllowsRclone() bool { return false }
