package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf8"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/partial"
)

// maxOutputs bounds the files that one task's outputs consist of.
const maxOutputs = 10_000

var (
	errLeadsOut = errors.New("it leads out of the task's folder")
	errNotMade  = errors.New("the program did not make it")
)

func (w Workspace) list(ctx context.Context, outputs []agreement.OutputFile) ([]adapters.File, error) {
	folder, err := w.openFolder()
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var all []adapters.File
	for _, output := range outputs {
		all, err = appendFiles(all, folder, output.Path)
		if err != nil {
			return nil, err
		}
	}
	for _, output := range outputs {
		if output.To == "" {
			continue
		}
		if err := w.rclone(ctx, filepath.Join(folder.Name(), output.Path), output.To); err != nil {
			return nil, fmt.Errorf("the output %q: %w", output.Path, err)
		}
	}
	return all, w.spareCopies(all)
}

// appendFiles adds the file at a path, or those in the folder there.
func appendFiles(all []adapters.File, folder *os.Root, output string) ([]adapters.File, error) {
	err := fs.WalkDir(folder.FS(), output, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return nil
		}
		if len(all) == maxOutputs {
			return fmt.Errorf("the outputs are more than %d files: put them in an archive", maxOutputs)
		}
		f, err := describe(folder, path, err)
		if err != nil {
			return fmt.Errorf("the output %q: %w", path, err)
		}
		all = append(all, f)
		return nil
	})
	return all, err
}

// describe returns what is at a path that a walk has reached, perhaps with an error.
func describe(folder *os.Root, path string, walkErr error) (adapters.File, error) {
	info, err := folder.Stat(path)
	_, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return adapters.File{}, errNotMade
	case err != nil && !isErrno: // os.Root has no error value for this
		return adapters.File{}, fmt.Errorf("%w, or through a link with an absolute path", errLeadsOut)
	case err != nil || walkErr != nil:
		return adapters.File{}, errors.Join(err, walkErr)
	case !info.Mode().IsRegular():
		return adapters.File{}, errors.New("it is neither a plain file nor a link to one")
	case !utf8.ValidString(path):
		return adapters.File{}, errors.New("its name is not UTF-8")
	}
	return adapters.File{Path: path, Bytes: info.Size(), Executable: info.Mode()&0o100 != 0, Modified: info.ModTime().UnixNano()}, nil
}

// openOutput opens a file that was listed, unless it has changed since.
func openOutput(folder *os.Root, f adapters.File) (*os.File, error) {
	// Opening a pipe must not wait for a writer.
	file, err := folder.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !isUnchanged(info, f) {
		err = errors.New("it has changed since its task ended")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func isUnchanged(info fs.FileInfo, listed adapters.File) bool {
	return info.Mode().IsRegular() && info.Size() == listed.Bytes && info.ModTime().UnixNano() == listed.Modified
}

func (w Workspace) send(files []adapters.File, to io.Writer) ([]adapters.File, error) {
	folder, err := w.openFolder()
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var sent []adapters.File
	for _, f := range files {
		f.CRC32C, err = sendOne(folder, f, cutWriter{to})
		if err != nil {
			return nil, fmt.Errorf("the output %q: %w", f.Path, err)
		}
		sent = append(sent, f)
	}
	return sent, nil
}

func sendOne(folder *os.Root, f adapters.File, to io.Writer) (crc32c string, err error) {
	file, err := openOutput(folder, f)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return partial.Send(to, file, f.Offset, f.Bytes)
}

// cutWriter marks a stream's failures as ones that may pass.
type cutWriter struct{ io.Writer }

func (w cutWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if err != nil {
		return n, fmt.Errorf("%w: %w", partial.ErrCut, err)
	}
	return n, nil
}
