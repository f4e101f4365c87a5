package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
)

// Parley lists the inputs that it has copied into a task's own folder, so that it can later
// tell them from what the program has written.

// copiesFile returns where a task's list is, from the agreement's shared folder.
func (w Workspace) copiesFile() string { return filepath.Join(copiesFolder, filepath.Base(w.own())) }

// noteCopies lists the inputs that have just been placed in a folder.
func (w Workspace) noteCopies(folder *os.Root, inputs []adapters.Input) error {
	if w.directory() != w.own() {
		return nil // other tasks may use that folder
	}
	var copies []adapters.File
	for _, input := range inputs {
		copies, _ = appendFiles(copies, folder, input.Path) // a file that is not listed is merely never deleted
	}
	list, err := json.Marshal(copies)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(w.shared(), copiesFolder), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.shared(), w.copiesFile()), list, 0o600)
}

// copies returns the task's list, or nothing if that cannot be read.
func (w Workspace) copies() []adapters.File {
	list, err := os.ReadFile(filepath.Join(w.shared(), w.copiesFile()))
	if err != nil {
		return nil
	}
	var copies []adapters.File
	if err := json.Unmarshal(list, &copies); err != nil {
		return nil
	}
	return copies
}

// spareCopies deletes the task's list if an output may be one of the copies, or a link to one.
func (w Workspace) spareCopies(outputs []adapters.File) error {
	type stamp struct{ bytes, modified int64 }
	copied := map[stamp]bool{}
	for _, f := range w.copies() {
		copied[stamp{f.Bytes, f.Modified}] = true
	}
	isCopy := func(f adapters.File) bool { return copied[stamp{f.Bytes, f.Modified}] }
	if !slices.ContainsFunc(outputs, isCopy) {
		return nil
	}
	return os.Remove(filepath.Join(w.shared(), w.copiesFile()))
}

// discardCopies deletes the copies that are as they were placed, and the folders that this leaves empty.
func (w Workspace) discardCopies(shared *os.Root) error {
	own := filepath.Base(w.own())
	for _, f := range w.copies() {
		name := filepath.Join(own, f.Path)
		info, err := shared.Lstat(name)
		if err != nil || !isUnchanged(info, f) {
			continue
		}
		if err := shared.Remove(name); err != nil {
			return err
		}
		removeEmpty(shared, filepath.Dir(name))
	}
	removeEmpty(shared, own)
	return ignoreMissing(shared.Remove(w.copiesFile()))
}

// removeEmpty deletes a folder and then its parents, for as long as they are empty.
func removeEmpty(shared *os.Root, folder string) {
	for ; folder != "."; folder = filepath.Dir(folder) {
		info, err := shared.Lstat(folder)
		if err != nil || !info.IsDir() {
			return
		}
		if err := shared.Remove(folder); err != nil {
			return
		}
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
