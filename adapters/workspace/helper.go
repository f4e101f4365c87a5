package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sys/unix"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/internal/partial"
)

// A helper is a process that uses a folder as its user. Its standard input has a request in JSON and then
// the stream's In, and is closed to make it give up. Its standard output is the stream's Out. Its answer
// is the last line of its standard error.

// HelperCommand is the hidden command under which the binary calls Help.
const HelperCommand = "use-folder"

type helperRequest struct {
	Run    *adapters.Run          `json:"run"`
	Root   string                 `json:"root"`
	Rclone bool                   `json:"rclone"`
	Folder adapters.FolderRequest `json:"folder"`
}

type helperAnswer struct {
	Error  *wire.Error             `json:"error,omitzero"`
	Folder adapters.FolderResponse `json:"folder"`
}

func (w Workspace) useFolderAsAccount(ctx context.Context, request adapters.FolderRequest, stream adapters.Stream) (response adapters.FolderResponse, err error) {
	self := "/proc/self/exe" // which the account can run even if it cannot reach the binary's folder
	if runtime.GOOS != "linux" {
		self, err = os.Executable()
		if err != nil {
			return response, err
		}
	}
	header, err := json.Marshal(helperRequest{Run: w.Run, Root: w.Root, Rclone: w.Rclone, Folder: request})
	if err != nil {
		return response, err
	}
	cmd := exec.CommandContext(ctx, self, HelperCommand)
	w.Become(cmd)
	return CallHelper(cmd, header, stream)
}

// CallHelper runs a helper, which must have been made by exec.CommandContext, and returns its answer.
func CallHelper(cmd *exec.Cmd, request []byte, stream adapters.Stream) (adapters.FolderResponse, error) {
	helpersEnd, input, err := Pipe()
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	defer input.Close()
	said := &boundedBuffer{}
	cmd.Stdin = helpersEnd
	cmd.Stdout = stream.Out
	cmd.Stderr = said
	cmd.Cancel = input.Close
	cmd.WaitDelay = 5 * time.Second
	err = cmd.Start()
	_ = helpersEnd.Close() // the helper has its own copy
	if err != nil {
		return adapters.FolderResponse{}, err
	}
	go func() {
		_, _ = input.Write(request) // if the helper has gone, Wait says why
		if stream.In != nil {
			_ = partial.Copy(input, stream.In, math.MaxInt64) // the helper knows how much to expect
			_ = input.Close()
		}
	}()
	err = cmd.Wait()
	last := lastLine(said.text.String())
	if err != nil {
		return adapters.FolderResponse{}, fmt.Errorf("the helper for files: %w: %.200s", err, last)
	}
	var answer helperAnswer
	if err := json.Unmarshal([]byte(last), &answer); err != nil {
		return adapters.FolderResponse{}, fmt.Errorf("the answer of the helper for files: %w", err)
	}
	if answer.Error != nil {
		return adapters.FolderResponse{}, answer.Error
	}
	return answer.Folder, nil
}

// Pipe returns a pipe that holds enough for its two processes not to take turns all the time.
func Pipe() (r, w *os.File, err error) {
	const setPipeSize, size = 1031, 1 << 20 // Linux's F_SETPIPE_SZ, and the most that it allows by default
	r, w, err = os.Pipe()
	if err != nil || runtime.GOOS != "linux" {
		return r, w, err
	}
	if raw, err := w.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, setPipeSize, size) }) // a small pipe is only slower
	}
	return r, w, nil
}

// boundedBuffer takes no more than a message. A helper is the user's own process, and may print anything.
type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > wire.MaxMessage {
		return 0, errors.New("it has said too much")
	}
	return b.text.Write(data)
}

// Help is the helper of a process that is root, and has started it as the account.
func Help(ctx context.Context, in io.Reader, out io.Writer) error {
	var request helperRequest
	decoder := jsontext.NewDecoder(in)
	if err := json.UnmarshalDecode(decoder, &request); err != nil || request.Run == nil {
		return errors.New("this command is for Parley itself to run")
	}
	account, err := Lookup("")
	if err != nil {
		return err
	}
	w := Workspace{Account: account, Run: request.Run, Root: request.Root, Rclone: request.Rclone}
	stream := adapters.Stream{In: io.MultiReader(bytes.NewReader(decoder.UnreadBuffer()), in), Out: out}
	return AnswerAsHelper(ctx, request.Folder.Op, stream, func(ctx context.Context) (adapters.FolderResponse, error) {
		return w.UseFolder(ctx, request.Folder, stream)
	})
}

// AnswerAsHelper does the work of a helper that has read its request, and gives the answer.
func AnswerAsHelper(ctx context.Context, op adapters.FolderOp, stream adapters.Stream, work func(context.Context) (adapters.FolderResponse, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if op != adapters.ReceiveFiles {
		go func() {
			_, _ = io.Copy(io.Discard, stream.In)
			cancel()
		}()
	}
	response, err := work(ctx)
	fmt.Fprintln(os.Stderr)
	return json.MarshalWrite(os.Stderr, helperAnswer{Error: wire.ErrorOf(err), Folder: response})
}
