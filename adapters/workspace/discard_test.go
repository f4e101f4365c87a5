package workspace_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
)

func TestDiscardingATaskDeletesOnlyWhatParleyMade(t *testing.T) {
	root := t.TempDir()
	stays := map[string]bool{
		"id/old.task/result":          false,
		"id/old.task/locked/deep":     false,
		"id/.parley/old-run/log":      false,
		"id/.parley/old-run.placed":   false,
		"id/.parley/inbox/old":        false,
		"id/.parley/pilots/old/news":  false,
		"id/.parley/new-run/log":      true,
		"id/.parley/inbox/new":        true,
		"id/.parley/pilots/new/news":  true,
		"id/new.task/result":          true,
		"id/old-shared-file":          true,
		"other-id/old.task/result":    true,
		"submit-folder/old-slurm.out": true,
	}
	var errs []error
	for name := range stays {
		testenv.Write(t, root, name, "")
	}
	for name := range stays {
		for ; strings.Contains(name, "old"); name = filepath.Dir(name) {
			errs = append(errs, os.Chtimes(filepath.Join(root, name), time.Time{}, time.Now().Add(-2*time.Hour)))
		}
	}
	errs = append(errs,
		os.Symlink(filepath.Join(root, "submit-folder"), filepath.Join(root, "id/old.task/link")),
		os.Symlink("new.task", filepath.Join(root, "id/linked.task")),
		os.Chmod(filepath.Join(root, "id/old.task/locked"), 0o500))

	run := &adapters.Run{Agreement: "id", Task: "old", Program: &agreement.Program{Directory: filepath.Join(root, "submit-folder")}}
	request := adapters.FolderRequest{Op: adapters.DiscardTasks, Tasks: []string{"old", "linked", "..", "../submit-folder", ""}, Age: 3600}
	_, err := workspace.Workspace{Run: run, Root: root}.UseFolder(t.Context(), request, adapters.Stream{})
	if err := errors.Join(append(errs, err)...); err != nil {
		t.Fatal(err)
	}
	stays["id/old.task"] = false
	for name, want := range stays {
		if _, err := os.Lstat(filepath.Join(root, name)); errors.Is(err, fs.ErrNotExist) == want {
			t.Errorf("%s: it should stay is %v, and looking at it gives %v", name, want, err)
		}
	}
}
