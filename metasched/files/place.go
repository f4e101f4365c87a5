package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/partial"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
)

// source is an input, and where the service gets it: its upload, its output, or neither if the site has it or gets it.
type source struct {
	adapters.Input
	upload string  // its path in the depot
	output *output // made at another place
}

func (s *Service) pathOfSource(src source) string {
	if src.output != nil {
		return s.pathOf(src.output)
	}
	return src.upload
}

// place makes one attempt to put a task's inputs in its folder.
func (s *Service) place(ctx context.Context, need Need) error {
	sources, err := s.sourcesOf(need)
	if err != nil {
		return err
	}
	travelling := slices.DeleteFunc(slices.Clone(sources), func(src source) bool { return s.pathOfSource(src) == "" })
	if len(travelling) > 0 {
		placed, err := s.deliver(ctx, need, travelling)
		if placed || err != nil {
			return err
		}
	}
	request := adapters.FolderRequest{Op: adapters.PlaceInputs}
	uses := map[string]int{} // by checksum
	for _, src := range sources {
		uses[src.file().SHA256]++
	}
	for _, src := range sources {
		src.File = src.file()
		// The site has received equal files only once, so none of them can be moved into place.
		src.Sole = src.Sole && uses[src.SHA256] == 1
		request.Inputs = append(request.Inputs, src.Input)
	}
	_, err = s.call(ctx, need.Place.Site, need.run(), request, adapters.Stream{})
	return err
}

// file has the checksum of an output as soon as that is known.
func (src source) file() adapters.File {
	if src.output != nil {
		return src.output.File
	}
	return src.File
}

// sourcesOf returns a task's inputs, with a folder that another task has made as the files in it.
func (s *Service) sourcesOf(need Need) ([]source, error) {
	var sources []source
	for _, declared := range need.Task.Program.Inputs {
		input := adapters.Input{File: adapters.File{Path: declared.Path}, Remote: declared.From, Sole: declared.Sole}
		if declared.Producer == "" {
			sources = append(sources, s.sourceOfOwn(need, declared, input))
			continue
		}
		made, err := s.outputsAt(need.Agreement, need.Task.ProducerOf(declared), declared)
		if err != nil {
			return nil, err
		}
		for _, o := range made {
			input.File = o.File
			if need.Place.reaches(o.Place) {
				sources = append(sources, source{Input: adapters.Input{File: o.File, Task: o.Task, Directory: o.Directory}})
			} else {
				sources = append(sources, source{Input: input, output: o})
			}
		}
	}
	if len(sources) > workflow.MaxFiles {
		return nil, fmt.Errorf("%w: its inputs are more than %d files: put them in archives", adapters.ErrStaging, workflow.MaxFiles)
	}
	return sources, nil
}

// sourceOfOwn returns the source of an input that no task makes.
func (s *Service) sourceOfOwn(need Need, declared agreement.InputFile, input adapters.Input) source {
	if declared.SHA256 == "" {
		return source{Input: input}
	}
	path := s.depot.uploadPath(need.Owner, declared.SHA256)
	input.SHA256 = declared.SHA256
	input.Executable = declared.Executable
	input.Bytes, _ = partial.Received(path)
	return source{Input: input, upload: path}
}

// outputsAt returns the file that a task has made at an input's path, or the files in the folder there.
func (s *Service) outputsAt(id, task string, input agreement.InputFile) ([]*output, error) {
	key := outputKey(id, task, input.Path)
	o, err := outputs.Get(s.config.Store, key)
	if !errors.Is(err, store.ErrNotFound) {
		return []*output{o}, err
	}
	made, err := s.readOutputs(store.Range{Prefix: key + "/"})
	if err == nil && len(made) == 0 {
		return nil, fmt.Errorf("%w: the task %q has left no file at %q", adapters.ErrStaging, task, input.Path)
	}
	return made, err
}

// deliver has a site receive the files that it lacks. It reports if the task turns out to have its inputs already.
func (s *Service) deliver(ctx context.Context, need Need, sources []source) (placed bool, err error) {
	var paths []string
	for _, src := range sources {
		paths = append(paths, s.pathOfSource(src))
	}
	defer s.depot.pin(paths...)()
	// An output's checksum is its name at the site, and is known only once the depot has had it.
	if err := s.bringAll(ctx, sources, func(o *output) bool { return o.SHA256 == "" }); err != nil {
		return false, err
	}
	locks, err := s.lockReceiving(ctx, need, sources)
	defer locks.keepOnly(nil)
	if err != nil {
		return false, err
	}
	missing, placed, err := s.missingAt(ctx, need, sources)
	if placed || len(missing) == 0 || err != nil {
		return placed, err
	}
	locks.keepOnly(missing)
	if err := s.bringAll(ctx, missing, func(*output) bool { return true }); err != nil {
		return false, err
	}
	return false, s.transferToSite(ctx, need, missing)
}

