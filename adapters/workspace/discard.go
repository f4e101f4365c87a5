package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"parley.example/parley/adapters"
)

// discard deletes some tasks' own folders, and those of the agreement's records that have not changed since a time.
// It follows no link out of the agreement's folder, and leaves all else in that folder, since programs have put it there.
func (w Workspace) discard(tasks []string, before time.Time) error {
	shared, err := os.OpenRoot(w.shared())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer shared.Close()
	var errs []error
	for _, task := range tasks {
		if task == "" {
			continue
		}
		other := Workspace{Run: &adapters.Run{Task: task}}
		errs = append(errs, removeAll(shared, filepath.Base(other.own())))
	}
	errs = append(errs, removeOlder(shared, recordsFolder, before))
	return errors.Join(errs...)
}

// removeOlder deletes what is in one of Parley's own folders, and has not changed since a time.
func removeOlder(shared *os.Root, folder string, before time.Time) error {
	info, err := shared.Lstat(folder)
	if err != nil || !info.IsDir() {
		return ignoreMissing(err)
	}
	entries, err := fs.ReadDir(shared.FS(), folder)
	errs := []error{err}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		if name == inboxFolder || name == pilotsFolder {
			errs = append(errs, removeOlder(shared, name, before))
		} else if info, err := entry.Info(); err == nil && info.ModTime().Before(before) {
			errs = append(errs, removeAll(shared, name))
		}
	}
	return errors.Join(errs...)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeAll also deletes the folders that a program has made read-only. Of a link it deletes only the link.
func removeAll(shared *os.Root, name string) error {
	if shared.RemoveAll(name) == nil {
		return nil
	}
	_ = fs.WalkDir(shared.FS(), name, func(folder string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = shared.Chmod(folder, 0o700) // the second try says what is still in the way
		}
		return nil
	})
	return shared.RemoveAll(name)
}
