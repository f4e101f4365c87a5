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
	use := func(task string, request adapters.FolderRequest) {
		t.Helper()
		run := &adapters.Run{Key: task, Agreement: "id", Task: task, Program: &agreement.Program{}}
		_, err := workspace.Workspace{Run: run, Root: root}.UseFolder(t.Context(), request, adapters.Stream{})
		if err != nil {
			t.Fatal(err)
		}
	}
	testenv.Write(t, root, "id/.parley/inbox/ab", "an input")
	place := adapters.FolderRequest{Op: adapters.PlaceInputs}
	for _, path := range []string{"data/input", "edited"} {
		place.Inputs = append(place.Inputs, adapters.Input{File: adapters.File{Path: path, SHA256: "ab"}})
	}
	for _, task := range []string{"reader", "writer", "linker", "kept"} {
		use(task, place)
	}
	testenv.Write(t, root, "id/writer.task/edited", "changed by the program")
	errs := []error{os.Symlink("data/input", filepath.Join(root, "id/linker.task/output"))}
	use("linker", adapters.FolderRequest{Op: adapters.ListOutputs, Outputs: []agreement.OutputFile{{Path: "output"}}})

	stays := map[string]bool{
		"id/.parley/old-run/log":     false,
		"id/.parley/old-run.placed":  false,
		"id/.parley/inbox/old":       false,
		"id/.parley/pilots/old/news": false,
		"id/.parley/new-run/log":     true,
		"id/.parley/inbox/new":       true,
		"id/.parley/pilots/new/news": true,
		"id/writer.task/old-result":  true,
		"id/old-shared-file":         true,
		"other-id/.parley/old/log":   true,
	}
	for name := range stays {
		testenv.Write(t, root, name, "")
		for ; strings.Contains(name, "old"); name = filepath.Dir(name) {
			errs = append(errs, os.Chtimes(filepath.Join(root, name), time.Time{}, time.Now().Add(-2*time.Hour)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	use("reader", adapters.FolderRequest{Op: adapters.DiscardTasks, Tasks: []string{"reader", "writer", "linker", "..", "absent"}, Age: 3600})

	stays["id/reader.task"] = false
	stays["id/.parley/copies/reader.task"] = false
	stays["id/writer.task/data"] = false
	stays["id/writer.task/edited"] = true
	stays["id/linker.task/output"] = true
	stays["id/kept.task/data/input"] = true
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(root, name)); errors.Is(err, fs.ErrNotExist) == want {
			t.Errorf("%s: it should stay is %v, and looking at it gives %v", name, want, err)
		}
	}
}

func TestDiscardingKeepsWhatAnEarlierAttemptWroteInAnInputFolder(t *testing.T) {
	root, tools := t.TempDir(), t.TempDir()
	const rclone = "#!/bin/sh\nfor to; do :; done\nmkdir -p \"$to\" && echo given >\"$to/input\"\n"
	if err := os.WriteFile(filepath.Join(tools, "rclone"), []byte(rclone), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", tools+string(os.PathListSeparator)+os.Getenv("PATH"))
	use := func(attempt string, request adapters.FolderRequest) {
		t.Helper()
		run := &adapters.Run{Key: attempt, Agreement: "id", Task: "model", Program: &agreement.Program{}}
		w := workspace.Workspace{Run: run, Root: root, Rclone: true}
		if _, err := w.UseFolder(t.Context(), request, adapters.Stream{}); err != nil {
			t.Fatal(err)
		}
	}
	folder := adapters.Input{File: adapters.File{Path: "data"}, Remote: "s3:bucket/data"}
	place := adapters.FolderRequest{Op: adapters.PlaceInputs, Inputs: []adapters.Input{folder}}
	use("first", place)
	testenv.Write(t, root, "id/model.task/data/result", "written by the first attempt")
	use("second", place)
	use("", adapters.FolderRequest{Op: adapters.DiscardTasks, Tasks: []string{"model"}, Age: 3600})
	if _, err := os.Stat(filepath.Join(root, "id/model.task/data/result")); err != nil {
		t.Error(err)
	}
}
