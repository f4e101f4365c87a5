package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"parley.example/parley/internal/app"
)

func (c *console) agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "agent --config FILE",
		Short:   "Connect a scheduler to a service, under the site's own policy",
		Long:    "Run beside a scheduler, dial out to the service, and make those of its bookings and run those of its programs that the file allows.",
		Example: "  parley agent --config /etc/parley/agent.yaml --dry-run",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().String("config", "", "the agent's `FILE`")
	dryRun := cmd.Flags().Bool("dry-run", false, "check and log each change, and make none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return badInput{errors.New("name the agent's file with --config")}
		}
		config, err := app.LoadAgentConfig(*path)
		if err != nil {
			return badInput{err}
		}
		return config.Run(cmd.Context(), *dryRun, c.logger(slog.LevelInfo))
	}
	return cmd
}

func (c *console) helperCommand() *cobra.Command {
	return &cobra.Command{
		Use: app.HelperCommand + " FILE", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return app.Help(cmd.Context(), args[0], c.in, c.out) },
	}
}
