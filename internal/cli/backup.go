package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/internal/app"
	"parley.example/parley/internal/store"
)

// storeCommand gives a command the flag --config, and runs it with that configuration.
func storeCommand(cmd *cobra.Command, run func(ctx context.Context, config *app.Config, args []string) error) *cobra.Command {
	path := cmd.Flags().String("config", "", "the service's configuration `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := app.LoadConfig(*path)
		if err != nil {
			return badInput{err}
		}
		err = run(cmd.Context(), config, args)
		if errors.Is(err, store.ErrBadBackup) && cmd.Name() != "backup" && len(args) > 0 {
			return badInput{fmt.Errorf("%s: %w", args[0], err)}
		}
		return err
	}
	return cmd
}

// savedBackup is what the commands print with --json.
type savedBackup struct {
	File string `json:"file"`
}

func (c *console) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Write a backup of the store, also while the service runs", Args: cobra.ExactArgs(1),
		Long:    "Write a backup of the store, also while the service runs. Without --config, PARLEY_URL names the service, if it is set.",
		Example: "  parley backup monday.backup --config parley.yaml",
	}
	return storeCommand(cmd, func(ctx context.Context, config *app.Config, args []string) error {
		err := replaceFile(args[0], func(w io.Writer) error {
			if !cmd.Flags().Changed("config") && os.Getenv("PARLEY_URL") != "" {
				return app.FetchBackup(ctx, connect(), w)
			}
			return config.Backup(ctx, w)
		})
		if err != nil {
			return err
		}
		return show(c, savedBackup{args[0]}, func(b savedBackup) { fmt.Fprintf(c.out, "Backed up to %s.\n", printable(b.File)) })
	})
}

// replaceFile leaves what is at path alone until all that replaces it is on the disk.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isBackup(path)) {
		return badInput{fmt.Errorf("%s is not a backup, so it cannot be replaced by one: name another file", path)}
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".parley-backup-")
	if err != nil {
		return badInput{err}
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func isBackup(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return store.IsBackup(file)
}

func (c *console) restoreCommand() *cobra.Command {
	return storeCommand(&cobra.Command{
		Use: "restore FILE", Short: "Fill an empty store, embedded or Redis, from a backup", Args: cobra.ExactArgs(1),
		Example: "  parley restore monday.backup --config parley.yaml",
	}, func(ctx context.Context, config *app.Config, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return badInput{err}
		}
		defer file.Close()
		if err := config.Restore(ctx, file); err != nil {
			return err
		}
		return show(c, savedBackup{args[0]}, func(savedBackup) {
			fmt.Fprintln(c.out, `Restored. Start the service; it changes no site until you run "parley site confirm".`)
		})
	})
}

// audit is the outcome of fsck.
type audit struct {
	Breaches []string `json:"breaches"`
}

func (c *console) fsckCommand() *cobra.Command {
	return storeCommand(&cobra.Command{
		Use: "fsck [BACKUP]", Short: "Check the invariants of the store, or of a backup, and change nothing", Args: cobra.MaximumNArgs(1),
		Example: "  parley fsck --config parley.yaml",
	}, func(ctx context.Context, config *app.Config, args []string) error {
		dir, err := os.MkdirTemp("", "parley-fsck-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if len(args) == 0 {
			args = []string{filepath.Join(dir, "backup")}
			if err := replaceFile(args[0], func(w io.Writer) error { return config.Backup(ctx, w) }); err != nil {
				return err
			}
		}
		file, err := os.Open(args[0])
		if err != nil {
			return badInput{err}
		}
		defer file.Close()
		breaches, err := config.Audit(ctx, file, dir)
		if err != nil {
			return err
		}
		var v audit
		if breaches != nil {
			v.Breaches = strings.Split(breaches.Error(), "\n")
			breaches = errors.New("the store breaks its invariants")
		}
		return errors.Join(show(c, v, c.drawAudit), breaches)
	})
}

func (c *console) drawAudit(v audit) {
	if len(v.Breaches) == 0 {
		fmt.Fprintln(c.out, "Every invariant holds.")
	}
	for _, breach := range v.Breaches {
		fmt.Fprintln(c.out, printable(breach))
	}
}
