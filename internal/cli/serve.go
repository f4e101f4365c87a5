package cli

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/client"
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

var (
	//go:embed demo/parley.yaml
	demoConfig []byte
	//go:embed demo/workflow.json
	demoWorkflow []byte
)

func (c *console) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Start three built-in sites and book a workflow across them",
		Long:    "Start three built-in sites, book a workflow across them over HTTP, and keep serving. Its bookings are thrown away when it stops.",
		Example: "  parley demo --exit",
		Args:    cobra.NoArgs,
	}
	exit := cmd.Flags().Bool("exit", false, "use a free port, and stop once the workflow is booked")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := os.MkdirTemp("", "parley-demo-")
		if err != nil {
			return err
		}
		return errors.Join(c.demo(cmd.Context(), dir, *exit), os.RemoveAll(dir))
	}
	return cmd
}

func (c *console) demo(ctx context.Context, dir string, exit bool) error {
	const anyPort = "127.0.0.1:0"
	config, err := app.ParseConfig(demoConfig, dir)
	if err != nil {
		return err
	}
	if exit {
		config.Listen = anyPort
	} else if home, err := app.DefaultDataDir(); err == nil {
		config.TokenFile = app.TokenFile(home) // where the other commands look
	}
	server, err := app.Listen(ctx, config, c.logger(slog.LevelWarn))
	if errors.Is(err, syscall.EADDRINUSE) {
		config.Listen = anyPort
		server, err = app.Listen(ctx, config, c.logger(slog.LevelWarn))
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()

	if err = c.tour(ctx, server.URL(), config.TokenFile); err != nil || exit {
		stop()
	} else {
		fmt.Fprintf(c.err, "\nServing at %s until you press Ctrl-C. In another terminal, try:\n", server.URL())
		if server.URL() != defaultURL {
			fmt.Fprintf(c.err, "  export PARLEY_URL=%s\n", server.URL())
		}
		fmt.Fprint(c.err, "  parley sites\n  parley book --cores 96 --for 2h --by +3h\n  parley list\n")
	}
	return errors.Join(err, <-served)
}

func (c *console) tour(ctx context.Context, url, tokenFile string) error {
	token, err := app.ReadToken(tokenFile)
	if err != nil {
		return err
	}
	service := client.New(url, token)
	status, err := service.Book(ctx, client.Offer{Document: demoWorkflow})
	if err != nil {
		return err
	}
	return c.showAgreement(status, true)
}
