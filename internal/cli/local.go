package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow/importer"
)

// importHere turns a document into an offer on this machine, if it needs what only this machine
// has: files beside it, the working folder, or runtimes. It takes the parameters that it uses up out of
// the query. The first of args is the document's path, and the rest are a job script's arguments.
func (c *console) importHere(ctx context.Context, document []byte, args []string, query url.Values) ([]byte, error) {
	if len(args) > 1 && !importer.IsJobScript(document) {
		return nil, agreement.Invalid.In(args[0], "only a job script takes arguments")
	}
	local, err := newLocal(args)
	if err != nil {
		return nil, err
	}
	if !query.Has("runtimes") && !local.BearsOn(document) {
		return document, nil
	}
	options, err := importer.ParseOptions(readingParameters(query))
	if err != nil {
		return nil, err
	}
	options.Local = local
	if err := c.readRuntimes(ctx, query["runtimes"], &options); err != nil {
		return nil, err
	}
	offer, err := importer.Import(document, options)
	if err != nil {
		return nil, err
	}
	if options.Runtimes == nil && !local.WasUsed() {
		return document, nil
	}
	measured := func(note string) bool { return strings.HasPrefix(note, importer.MeasuredNote) }
	if options.Runtimes != nil && !slices.ContainsFunc(offer.Context.Notes, measured) {
		return nil, agreement.Invalid.In("--runtimes", "it is not for a WS-Agreement offer or JSDL, which state their own lengths")
	}
	query.Del("runtimes")
	if options.Block {
		query.Del("block")
		query.Del("nodes")
		query.Del("cores")
	}
	converted := offer.XML()
	if len(converted) > importer.MaxBytes {
		return nil, agreement.TooLarge.In(local.Path, "with what the files beside it say, its offer is larger than %d MiB: book it in parts", importer.MaxBytes>>20)
	}
	return converted, nil
}

// readingParameters returns those that bear on how a file is read. The service may apply them again.
func readingParameters(query url.Values) url.Values {
	reading := url.Values{}
	for _, name := range []string{"default_runtime", "for", "execute", "block", "nodes", "cores", "every", "at", "zone", "count", "range"} {
		if query.Has(name) {
			reading[name] = query[name]
		}
	}
	return reading
}

func newLocal(args []string) (*importer.Local, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	local := &importer.Local{Path: "-", Folder: folder, Now: time.Now(), ReadFile: readBeside, Glob: glob, LookupEnv: os.LookupEnv}
	if len(args) > 0 {
		local.Path = args[0]
		local.Arguments = args[1:]
	}
	return local, nil
}

func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			paths[i] += "/"
		}
	}
	return paths
}

// readBeside reads a file that a document names.
func readBeside(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return importer.Read(file)
}

// readRuntimes adds runtimes to the options. Each source is a path or, if there is no such file, an agreement.
func (c *console) readRuntimes(ctx context.Context, sources []string, options *importer.Options) error {
	for _, source := range sources {
		if options.Runtimes == nil {
			options.Runtimes = importer.Runtimes{}
		}
		_, err := os.Stat(source)
		if errors.Is(err, fs.ErrNotExist) && source != "-" && !strings.ContainsAny(source, "/.") {
			err = addMeasured(ctx, source, options)
		} else {
			err = c.addRuntimeFiles(source, options.Runtimes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func addMeasured(ctx context.Context, id string, options *importer.Options) error {
	service := connect()
	earlier, err := service.Get(ctx, id)
	if err != nil {
		return fmt.Errorf("--runtimes: there is no file %s, so it was taken for an agreement: %w", id, err)
	}
	speeds := map[string]float64{}
	for site, err := range service.Sites(ctx) {
		if err != nil {
			return err
		}
		speeds[site.Name] = site.Speed
	}
	note, err := options.Runtimes.AddMeasured(earlier, speeds)
	options.Notes = append(options.Notes, note)
	return err
}

func (c *console) addRuntimeFiles(root string, runtimes importer.Runtimes) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return badInput{err}
		}
		if entry.IsDir() || path != root && strings.HasPrefix(entry.Name(), ".") {
			return nil
		}
		data, err := c.readFile(path)
		if err != nil {
			return err
		}
		// Only the last folder of what was given may be a rule's.
		return runtimes.Add(strings.TrimPrefix(path, filepath.Dir(filepath.Dir(root))+"/"), data)
	})
}
