package cli

import (
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow/importer"
)

// withRuntimes turns a document into an offer here, where its side files are,
// and takes their parameter out of the query.
func (c *console) withRuntimes(document []byte, query url.Values) ([]byte, error) {
	runtimes := importer.Runtimes{}
	for _, root := range query["runtimes"] {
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
	query.Del("runtimes")
	all, err := importer.ParseOptions(query)
	if err != nil {
		return nil, err
	}
	offer, err := importer.Import(document, importer.Options{Runtimes: runtimes, DefaultRuntime: all.DefaultRuntime, For: all.For, Execute: all.Execute})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(offer.Context.Notes, func(note string) bool { return strings.HasPrefix(note, importer.MeasuredNote) }) {
		return nil, agreement.Invalid.In("--runtimes", "it is for WfFormat, Pegasus, DAGMan and Snakemake files; others state their own lengths")
	}
	return offer.XML(), nil
}
