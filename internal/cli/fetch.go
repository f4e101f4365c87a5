package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/workflow"
)

// download is an output, and its path from the folder that it is fetched to.
type download struct {
	api.File
	To string `json:"to"`
}

func (c *console) fetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch ID [PATH...]",
		Short: "Download the outputs of an agreement's tasks",
		Long: "Download the outputs of an agreement's tasks, under their own paths. With no PATH, all of them.\n\n" +
			"Each date of a series gets a folder of its own, and so does each task if several have an output with the same path.",
		Example: "  parley fetch " + sampleID + " results/plot.png --to ~/paper",
		Args:    cobra.MinimumNArgs(1),
	}
	folder := cmd.Flags().String("to", ".", "the `DIR` to put them in")
	force := cmd.Flags().Bool("force", false, "replace files that are there, and differ")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		service := connect()
		status, err := service.Get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		files, err := client.Collect(service.Files(cmd.Context(), status.ID))
		if err != nil {
			return err
		}
		if len(files) == 0 {
			return fmt.Errorf("there is nothing to fetch: it is %s, and no task has made a file that the request lists under outputs", status.Progress)
		}
		downloads, err := selectDownloads(layOut(files), args[1:])
		if err != nil {
			return err
		}
		f := fetcher{service: service, id: status.ID, folder: *folder, force: *force}
		if err := c.fetch(cmd.Context(), f, downloads); err != nil {
			return err
		}
		if !status.State.Final() {
			fmt.Fprintln(c.err, "note: the agreement has not ended, so more outputs may follow")
		}
		return show(c, api.Page[download]{Items: downloads}, func(page api.Page[download]) {
			for _, d := range page.Items {
				fmt.Fprintln(c.out, printable(filepath.Join(*folder, d.To)))
			}
		})
	}
	return cmd
}

// layOut gives each file a path of its own.
func layOut(files []api.File) []download {
	makers := map[string]int{}
	for _, f := range files {
		makers[path.Join(f.Date, f.Path)]++
	}
	downloads := make([]download, len(files))
	for i, f := range files {
		downloads[i] = download{File: f, To: path.Join(f.Date, f.Path)}
		if makers[downloads[i].To] > 1 {
			downloads[i].To = path.Join(f.Date, folderOfTask(f), f.Path)
		}
	}
	return downloads
}

func folderOfTask(f api.File) string {
	name := strings.TrimSuffix(f.Task, "@"+f.Date)
	if !workflow.IsPlainPath(name) {
		return "task-" + url.PathEscape(name)
	}
	return name
}

// selectDownloads returns the files that are at some paths or below them, in their tasks' folders or as they are laid out.
func selectDownloads(all []download, paths []string) ([]download, error) {
	matches := func(d download, wanted string) bool {
		wanted = path.Clean(wanted) + "/"
		return strings.HasPrefix(d.Path+"/", wanted) || strings.HasPrefix(d.To+"/", wanted)
	}
	for _, wanted := range paths {
		if !slices.ContainsFunc(all, func(d download) bool { return matches(d, wanted) }) {
			return nil, agreement.NotFound.Fault("no task has made %.100q: parley show lists the outputs", wanted)
		}
	}
	return slices.DeleteFunc(all, func(d download) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(wanted string) bool { return matches(d, wanted) })
	}), nil
}

// fetcher downloads the files of one agreement.
type fetcher struct {
	service    *client.Client
	id, folder string
	force      bool
}

// fetch goes on after a file has failed, so that one lost file does not hold up the rest.
func (c *console) fetch(ctx context.Context, f fetcher, downloads []download) error {
	var total int64
	for _, d := range downloads {
		total += d.Bytes
	}
	bar := c.newProgress("fetching", total)
	defer bar.close()
	errs := make([]error, len(downloads))
	var group errgroup.Group
	group.SetLimit(transfersAtOnce)
	for i, d := range downloads {
		group.Go(func() error {
			progress := bar.part()
			if err := f.fetchOne(ctx, d, progress); err != nil {
				errs[i] = fmt.Errorf("%s: %w", d.To, err)
			}
			progress(d.Bytes)
			return nil
		})
	}
	_ = group.Wait() // none returns an error
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

var errWouldReplace = errors.New("a different file has that name: move it, use --to, or replace it with --force")

func (f fetcher) fetchOne(ctx context.Context, d download, progress client.Progress) error {
	if !workflow.IsPlainPath(d.To) {
		return errors.New("the service gives it a path that leads out of the folder")
	}
	target := filepath.Join(f.folder, d.To)
	had, err := checksum(f.folder, d.To)
	exists := !errors.Is(err, fs.ErrNotExist)
	switch {
	case exists && err != nil:
		return err
	case exists && had.SHA256 == d.SHA256:
		return nil
	case exists && !f.force:
		return errWouldReplace
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	return f.service.Fetch(ctx, f.id, d.File, target, progress)
}

// filesShown is how many outputs show lists, unless it is asked for all.
const filesShown = 20

// showFiles says where an agreement's outputs are, if it has any.
func (c *console) showFiles(ctx context.Context, service *client.Client, status api.Status, all bool) error {
	succeeded := slices.ContainsFunc(status.Tasks, func(t api.TaskStatus) bool { return t.Phase == api.Succeeded })
	if status.Bag != nil {
		succeeded = status.Bag.Succeeded > 0
	}
	if c.json || !succeeded {
		return nil
	}
	t := newTable(c.out, "OUTPUT", "TASK", "SIZE", "WHERE")
	shown, more := 0, ""
	for f, err := range service.Files(ctx, status.ID) {
		if problem, ok := errors.AsType[*agreement.Problem](err); ok && problem.Code == agreement.NotFound {
			return nil // the service is older, and has no files
		}
		if err != nil {
			return err
		}
		if shown == filesShown && !all {
			more = "\nThere are more: --all lists them."
			break
		}
		t.row(f.Path, f.Task, humanize.Bytes(uint64(f.Bytes)), whereIs(f))
		shown++
	}
	if shown > 0 {
		fmt.Fprintln(c.out)
		t.flush()
		fmt.Fprintf(c.out, "Download them with: parley fetch %s%s\n", status.ID, more)
	}
	return nil
}

func whereIs(f api.File) string {
	var places []string
	if f.Kept {
		places = append(places, "the service")
	} else if f.KeptBytes > 0 {
		places = append(places, fmt.Sprintf("the service (%d%% so far)", 100*f.KeptBytes/max(1, f.Bytes)))
	}
	if f.Remote != "" {
		places = append(places, f.Remote)
	}
	return strings.Join(append(places, path.Join(f.Site, f.Host)+":"+f.Folder), ", ")
}

// folderHelperCommand is what a service, an agent or a worker that is root runs as a user, to move that user's files.
func (c *console) folderHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use: workspace.HelperCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return workspace.Help(cmd.Context(), c.in, c.out) },
	}
}
