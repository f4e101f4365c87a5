package workspace

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/partial"
)

// inbox returns the folder of the files that the site has received for the agreement, by checksum.
func (w Workspace) inbox() string { return filepath.Join(w.shared(), inboxFolder) }

func (w Workspace) receivedPath(f adapters.File) (string, error) {
	if digest, err := hex.DecodeString(f.SHA256); err != nil || len(digest) == 0 {
		return "", fmt.Errorf("%.80q is not a checksum", f.SHA256)
	}
	return filepath.Join(w.inbox(), f.SHA256), nil
}

// placedFile returns a file whose existence says that the run has all its inputs.
func (w Workspace) placedFile() string { return w.records() + ".placed" }

func (w Workspace) isPlaced() bool {
	_, err := os.Stat(w.placedFile())
	return err == nil
}

// makeInbox refuses a root that another account got to first.
func (w Workspace) makeInbox() error {
	if err := os.MkdirAll(w.Root, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(w.Root)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("the folder %s is not %s's own", w.Root, w.Name)
	}
	return os.MkdirAll(w.inbox(), 0o700)
}

func (w Workspace) inspect(files []adapters.File) (response adapters.FolderResponse, err error) {
	if err := w.makeInbox(); err != nil {
		return response, err
	}
	response.Placed = w.isPlaced()
	for _, f := range files {
		path, err := w.receivedPath(f)
		if err != nil {
			return response, err
		}
		offset, whole := partial.Received(path)
		f.Offset = min(offset, f.Bytes)
		if whole {
			_ = os.Chtimes(path, time.Time{}, time.Now()) // so that it is not discarded, and then sent again
		} else {
			f.SHA256 = ""
		}
		response.Files = append(response.Files, f)
	}
	return response, nil
}

func (w Workspace) receive(files []adapters.File, content io.Reader) error {
	if err := w.makeInbox(); err != nil {
		return err
	}
	for _, f := range files {
		path, err := w.receivedPath(f)
		if err != nil {
			return err
		}
		hash, promised := sha256.New(), f.SHA256
		if f.CRC32C != "" {
			hash, promised = partial.NewCRC32C(), f.CRC32C
		}
		if err := partial.Append(path, f.Offset, f.Bytes, content, hash); err != nil {
			return err
		}
		if err := partial.Finish(path, hash, promised); err != nil {
			return err
		}
	}
	return nil
}

func (w Workspace) place(ctx context.Context, inputs []adapters.Input) error {
	if err := w.makeInbox(); err != nil || w.isPlaced() {
		return err
	}
	if err := os.MkdirAll(w.directory(), 0o700); err != nil {
		return err
	}
	folder, err := w.openFolder()
	if err != nil {
		return err
	}
	defer folder.Close()
	var copied []adapters.Input
	for _, input := range inputs {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A folder that is there already may have files that an earlier attempt has written.
		if info, err := folder.Stat(input.Path); err != nil || !info.IsDir() {
			copied = append(copied, input)
		}
		if err := w.placeOne(ctx, folder, input); err != nil {
			return fmt.Errorf("the input %q: %w", input.Path, err)
		}
	}
	if err := w.noteCopies(folder, copied); err != nil {
		return err
	}
	return os.WriteFile(w.placedFile(), nil, 0o600)
}

func (w Workspace) placeOne(ctx context.Context, folder *os.Root, input adapters.Input) error {
	if !filepath.IsLocal(input.Path) {
		return errLeadsOut
	}
	// This fails if an earlier attempt has left a link on the way that leads out of the folder.
	if err := folder.MkdirAll(filepath.Dir(input.Path), 0o700); err != nil {
		return err
	}
	switch {
	case input.Remote != "":
		return w.placeRemote(ctx, folder, input)
	case input.Task != "":
		return w.placeOutput(folder, input)
	}
	return w.placeReceived(folder, input)
}

func (w Workspace) placeRemote(ctx context.Context, folder *os.Root, input adapters.Input) error {
	if _, err := folder.Stat(input.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := w.rclone(ctx, input.Remote, filepath.Join(folder.Name(), input.Path)); err != nil {
		return err
	}
	// To rclone, a missing object in a bucket is an empty folder.
	if _, err := folder.Stat(input.Path); err != nil {
		return fmt.Errorf("there is nothing at %s", input.Remote)
	}
	return nil
}

// placeOutput copies another task's output. A link would let this task change what others read.
func (w Workspace) placeOutput(folder *os.Root, input adapters.Input) error {
	producer := w
	producer.Run = &adapters.Run{Agreement: w.Run.Agreement, Task: input.Task, Program: &agreement.Program{Directory: input.Directory}}
	if producer.directory() == w.directory() {
		return nil
	}
	source, err := producer.openFolder()
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := openOutput(source, input.File)
	if err != nil {
		return err
	}
	defer file.Close()
	return copyInto(folder, input.File, file)
}

func (w Workspace) placeReceived(folder *os.Root, input adapters.Input) error {
	path, err := w.receivedPath(input.File)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errReceivedGone
	}
	if err != nil {
		return err
	}
	defer file.Close()
	// A move fails if the folder is on another file system. The file is then copied like any other.
	if input.Sole && file.Chmod(modeOf(input.File)) == nil && os.Rename(path, filepath.Join(folder.Name(), input.Path)) == nil {
		return nil
	}
	return copyInto(folder, input.File, file)
}

func modeOf(f adapters.File) fs.FileMode {
	if f.Executable {
		return 0o700
	}
	return 0o600
}

// copyInto replaces whatever has the file's name, and so writes through no link. Tasks that
// share a folder never see the file half written.
func copyInto(folder *os.Root, f adapters.File, content *os.File) error {
	temporary := filepath.Join(filepath.Dir(f.Path), ".parley-"+rand.Text())
	file, err := folder.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, modeOf(f))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, folder.Remove(temporary))
	}
	return folder.Rename(temporary, f.Path)
}
