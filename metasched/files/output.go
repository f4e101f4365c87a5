package files

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/partial"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

const (
	// outputs has each file that a task has made, by outputKey.
	outputs store.Table[output] = "outputs"
	// due has an empty value, by taskKey, for each task whose results are yet to be brought to the depot.
	due = "outputs-due"
)

// Neither an id nor a task's name has a line break.
func taskKey(id, task string) string { return id + "\n" + task + "\n" }

func outputKey(id, task, path string) string { return taskKey(id, task) + path }

// output is a file that a task has made. It has a SHA256 once it has been in the depot.
type output struct {
	adapters.File
	Place
	Agreement string `json:"agreement"`
	Owner     string `json:"owner"`
	Task      string `json:"task"`
	Folder    string `json:"folder"`
	Remote    string `json:"remote,omitempty"`
	Made      int64  `json:"made"`
	// Result is set if the file goes neither to another task nor to a remote, and so waits to be fetched.
	Result  bool `json:"result,omitzero"`
	Fetched bool `json:"fetched,omitzero"`
}

func (o *output) key() string { return outputKey(o.Agreement, o.Task, o.Path) }

// pathOf returns where the depot has an output, or would have it.
func (s *Service) pathOf(o *output) string {
	return filepath.Join(s.depot.clientFolder(o.Owner), o.Agreement, digest(o.Task, o.Path, strconv.FormatInt(o.Modified, 10)))
}

func (s *Service) isKept(o *output) bool {
	bytes, whole := partial.Received(s.pathOf(o))
	return whole && bytes == o.Bytes && o.SHA256 != ""
}

func (s *Service) readOutputs(within store.Range) ([]*output, error) {
	var all []*output
	err := outputs.Each(s.config.Store, within, func(_ string, o *output) error {
		all = append(all, o)
		return nil
	})
	return all, err
}

// Collect records the outputs of a run that has succeeded. An error that wraps adapters.ErrStaging fails
// the run. The results follow in the background, but a team's machine may leave, so it sends all at once.
func (s *Service) Collect(ctx context.Context, run *adapters.Run, at Place) error {
	record, err := negotiation.ReadRecord(s.config.Store, run.Agreement)
	if err != nil {
		return err
	}
	request := adapters.FolderRequest{Op: adapters.ListOutputs, Outputs: run.Program.Outputs}
	listing, err := s.call(ctx, at.Site, at.run(run.Agreement, run.Task, run.Key), request, adapters.Stream{})
	if err != nil {
		return err
	}
	made, err := outputsIn(listing, run.Program.Outputs, output{
		Place:     at,
		Agreement: run.Agreement,
		Owner:     record.Owner,
		Task:      run.Task,
		Made:      s.config.Now().Unix(),
	})
	if err != nil {
		return err
	}
	if err := s.replaceOutputs(run.Agreement, run.Task, made); err != nil {
		return err
	}
	if at.Host != "" {
		return s.bring(ctx, made)
	}
	if slices.ContainsFunc(made, isResult) {
		s.bringResultsLater(taskKey(run.Agreement, run.Task))
	}
	return nil
}

func isResult(o *output) bool { return o.Result }

// outputsIn returns the files in a site's listing, each as a copy of common. It takes nothing on trust.
func outputsIn(listing adapters.FolderResponse, declared []agreement.OutputFile, common output) ([]*output, error) {
	byPath := make(map[string]agreement.OutputFile, len(declared))
	for _, d := range declared {
		byPath[d.Path] = d
	}
	common.Folder = fmt.Sprintf("%.4096s", listing.Folder)
	var made []*output
	for _, f := range listing.Files {
		if !workflow.IsPlainPath(f.Path) || f.Bytes < 0 || f.Bytes > workflow.MaxBytes || len(made) == workflow.MaxFiles {
			return nil, fmt.Errorf("%w: the output %.100q does not have a plain name, or is one too many", adapters.ErrStaging, f.Path)
		}
		root := f.Path
		for root != "." && byPath[root].Path == "" {
			root = path.Dir(root)
		}
		d, found := byPath[root]
		if !found {
			return nil, fmt.Errorf("%w: the site lists %.100q, which is not an output", adapters.ErrStaging, f.Path)
		}
		o := common
		o.File = adapters.File{Path: f.Path, Bytes: f.Bytes, Executable: f.Executable, Modified: f.Modified}
		o.Result = !d.Consumed && d.To == ""
		if d.To != "" {
			o.Remote = d.To + strings.TrimPrefix(f.Path, root)
		}
		made = append(made, &o)
	}
	return made, nil
}

