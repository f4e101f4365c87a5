package cli

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/app"
)

//go:embed demo/parley.yaml
var demoConfig []byte

const anyPort = "127.0.0.1:0"

func (c *console) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See Parley book, run, repair and lease, in half a minute",
		Long: "Start a service with some sites, and call it over HTTP: a workflow is booked, job scripts run, a site fails and a plan is repaired,\n" +
			"and a shortfall is leased at auction. It then keeps serving. All that it holds is thrown away when it stops.",
		Example: "  parley demo --exit",
		Args:    cobra.NoArgs,
	}
	exit := cmd.Flags().Bool("exit", false, "use a free port, and stop at the end of the tour")
	listen := cmd.Flags().String("listen", app.DefaultAddress, "the `address` to serve at; if it is in use, a free port is taken")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := os.MkdirTemp("", "parley-demo-")
		if err != nil {
			return err
		}
		return errors.Join(c.demo(cmd.Context(), dir, *listen, *exit), os.RemoveAll(dir))
	}
	return cmd
}

// stage is a service that the demo has started.
type stage struct {
	*app.Server
	stop   context.CancelFunc
	served chan struct{} // closed once err is set
	err    error
}

func (c *console) startStage(ctx context.Context, config *app.Config) (*stage, error) {
	log := c.logger(slog.LevelError) // a site fails on purpose
	server, err := app.Listen(ctx, config, log)
	if errors.Is(err, syscall.EADDRINUSE) {
		config.Listen = anyPort
		server, err = app.Listen(ctx, config, log)
	}
	if err != nil {
		return nil, err
	}
	s := &stage{Server: server, served: make(chan struct{})}
	ctx, s.stop = context.WithCancel(ctx)
	go func() {
		defer close(s.served)
		s.err = server.Serve(ctx)
	}()
	return s, nil
}

func (s *stage) end() {
	s.stop()
	<-s.served
}

func (c *console) demo(ctx context.Context, dir, listen string, exit bool) error {
	config, err := app.ParseConfig([]byte("{listen: '"+anyPort+"', data: partner, sites: [{name: local, nodes: 4, cores_per_node: 16}]}"), dir)
	if err != nil {
		return err
	}
	partner, err := c.startStage(ctx, config)
	if err != nil {
		return err
	}
	defer partner.end()
	config, err = app.ParseConfig(bytes.ReplaceAll(demoConfig, []byte("PARTNER"), []byte(partner.URL())), dir)
	if err != nil {
		return err
	}
	config.Listen = listen
	if exit {
		config.Listen = anyPort
	} else if home, err := app.DefaultDataDir(); err == nil {
		config.TokenFile = app.TokenFile(home) // where the other commands look
	}
	main, err := c.startStage(ctx, config)
	if err != nil {
		return err
	}
	defer main.end()
	token, err := app.ReadToken(config.TokenFile)
	if err != nil {
		return err
	}
	t := tour{console: c, service: client.New(main.URL(), token), stopPartner: partner.end, folder: filepath.Join(dir, "home")}
	if err := t.give(ctx); err != nil || exit {
		return err
	}
	link, err := t.service.SignInLink(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.err, "\nServing at %s until you press Ctrl-C. This link opens the console, signed in, once:\n  %s\nIn another terminal, try:\n", main.URL(), link.URL)
	if main.URL() != defaultURL {
		fmt.Fprintf(c.err, "  export PARLEY_URL=%s\n", main.URL())
	}
	fmt.Fprint(c.err, "  parley free\n  parley book --cores 96 --for 2h --by +4h\n  parley list\n  parley console\n")
	<-main.served
	return main.err
}
