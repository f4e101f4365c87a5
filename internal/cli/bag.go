package cli

import (
	"context"
	"errors"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/workflow/importer"
)

// commandRequest returns the JSON request for one task that runs a command.
func commandRequest(words []string) ([]byte, error) {
	type task struct {
		Name    string   `json:"name"`
		Command []string `json:"command"`
		Inputs  []string `json:"inputs,omitempty"`
	}
	only := task{Name: commandTask, Command: words}
	if isLocalProgram(words[0]) {
		only.Inputs = words[:1]
	}
	return json.Marshal(map[string][]task{"tasks": {only}})
}

// isLocalProgram reports whether a command names a file under the working folder, such as ./simulate.
// A task starts in an empty folder of its own, so that file must go with it.
func isLocalProgram(program string) bool {
	if !strings.Contains(program, "/") || !filepath.IsLocal(program) {
		return false
	}
	info, err := os.Stat(program)
	return err == nil && info.Mode().IsRegular()
}

// withTable returns the offer for a document and the bag's table, which is a file
// on this machine. That uses up the parameters.
func (c *console) withTable(document []byte, query url.Values) ([]byte, error) {
	table, err := c.readFile(query.Get("bag"))
	if err != nil {
		return nil, err
	}
	if len(query["bag"]) > 1 {
		return nil, badInput{errors.New("a bag has one table")}
	}
	query.Del("bag")
	options, err := importer.ParseOptions(query)
	if err != nil {
		return nil, err
	}
	clear(query)
	options.SetTable(table)
	offer, err := importer.Import(document, options)
	if err != nil {
		return nil, err
	}
	return offer.XML(), nil
}

// listCommandOf returns a command that draws all pages of a list that belongs to an agreement.
func listCommandOf[T any](c *console, use, short string, list func(*client.Client, context.Context, string) iter.Seq2[T, error], draw func([]T)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		all, err := client.Collect(list(connect(), cmd.Context(), args[0]))
		if err != nil {
			return err
		}
		return show(c, api.Page[T]{Items: all}, func(page api.Page[T]) { draw(page.Items) })
	}}
}

func (c *console) tasksCommand() *cobra.Command {
	return listCommandOf(c, "tasks ID", "List the tasks of a bag", (*client.Client).BagTasks, func(tasks []api.BagTask) {
		t := newTable(c.out, "TASK", "GROUP", "PHASE", "SITE", "ATTEMPTS", "")
		for _, task := range tasks {
			t.row(task.Name, task.Group, string(task.Phase), task.Site, strconv.Itoa(task.Attempts), task.Reason)
		}
		t.flush()
	})
}