// replaceOutputs stores what a task has made, in place of what an earlier attempt made.
func (s *Service) replaceOutputs(id, task string, made []*output) error {
	var b store.Batch
	if err := deleteAll(&b, s.config.Store, string(outputs), taskKey(id, task)); err != nil {
		return err
	}
	for _, o := range made {
		outputs.Put(&b, o.key(), o)
	}
	if slices.ContainsFunc(made, func(o *output) bool { return o.Result && o.Host == "" }) {
		b.Put(due, taskKey(id, task), nil)
	}
	return s.config.Store.Submit(&b)()
}

func deleteAll(b *store.Batch, r store.Reader, table, prefix string) error {
	for entry, err := range store.All(r, table, store.Range{Prefix: prefix}) {
		if err != nil {
			return err
		}
		b.Delete(table, entry.Key)
	}
	return nil
}

// Forget adds to a batch the removal of an agreement's records. The next sweep deletes its files.
func Forget(b *store.Batch, r store.Reader, id string) error {
	users.Delete(b, id)
	return deleteAll(b, r, string(outputs), id+"\n")
}

func (s *Service) resumeResults() error {
	for entry, err := range store.All(s.config.Store, due, store.Range{}) {
		if err != nil {
			return err
		}
		s.bringResultsLater(entry.Key)
	}
	return nil
}

// bringResultsLater brings a task's results to the depot. If it cannot, they stay at the site, and a download tries again.
func (s *Service) bringResultsLater(task string) {
	s.work.Go(func(running context.Context) {
		ctx, cancel := context.WithTimeout(running, s.config.Keep)
		defer cancel()
		err := persist(ctx, func() error {
			made, err := s.readOutputs(store.Range{Prefix: task})
			if err != nil {
				return err
			}
			return s.bring(ctx, slices.DeleteFunc(made, func(o *output) bool { return !o.Result }))
		})
		if running.Err() != nil {
			return
		}
		var b store.Batch
		b.Delete(due, task)
		s.logFailure(running, errors.Join(err, s.config.Store.Submit(&b)()))
	})
}

// List returns up to limit of the files that an agreement's tasks have made. The cursor is empty
// for the first page. The one that is returned is for the next page, or empty if there is none.
func (s *Service) List(id, cursor string, limit int) (files []api.File, next string, err error) {
	within := store.Range{Prefix: id + "\n", Limit: limit}
	if cursor != "" {
		within.After = within.Prefix + cursor
	}
	made, err := s.readOutputs(within)
	if err != nil {
		return nil, "", err
	}
	for _, o := range made {
		files = append(files, s.describe(o))
	}
	if len(made) == limit {
		next = strings.TrimPrefix(made[limit-1].key(), within.Prefix)
	}
	return files, next, nil
}

func (s *Service) describe(o *output) api.File {
	f := api.File{
		Task:       o.Task,
		Date:       api.DateOf(o.Task),
		Path:       o.Path,
		Bytes:      o.Bytes,
		Executable: o.Executable,
		Made:       time.Unix(o.Made, 0).UTC(),
		SHA256:     o.SHA256,
		Site:       o.Site,
		Host:       o.Host,
		Folder:     o.Folder,
		Remote:     o.Remote,
		Kept:       s.isKept(o),
	}
	f.KeptBytes, _ = partial.Received(s.pathOf(o))
	return f
}
