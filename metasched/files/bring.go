package files

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/partial"
	"parley.example/parley/internal/store"
)

// downloadPatience is how long a download waits for its site: less than proxies allow a silent request.
const downloadPatience = 20 * time.Second

// bring has a site send those of one task's outputs that the depot lacks, and gives all their checksums.
func (s *Service) bring(ctx context.Context, wanted []*output) error {
	if len(wanted) == 0 {
		return nil
	}
	first := wanted[0]
	unlock, err := s.sending.Lock(ctx, taskKey(first.Agreement, first.Task))
	if err != nil {
		return err
	}
	defer unlock()
	var missing []*output
	sizes := map[string]int64{}
	for _, o := range wanted {
		// Another transfer may have brought it meanwhile.
		latest, err := outputs.Get(s.config.Store, o.key())
		if err != nil {
			return err
		}
		*o = *latest
		if !s.isKept(o) {
			missing = append(missing, o)
			sizes[s.pathOf(o)] = o.Bytes
		}
	}
	if len(missing) == 0 {
		return nil
	}
	defer s.depot.pin(slices.Collect(maps.Keys(sizes))...)()
	err = s.makeRoom(first.Owner, sizes)
	if agreement.CodeOf(err) == agreement.OverLimit {
		return fmt.Errorf("%w: the outputs of %q cannot leave %s: %w", adapters.ErrStaging, first.Task, first.Site, err)
	}
	if err != nil {
		return err
	}
	return s.transferFromSite(ctx, missing)
}

func (s *Service) transferFromSite(ctx context.Context, missing []*output) error {
	request := adapters.FolderRequest{Op: adapters.SendFiles}
	for _, o := range missing {
		f := o.File
		if bytes, whole := partial.Received(s.pathOf(o)); !whole {
			f.Offset = min(bytes, f.Bytes)
		}
		request.Files = append(request.Files, f)
	}
	content, into := io.Pipe()
	defer context.AfterFunc(ctx, func() { content.CloseWithError(ctx.Err()) })()
	sums := make([]checksums, len(missing))
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(missing) && err == nil; i++ {
			f := request.Files[i]
			sums[i] = checksums{sha: sha256.New(), crc: partial.NewCRC32C()}
			err = partial.Append(s.pathOf(missing[i]), f.Offset, f.Bytes, content, io.MultiWriter(sums[i].sha, sums[i].crc))
		}
		content.CloseWithError(err)
		written <- err
	}()
	first := missing[0]
	response, err := s.call(ctx, first.Site, first.run(first.Agreement, first.Task, ""), request, adapters.Stream{Out: into})
	into.CloseWithError(err)
	writeErr := <-written
	if err := cmp.Or(err, writeErr); err != nil {
		return err
	}
	if len(response.Files) != len(missing) {
		return fmt.Errorf("%s did not say what it has sent", first.Site)
	}
	return s.keep(missing, sums, response.Files)
}

// checksums are those of a file from a site. The CRC checks the transfer, and the SHA-256 then names the file.
type checksums struct{ sha, crc hash.Hash }

// keep stores the checksums before the files get their names, so that no file is whole without one.
func (s *Service) keep(received []*output, sums []checksums, sent []adapters.File) error {
	var b store.Batch
	for i, o := range received {
		if partial.Sum(sums[i].crc) == sent[i].CRC32C {
			o.SHA256 = partial.Sum(sums[i].sha)
			o.CRC32C = sent[i].CRC32C
			outputs.Put(&b, o.key(), o)
		}
	}
	if err := s.config.Store.Submit(&b)(); err != nil {
		return err
	}
	var errs []error
	for i, o := range received {
		errs = append(errs, partial.Finish(s.pathOf(o), sums[i].crc, sent[i].CRC32C))
	}
	return errors.Join(errs...)
}

// Open returns one of the files that an agreement's tasks have made, which the caller must close. If the file
// is still on its way from its site, the Fault is agreement.Unavailable, and the transfer goes on.
func (s *Service) Open(ctx context.Context, id, task, path string) (*os.File, api.File, error) {
	o, err := outputs.Get(s.config.Store, outputKey(id, task, path))
	if errors.Is(err, store.ErrNotFound) {
		return nil, api.File{}, agreement.NotFound.Fault("the task %.60q has not made %.100q", task, path)
	}
	if err != nil {
		return nil, api.File{}, err
	}
	defer s.depot.pin(s.pathOf(o))()
	if !s.isKept(o) {
		if err := s.await(ctx, o); err != nil {
			return nil, api.File{}, err
		}
	}
	file, err := os.Open(s.pathOf(o))
	return file, s.describe(o), err
}

// await brings an output to the depot, and waits a while for that.
func (s *Service) await(ctx context.Context, o *output) error {
	brought := *o
	done := make(chan error, 1)
	s.work.Go(func(ctx context.Context) { done <- s.bring(ctx, []*output{&brought}) })
	select {
	case err := <-done:
		if errors.Is(err, adapters.ErrStaging) {
			return agreement.WrongState.Fault("%v", err)
		}
		if err != nil {
			return agreement.Unavailable.Fault("%.100q is only at its site: %v", o.Path, err)
		}
		*o = brought
		return nil
	case <-time.After(downloadPatience):
		return agreement.Unavailable.Fault("%.100q is on its way from %s: ask again", o.Path, o.Site)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NoteFetched records that a file was downloaded to its end, so that the depot can spare it.
func (s *Service) NoteFetched(id, task, path string) error {
	o, err := outputs.Get(s.config.Store, outputKey(id, task, path))
	if err != nil || o.Fetched {
		return err
	}
	o.Fetched = true
	var b store.Batch
	outputs.Put(&b, o.key(), o)
	return s.config.Store.Submit(&b)()
}
