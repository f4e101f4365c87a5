package builtin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
)

// Noticeboard is where replicas tell each other of their runs. Any of them may post.
type Noticeboard interface {
	// Post sets a notice, which is dropped after some time unless that is zero.
	Post(ctx context.Context, key string, notice []byte, keep time.Duration) error
	// Notice returns nil if there is none.
	Notice(ctx context.Context, key string) ([]byte, error)
}

const (
	// identityFile tells a state folder from any other of the same path on another machine.
	identityFile = "identity"
	// postedFile is in the folder of a run whose end is on the noticeboard.
	postedFile = "posted"
	folderKey  = "runs-folder"
	// keepNotice is how long a notice outlasts its run.
	keepNotice = 7 * 24 * time.Hour
	// reportGrace is how many seconds past a run's deadline its replica has to report.
	reportGrace    = 30
	reportInterval = time.Second
)

// Folder is a state folder, as replicas name it to each other.
type Folder struct {
	Path, Identity string
}

// OwnFolder returns the state folder at path, which it makes if need be.
func OwnFolder(path string) (Folder, error) {
	identity, err := os.ReadFile(filepath.Join(path, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		identity = []byte(rand.Text())
		if err := os.MkdirAll(path, 0o700); err != nil {
			return Folder{}, err
		}
		err = replace(filepath.Join(path, identityFile), identity)
	}
	return Folder{path, string(identity)}, err
}

// WritersFolder returns the folder in which a new writer keeps its runs. That is the last
// writer's if this machine has it, so that runs, logs and shared files go on as they were.
func WritersFolder(ctx context.Context, board Noticeboard, own Folder) (Folder, error) {
	notice, err := board.Notice(ctx, folderKey)
	if err != nil {
		return own, err
	}
	var last Folder
	if json.Unmarshal(notice, &last) == nil {
		if identity, err := os.ReadFile(filepath.Join(last.Path, identityFile)); err == nil && string(identity) == last.Identity {
			return last, nil
		}
	}
	notice, err = json.Marshal(own)
	if err != nil {
		return own, err
	}
	return own, board.Post(ctx, folderKey, notice, 0)
}

// runNotice says in which folder a run was launched, and how it stands if it is no longer supervised.
type runNotice struct {
	Identity string
	Final    *adapters.Progress `json:",omitzero"`
}

func (e *Executor) post(ctx context.Context, key string, final *adapters.Progress, keep time.Duration) error {
	if e.Board == nil {
		return nil
	}
	notice, err := json.Marshal(runNotice{e.Identity, final})
	if err != nil {
		return err
	}
	return e.Board.Post(ctx, "run:"+key, notice, keep)
}

// elsewhere returns the notice of a run that was launched on another replica's machine, or nil.
func (e *Executor) elsewhere(ctx context.Context, r *adapters.Run) (*runNotice, error) {
	if e.Board == nil {
		return nil, nil
	}
	text, err := e.Board.Notice(ctx, "run:"+r.Key)
	if err != nil || text == nil {
		return nil, err
	}
	var notice runNotice
	if err := json.Unmarshal(text, &notice); err != nil || notice.Identity == e.Identity {
		return nil, err
	}
	return &notice, nil
}

// progressElsewhere says how a run stands that this folder does not have.
func (e *Executor) progressElsewhere(ctx context.Context, r *adapters.Run) (adapters.Progress, error) {
	notice, err := e.elsewhere(ctx, r)
	switch {
	case notice == nil:
		return adapters.Progress{Stage: adapters.Absent}, err
	case notice.Final != nil:
		return *notice.Final, nil
	case time.Now().Unix() >= r.Deadline+reportGrace:
		return adapters.Progress{Stage: adapters.Vanished, Reason: "the replica that started it has not said how it ended"}, nil
	}
	return adapters.Progress{Stage: adapters.Running}, nil
}

// Report posts the end of each run in the state folder, for a writer on another machine.
// A replica calls it while it stands by. It returns when all have ended, or ctx has.
func (e *Executor) Report(ctx context.Context) error {
	entries, err := os.ReadDir(e.State)
	if err != nil {
		return err
	}
	var open []string
	for _, entry := range entries {
		_, unposted := os.Stat(filepath.Join(e.State, entry.Name(), postedFile))
		if e.folder(entry.Name()).IsRun() && unposted != nil {
			open = append(open, entry.Name())
		}
	}
	for len(open) > 0 {
		var still []string
		for _, key := range open {
			if !e.postEnd(ctx, &adapters.Run{Key: key}) {
				still = append(still, key)
			}
		}
		open = still
		select {
		case <-time.After(reportInterval):
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// postEnd reports whether a run needs no more posting.
func (e *Executor) postEnd(ctx context.Context, r *adapters.Run) bool {
	p, err := e.folder(r.Key).Progress()
	if err != nil || p.Stage == adapters.Running {
		return false
	}
	other, err := e.elsewhere(ctx, r)
	if err != nil || other == nil && e.post(ctx, r.Key, &p, keepNotice) != nil {
		return false
	}
	_ = os.WriteFile(filepath.Join(e.State, r.Key, postedFile), nil, 0o600) // without it, the end is only posted again
	return true
}

// files are a run's files, unless they are on another replica's machine.
type files struct {
	adapters.Files
	executor *Executor
	run      *adapters.Run
}

var errElsewhere = errors.New("it ran on another replica's machine, which has its files")

func (f files) isElsewhere(ctx context.Context) bool {
	notice, _ := f.executor.elsewhere(ctx, f.run) // this only explains a failure
	return notice != nil
}

func (f files) Collect(ctx context.Context) error {
	err := f.Files.Collect(ctx)
	if err != nil && f.isElsewhere(ctx) {
		return fmt.Errorf("%w: %w", adapters.ErrStaging, errElsewhere)
	}
	return err
}

func (f files) Log(ctx context.Context) ([]byte, error) {
	log, err := f.executor.folder(f.run.Key).Log()
	if err != nil || log != nil {
		return log, err
	}
	log, err = f.Files.Log(ctx)
	if len(log) == 0 && f.isElsewhere(ctx) {
		return []byte("parley: " + errElsewhere.Error() + "\n"), nil
	}
	return log, err
}

// replace writes a file so that a reader sees all of it or none.
func replace(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
