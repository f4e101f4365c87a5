package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/partial"
	"parley.example/parley/metasched/bag"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

// holdParameter is the one parameter of a command that does not amend its offer.
const holdParameter = "hold"

// uploads are the files beside a request that its tasks need.
type uploads struct {
	folder string
	found  map[string][]agreement.InputFile // by the path of an input: the files that it stands for
	all    []agreement.InputFile
}

// withUploads gives an offer the checksums of the inputs that no task makes, which are in a folder on this
// machine, and uploads them unless service is nil. An offer that has such inputs is converted here, which uses up its parameters.
func (c *console) withUploads(ctx context.Context, service *client.Client, offer client.Offer, folder string) (client.Offer, error) {
	read := readForUploads(offer)
	if read == nil {
		return offer, nil
	}
	u := &uploads{folder: folder, found: map[string][]agreement.InputFile{}}
	document, err := u.attachTo(read)
	if err != nil || len(u.all) == 0 {
		return offer, err
	}
	offer.Document = document.XML()
	maps.DeleteFunc(offer.Parameters, func(name string, _ []string) bool { return name != holdParameter })
	if service == nil {
		return offer, nil
	}
	return offer, c.upload(ctx, service, u)
}

// attachTo returns an offer with the checksums of its uploads.
func (u *uploads) attachTo(offer *agreement.Document) (*agreement.Document, error) {
	if agreement.BagTerm(offer.Terms) != nil {
		return bag.AttachUploads(offer, u.filesAt)
	}
	return importer.AttachInputs(offer, time.Now(), u.filesAt)
}

// readForUploads returns an offer as the service would read it, or nil if it has no
// inputs. What is wrong with the offer is left for the service to say.
func readForUploads(offer client.Offer) *agreement.Document {
	amendments := maps.Clone(offer.Parameters)
	delete(amendments, holdParameter)
	options, err := importer.ParseOptions(amendments)
	if err != nil || !mayHaveInputs(offer.Document) {
		return nil
	}
	document, err := importer.Import(offer.Document, options)
	if err != nil {
		return nil
	}
	return document
}

// mayHaveInputs spares most documents a second reading. One with a zero byte is in UTF-16.
func mayHaveInputs(document []byte) bool {
	return bytes.Contains(document, []byte("inputs")) || bytes.Contains(document, []byte("Input ")) || bytes.IndexByte(document, 0) >= 0
}

// filesAt returns the files that an input stands for. Each is read once, however many tasks need it.
func (u *uploads) filesAt(input string) ([]agreement.InputFile, error) {
	if u.found[input] == nil {
		if err := u.find(input); err != nil {
			return nil, err
		}
	}
	return u.found[input], nil
}

// find reads the file that an input names, or those in the folder.
func (u *uploads) find(input string) error {
	var found []agreement.InputFile
	err := fs.WalkDir(os.DirFS(u.folder), input, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if len(found) == workflow.MaxFiles {
			return fmt.Errorf("%s has more than %d files: put them in an archive", input, workflow.MaxFiles)
		}
		file, err := checksum(u.folder, name)
		found = append(found, file)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("its input %s is neither the output of a task that it waits for, nor a file in %s (%w)", input, u.folder, err)
	case err != nil:
		return err
	case len(found) == 0:
		return fmt.Errorf("its input %s is an empty folder", input)
	}
	u.found[input] = found
	u.all = append(u.all, found...)
	return nil
}

// checksum reads a file in a folder.
func checksum(folder, name string) (agreement.InputFile, error) {
	input := agreement.InputFile{Path: name}
	info, err := os.Stat(filepath.Join(folder, name))
	if err != nil {
		return input, err
	}
	if !info.Mode().IsRegular() {
		return input, fmt.Errorf("%s is neither a plain file nor a link to one", name)
	}
	file, err := os.Open(filepath.Join(folder, name))
	if err != nil {
		return input, err
	}
	defer file.Close()
	input.Bytes = info.Size()
	input.Executable = info.Mode()&0o100 != 0
	input.SHA256, err = partial.SHA256(file, input.Bytes)
	return input, err
}

func (c *console) upload(ctx context.Context, service *client.Client, u *uploads) error {
	var total int64
	for _, input := range u.all {
		total += input.Bytes
	}
	bar := c.newProgress("uploading", total)
	defer bar.close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfersAtOnce)
	for _, input := range u.all {
		group.Go(func() error {
			file, err := os.Open(filepath.Join(u.folder, input.Path))
			if err != nil {
				return err
			}
			defer file.Close()
			progress := bar.part()
			if err := service.Upload(ctx, file, input.Bytes, input.SHA256, progress); err != nil {
				return fmt.Errorf("upload %s: %w", input.Path, err)
			}
			progress(input.Bytes)
			return nil
		})
	}
	return group.Wait()
}

// requestFolder returns the folder of the request that a command's arguments name.
func requestFolder(cmd *cobra.Command, args []string) string {
	if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
		return "."
	}
	return filepath.Dir(args[0])
}
