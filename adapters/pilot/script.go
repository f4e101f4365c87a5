package pilot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"parley.example/parley/adapters/workspace"
)

// script returns a pilot's batch script. A shell exits with 126 or 127 if a binary is
// missing, is for another processor, or lies where nothing may be run.
func script(w workspace.Workspace, folder string) string {
	binary, _ := install(w) // if it is not there, the script says so, and the programs become jobs
	return fmt.Sprintf(`#!/bin/sh
%s%s %s %s
code=$?
case $code in 126 | 127) echo '{"state":"%s"}' >>%s ;; esac
exit $code
`, workspace.LoginUmask, workspace.Quote(binary), Command, workspace.Quote(folder), unfit, workspace.Quote(filepath.Join(folder, newsFile)))
}

// install puts this process's binary in the user's work folder, once for each build, and returns its path there.
func install(w workspace.Workspace) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	source, err := os.Open(self)
	if err != nil {
		return "", err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return "", err
	}
	path := filepath.Join(w.Root, ".parley", fmt.Sprintf("parley-%x-%x", info.ModTime().Unix(), info.Size()))
	return path, w.As(func() error {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		return copyWhole(path, source)
	})
}

// copyWhole lets nobody see a part of the file.
func copyWhole(path string, source io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o700), partial.Close()); err != nil {
		return err
	}
	return os.Link(partial.Name(), path) // unlike a rename, this replaces no binary that a pilot runs
}