// fileLocks has the functions that unlock some files, by checksum.
type fileLocks map[string]func()

// lockReceiving keeps others from sending the same files to a need's place. It takes the locks in order, so
// that no two needs wait for each other. The caller must give up those that it returns, even with an error.
func (s *Service) lockReceiving(ctx context.Context, need Need, sources []source) (fileLocks, error) {
	locks := fileLocks{}
	for _, sha256 := range slices.Sorted(maps.Keys(checksumsOf(sources))) {
		unlock, err := s.receiving.Lock(ctx, digest(need.Agreement, need.Place.Site, need.Place.Host, sha256))
		if err != nil {
			return locks, err
		}
		locks[sha256] = unlock
	}
	return locks, nil
}

// keepOnly unlocks all files but those of some sources.
func (locks fileLocks) keepOnly(sources []source) {
	kept := checksumsOf(sources)
	for sha256, unlock := range locks {
		if !kept[sha256] {
			unlock()
			delete(locks, sha256)
		}
	}
}

func checksumsOf(sources []source) map[string]bool {
	checksums := make(map[string]bool, len(sources))
	for _, src := range sources {
		checksums[src.file().SHA256] = true
	}
	return checksums
}

// bringAll brings some of the sources' outputs to the depot, a task at a time.
func (s *Service) bringAll(ctx context.Context, sources []source, wanted func(*output) bool) error {
	byTask := map[string][]*output{}
	for _, src := range sources {
		if src.output != nil && wanted(src.output) {
			byTask[src.output.Task] = append(byTask[src.output.Task], src.output)
		}
	}
	var group errgroup.Group
	group.SetLimit(maxCalls)
	for _, made := range byTask {
		group.Go(func() error { return s.bring(ctx, made) })
	}
	return group.Wait()
}

// missingAt asks a site which files it lacks, and returns one source for each, with the Offset to go on from.
func (s *Service) missingAt(ctx context.Context, need Need, sources []source) (missing []source, placed bool, err error) {
	request := adapters.FolderRequest{Op: adapters.InspectFiles}
	var distinct []source
	seen := map[string]bool{}
	for _, src := range sources {
		src.File = src.file()
		if !seen[src.SHA256] {
			seen[src.SHA256] = true
			distinct = append(distinct, src)
			request.Files = append(request.Files, adapters.File{SHA256: src.SHA256, Bytes: src.Bytes})
		}
	}
	response, err := s.call(ctx, need.Place.Site, need.run(), request, adapters.Stream{})
	if response.Placed || err != nil {
		return nil, response.Placed, err
	}
	if len(response.Files) != len(distinct) {
		return nil, false, fmt.Errorf("%s did not say which files it has", need.Place.Site)
	}
	for i, src := range distinct {
		if has := response.Files[i]; has.SHA256 == "" {
			src.Offset = min(max(has.Offset, 0), src.Bytes)
			missing = append(missing, src)
		}
	}
	return missing, false, nil
}

func (s *Service) transferToSite(ctx context.Context, need Need, missing []source) error {
	request := adapters.FolderRequest{Op: adapters.ReceiveFiles}
	for _, src := range missing {
		if _, whole := partial.Received(s.pathOfSource(src)); !whole {
			return fmt.Errorf("%w: the service no longer has its input %q", adapters.ErrStaging, src.Path)
		}
		request.Files = append(request.Files, adapters.File{SHA256: src.SHA256, CRC32C: src.CRC32C, Bytes: src.Bytes, Offset: src.Offset})
	}
	content, into := io.Pipe()
	defer content.Close()
	defer context.AfterFunc(ctx, func() { content.CloseWithError(ctx.Err()) })()
	go func() {
		var err error
		for i := 0; i < len(missing) && err == nil; i++ {
			err = copyFrom(into, s.pathOfSource(missing[i]), missing[i].File)
		}
		into.CloseWithError(err)
	}()
	_, err := s.call(ctx, need.Place.Site, need.run(), request, adapters.Stream{In: content})
	return err
}

func copyFrom(to io.Writer, path string, f adapters.File) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return partial.Copy(to, io.NewSectionReader(file, f.Offset, f.Bytes), f.Bytes-f.Offset)
}
