package cli

import (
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
// has: files beside it, the working folder, or runtimes. It takes their parameters out of the query.
// The first of args is the document's path, and the rest are a job script's arguments.
func (c *console) importHere(document []byte, args []string, query url.Values) ([]byte, error) {
	if len(args) > 1 && !importer.IsJobScript(document) {
		return nil, agreement.Invalid.In(args[0], "only a job script takes arguments")
	}
	if !query.Has("runtimes") && !importer.NeedsLocal(document) {
		return document, nil
	}
	options, err := importer.ParseOptions(readingParameters(query))
	if err != nil {
		return nil, err
	}
	options.Local, err = c.local(args)
	if err != nil {
		return nil, err
	}
	options.Runtimes, err = c.readRuntimes(query["runtimes"])
	if err != nil {
		return nil, err
	}
	query.Del("runtimes")
	offer, err := importer.Import(document, options)
	if err != nil {
		return nil, err
	}
	measured := func(note string) bool { return strings.HasPrefix(note, importer.MeasuredNote) }
	if options.Runtimes != nil && !slices.ContainsFunc(offer.Context.Notes, measured) {
		return nil, agreement.Invalid.In("--runtimes", "it is for WfFormat, Pegasus, DAGMan and Snakemake files; others state their own lengths")
	}
	return offer.XML(), nil
}

// readingParameters returns those that bear on how a file is read. The service may apply them again.
func readingParameters(query url.Values) url.Values {
	reading := url.Values{}
	for _, name := range []string{"default_runtime", "for", "execute", "nodes", "cores", "every", "at", "zone", "count", "range"} {
		if query.Has(name) {
			reading[name] = query[name]
		}
	}
	return reading
}

func (c *console) local(args []string) (*importer.Local, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	local := &importer.Local{Path: "-", Folder: folder, Now: time.Now(), ReadFile: readBeside, LookupEnv: os.LookupEnv}
	if len(args) > 0 {
		local.Path = args[0]
		local.Arguments = args[1:]
	}
	return local, nil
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

// readRuntimes returns nil if there are no sources.
func (c *console) readRuntimes(sources []string) (importer.Runtimes, error) {
	if len(sources) == 0 {
		return nil, nil
	}
	runtimes := importer.Runtimes{}
	for _, root := range sources {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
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
		if err != nil {
			return nil, err
		}
	}
	return runtimes, nil
}
