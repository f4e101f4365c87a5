package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/adapters/workspace"
)

// streamer is a Service that carries the content of files.
type streamer interface {
	// stream gets a stream's content if body is nil, and otherwise puts so many bytes.
	stream(ctx context.Context, id string, body io.Reader, length int64) (io.ReadCloser, error)
}

func (w *Web) stream(ctx context.Context, id string, body io.Reader, length int64) (io.ReadCloser, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPut
	}
	address := w.base.JoinPath(w.folder, Streams)
	address.RawQuery = url.Values{"site": {w.site}, "stream": {id}}.Encode()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = length
	request.Header.Set("Authorization", "Bearer "+w.token)
	patient := *w.client
	patient.Timeout = 0
	response, err := patient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, errors.Join(fmt.Errorf("the service answered %s", response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// carry does what a request asks in a run's folder, with the content that the service has or awaits.
func carry(ctx context.Context, service Service, executor adapters.Executor, run *adapters.Run, request wire.Request) (wire.Response, error) {
	folders, hasFolders := executor.(adapters.Folders)
	way, streams := service.(streamer)
	if !hasFolders || !streams || request.Folder == nil {
		return wire.Response{}, deny("the site moves no files")
	}
	use := func(stream adapters.Stream) (wire.Response, error) {
		response, err := folders.UseFolder(ctx, run, *request.Folder, stream)
		return wire.Response{Folder: &response}, err
	}
	if request.Folder.Op == adapters.SendFiles {
		return put(ctx, way, request, use)
	}
	if request.Folder.Op != adapters.ReceiveFiles {
		return use(adapters.Stream{})
	}
	content, err := way.stream(ctx, request.Key, nil, 0)
	if err != nil {
		return wire.Response{}, err
	}
	defer content.Close()
	return use(adapters.Stream{In: content})
}

// put has send write a request's files to the service, and waits until the service has them all.
func put(ctx context.Context, way streamer, request wire.Request, send func(adapters.Stream) (wire.Response, error)) (wire.Response, error) {
	var length int64
	for _, f := range request.Folder.Files {
		length += f.Bytes - f.Offset
	}
	// A helper writes straight to a real pipe, which saves a copy.
	content, into, err := workspace.Pipe()
	if err != nil {
		return wire.Response{}, err
	}
	done := make(chan error, 1)
	go func() {
		defer content.Close()
		answer, err := way.stream(ctx, request.Key, content, length)
		if err == nil {
			err = answer.Close()
		}
		done <- err
	}()
	response, err := send(adapters.Stream{Out: into})
	closeErr := into.Close()
	putErr := <-done
	return response, cmp.Or(err, closeErr, putErr)
}

// Courier moves files for a team's worker. The zero value is ready to use.
type Courier struct{ transfers transfers }

// Carry obeys a wire.Folder request about a run that the worker has admitted. If that takes long, it
// goes on, and the response says Pending.
func (c *Courier) Carry(ctx context.Context, service Service, executor adapters.Executor, request wire.Request) wire.Response {
	return c.transfers.await(ctx, transferKey{request.Op, request.Key}, func(ctx context.Context) wire.Response {
		response, err := carry(ctx, service, executor, request.Runs[0], request)
		response.Error = wire.ErrorOf(err)
		return response
	})
}

// Stop ends the transfers, and waits for them.
func (c *Courier) Stop() {
	c.transfers.cancelAll()
	c.transfers.running.Wait()
}

func allowsRclone(executor adapters.Executor) bool {
	folders, ok := executor.(adapters.Folders)
	return ok && folders.AllowsRclone()
}

var _ adapters.Folders = Sudo{}

// AllowsRclone implements adapters.Folders.
func (s Sudo) AllowsRclone() bool { return allowsRclone(s.Executor) }

// UseFolder implements adapters.Folders. The content passes through the agent, so the user's process never has its token.
func (s Sudo) UseFolder(ctx context.Context, r *adapters.Run, folder adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	request, err := json.Marshal(helperRequest{Op: wire.Folder, Run: r, Folder: folder})
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	return workspace.CallHelper(sudo(ctx, slices.Concat([]string{"--user=" + r.User.Name, "--"}, s.Helper[:])...), request, stream)
}

// helpWithFolder is the part of Help that uses a folder.
func helpWithFolder(ctx context.Context, executor Executor, users []adapters.User, request helperRequest, stream adapters.Stream) error {
	return workspace.AnswerAsHelper(ctx, request.Folder.Op, stream, func(ctx context.Context) (adapters.FolderResponse, error) {
		folders, ok := executor.(adapters.Folders)
		if !ok || request.Run == nil || !slices.Contains(users, request.Run.User) {
			return adapters.FolderResponse{}, deny("the agent's file does not list that user for execute")
		}
		if err := checkRun(request.Run, wire.Folder); err != nil {
			return adapters.FolderResponse{}, err
		}
		return folders.UseFolder(ctx, request.Run, request.Folder, stream)
	})
}
