package workspace

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// PlainCommand makes the run's folder, and returns a command that does what its Script would. It
// returns nil if the run needs more than that, or if anything is amiss, which the Script then reports.
// The caller's umask must be the one that the program is to have.
func (w Workspace) PlainCommand() *exec.Cmd {
	p := w.Run.Program
	alone := w.Run.Before == nil && w.Run.After == nil
	if !alone || p.Script != nil || len(p.Staging) > 0 || p.Input+p.Output+p.Error != "" {
		return nil
	}
	var executable string
	err := w.As(func() error {
		executable = w.findExecutable()
		return w.makeFolders()
	})
	if err != nil || executable == "" {
		return nil
	}
	cmd := exec.CommandContext(context.Background(), executable, p.Arguments...)
	w.Become(cmd)
	cmd.Args[0] = p.Executable
	cmd.Dir = w.directory()
	cmd.Env = append(cmd.Env, "PWD="+cmd.Dir)
	for _, s := range w.settings(p) {
		cmd.Env = append(cmd.Env, s.Name+"="+s.Value)
	}
	return cmd
}

// makeFolders refuses a root that another account got to first.
func (w Workspace) makeFolders() error {
	if err := os.MkdirAll(w.Root, 0o700); err != nil {
		return err
	}
	if !w.owns(w.Root) {
		return errors.New("its root is another account's")
	}
	if err := os.MkdirAll(w.own(), 0o700); err != nil {
		return err
	}
	return os.MkdirAll(w.directory(), 0o777)
}

// findExecutable returns the absolute path of the program, or "" if that depends on its folder.
func (w Workspace) findExecutable() string {
	name := w.Run.Program.Executable
	if filepath.IsAbs(name) {
		return name
	}
	search := path
	for _, s := range w.Run.Program.Environment {
		if s.Name == "PATH" {
			search = s.Value
		}
	}
	for _, folder := range filepath.SplitList(search) {
		if strings.Contains(name, "/") || !filepath.IsAbs(folder) {
			return ""
		}
		if info, err := os.Stat(filepath.Join(folder, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(folder, name)
		}
	}
	return ""
}
