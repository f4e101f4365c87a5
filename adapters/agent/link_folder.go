package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

// Streams is the route, beside Polls, at which the content of files is got and put.
const Streams = "streams"

var _ adapters.Folders = (*Link)(nil)

// UseFolder implements adapters.Folders. The agent only dials out, so it is told the id of
// the stream, and gets or puts the content in a request of its own.
func (l *Link) UseFolder(ctx context.Context, r *adapters.Run, folder adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	request := wire.Request{Op: wire.Folder, Runs: []*adapters.Run{r}, Folder: &folder, Key: rand.Text()}
	if folder.Op == adapters.PlaceInputs || folder.Op == adapters.ListOutputs {
		// These go on if the service stops. The next service joins them, and does not start them a second time.
		request.Key = fmt.Sprint(r.Key, ".", folder.Op)
	}
	l.streams.Store(request.Key, stream)
	defer l.streams.Delete(request.Key)
	for {
		response, err := l.Ask(ctx, request)
		switch {
		case err != nil:
			return adapters.FolderResponse{}, err
		case response.Folder != nil:
			return *response.Folder, nil
		case !response.Pending:
			return adapters.FolderResponse{}, errors.New("its agent's answer says nothing of the files")
		}
	}
}

// TakeStream returns, only once, the stream that a command has named. Otherwise it returns the zero value.
func (l *Link) TakeStream(id string) adapters.Stream {
	value, _ := l.streams.LoadAndDelete(id)
	stream, _ := value.(adapters.Stream)
	return stream
}

// AllowsRclone implements adapters.Folders, by the last survey. Like Permits, it allows all before the first.
func (l *Link) AllowsRclone() bool {
	execution := l.execution.Load()
	return !l.surveyed.Load() || execution != nil && execution.Rclone
}
