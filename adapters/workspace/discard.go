package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"parley.example/parley/adapters"
)

// discard deletes the copies of some tasks' inputs, and those of the agreement's records that have not
// changed since a time. It leaves all that programs have written, and follows no link out of the agreement's folder.
func (w Workspace) discard(tasks []string, before time.Time) error {
	shared, err := os.OpenRoot(w.shared())
	if err != nil {
		return ignoreMissing(err)
	}
	defer shared.Close()
	var errs []error
	for _, task := range tasks {
		dropped := w
		dropped.Run = &adapters.Run{Agreement: w.Run.Agreement, Task: task}
		errs = append(errs, dropped.discardCopies(shared))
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
		switch name {
		case copiesFolder: // each list goes with its task
		case inboxFolder, pilotsFolder:
			errs = append(errs, removeOlder(shared, name, before))
		default:
			if info, err := entry.Info(); err == nil && info.ModTime().Before(before) {
				errs = append(errs, shared.RemoveAll(name))
			}
		}
	}
	return errors.Join(errs...)
}
