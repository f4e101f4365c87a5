package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"parley.example/parley/adapters"
)

var _ adapters.Discarder = (*Executor)(nil)

// Discard implements adapters.Discarder.
func (e *Executor) Discard(ctx context.Context, id string, users []adapters.User) error {
	entries, err := os.ReadDir(e.State)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), id) {
			continue
		}
		// With no deadline, this also ends a run that has lasted until now.
		p, err := e.progress(&adapters.Run{Key: entry.Name()})
		if err != nil {
			return err
		}
		if p.Stage == adapters.Running {
			return fmt.Errorf("the run %s is still ending", entry.Name())
		}
		if err := os.RemoveAll(filepath.Join(e.State, entry.Name())); err != nil {
			return err
		}
	}
	for _, user := range users {
		w, err := e.workspace(&adapters.Run{Agreement: id, User: user})
		if err == nil {
			err = w.Remove(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// discardRuns deletes the state of those of an agreement's runs that are over, and have not changed since a time.
func (e *Executor) discardRuns(id string, before time.Time) error {
	entries, err := os.ReadDir(e.State)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), id+"-") {
			continue
		}
		info, err := entry.Info()
		if err != nil || !info.ModTime().Before(before) {
			continue
		}
		if p, err := e.folder(entry.Name()).Progress(); err == nil && p.Stage != adapters.Running {
			errs = append(errs, os.RemoveAll(filepath.Join(e.State, entry.Name())))
		}
	}
	return errors.Join(errs...)
}
