package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/partial"
)

// errReceivedGone reports that a file which the site had received is no longer there, and must be sent again.
var errReceivedGone = errors.New("a file that was received has gone")

// UseFolder is adapters.Folders.UseFolder for the workspace's run. For another account than this
// process's own, it starts a helper as that account.
func (w Workspace) UseFolder(ctx context.Context, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	if w.Run.Task == "" || w.Run.Program == nil {
		return adapters.FolderResponse{}, fmt.Errorf("%w: the run has no task or no program", adapters.ErrDenied)
	}
	if w.Credential != nil {
		return w.useFolderAsAccount(ctx, request, stream)
	}
	response, err := w.useFolder(ctx, request, stream)
	mayPass := errors.Is(err, partial.ErrCut) || errors.Is(err, partial.ErrChecksum) || errors.Is(err, errReceivedGone)
	if err == nil || mayPass || ctx.Err() != nil {
		return response, err
	}
	return response, fmt.Errorf("%w: %w", adapters.ErrStaging, err)
}

func (w Workspace) useFolder(ctx context.Context, request adapters.FolderRequest, stream adapters.Stream) (response adapters.FolderResponse, err error) {
	switch request.Op {
	case adapters.InspectFiles:
		return w.inspect(request.Files)
	case adapters.ReceiveFiles:
		err = w.receive(request.Files, stream.In)
	case adapters.PlaceInputs:
		err = w.place(ctx, request.Inputs)
	case adapters.ListOutputs:
		response.Folder = w.directory()
		response.Files, err = w.list(ctx, request.Outputs)
	case adapters.SendFiles:
		response.Files, err = w.send(request.Files, stream.Out)
	case adapters.DiscardTasks:
		err = w.discard(request.Tasks, request.Cutoff())
	default:
		err = fmt.Errorf("the site does not know how to %.40q files: upgrade its Parley", request.Op)
	}
	return response, err
}

// rclone copies a file or a folder, with the remotes in the user's own rclone configuration.
func (w Workspace) rclone(ctx context.Context, from, to string) error {
	if !w.Rclone {
		return errors.New("the site's admin does not allow rclone")
	}
	cmd := exec.CommandContext(ctx, "rclone", "copyto", "--quiet", "--copy-links", "--ask-password=false", "--", from, to)
	w.Become(cmd)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("rclone: %w: %.250s", err, lastLine(string(output)))
	}
	return nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// openFolder opens the task's folder, so that no path or link leads out of it.
func (w Workspace) openFolder() (*os.Root, error) {
	folder, err := os.OpenRoot(w.directory())
	if err != nil {
		return nil, fmt.Errorf("the folder of %q: %w", w.Run.Task, err)
	}
	return folder, nil
}
