package cli

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"parley.example/parley/internal/app"
	"parley.example/parley/internal/server/identity"
)

func (c *console) logger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: identity.RedactAttr}
	if c.json {
		return slog.New(slog.NewJSONHandler(c.err, options))
	}
	return slog.New(slog.NewTextHandler(c.err, options))
}

func (c *console) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the service",
		Long:    "Run the service. With no configuration it has one built-in site, the size of this machine.",
		Example: "  parley serve --config parley.yaml",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().String("config", "", "the configuration `FILE`")
	verbose := cmd.Flags().Bool("verbose", false, "log every request, not only changes and refusals")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := app.LoadConfig(*path)
		if err != nil {
			return badInput{err}
		}
		log := c.logger(slog.LevelInfo)
		if *verbose {
			log = c.logger(slog.LevelDebug)
		}
		app.FitMemory()
		server, err := app.Listen(cmd.Context(), config, log)
		if err != nil {
			return err
		}
		log.Info("serving", "url", server.URL(), "data", config.Data, "admin_token_file", config.TokenFile)
		hangUps := make(chan os.Signal, 1)
		signal.Notify(hangUps, syscall.SIGHUP)
		go func() {
			for range hangUps {
				if err := server.Reload(); err != nil {
					log.Error("the configuration stays as it was", "error", err)
				}
			}
		}()
		return server.Serve(cmd.Context())
	}
	return cmd
}
