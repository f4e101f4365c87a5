package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/passwd"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/internal/egress"
)

// HelperCommand is the hidden command that an agent which is not root runs as its users, through sudo.
const HelperCommand = "as-user"

// ownExecutor returns the executor that acts with this process's own rights.
func (c *AgentConfig) ownExecutor() (slurm.Executor, error) {
	cluster, ok := c.agent.Scheduler.(*slurm.Cluster)
	if !ok {
		return slurm.Executor{}, errors.New("site: execute needs the adapter slurm")
	}
	allowed, err := egress.NewList(c.Allowed)
	if err != nil {
		return slurm.Executor{}, err
	}
	allowed, err = allowed.WithNetworks(c.Networks)
	return slurm.Executor{Cluster: cluster, Rclone: c.Site.Rclone, Web: allowed.Client(allowed.Transport())}, err
}

// chooseExecutor gives the agent its executor, if the site lists clients under execute.
func (c *AgentConfig) chooseExecutor() error {
	if len(c.agent.Execute) == 0 {
		return nil
	}
	executor, err := c.ownExecutor()
	if err != nil {
		return err
	}
	for _, client := range c.agent.Execute {
		if err := checkRunsAs(c.agent.Users[client]); err != nil {
			return fmt.Errorf("site: execute lists %s: %w", client, err)
		}
	}
	if os.Geteuid() == 0 {
		c.agent.Executor = executor
		return nil
	}
	if conf := os.Getenv("SLURM_CONF"); conf != "" && (c.Site.Slurm == nil || c.Site.Slurm.Conf == "") {
		return fmt.Errorf("site: SLURM_CONF is set, and sudo usually drops it: add slurm: {conf: %s}", conf)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	helper := [3]string{self, HelperCommand, c.path}
	sudo := agent.Sudo{Helper: helper, Pilots: &agent.Sessions{Helper: helper}}
	executor.Pilots = sudo.Pilots
	executor.Records = sudo.Record
	sudo.Executor = executor
	c.agent.Executor = sudo
	return nil
}

// checkRunsAs refuses a user whose programs would have more rights than a user's.
func checkRunsAs(user adapters.User) error {
	if user.Name == "" {
		return errors.New("give it a user under users")
	}
	if err := command.Plain(user.Name); err != nil {
		return err
	}
	account, err := passwd.Lookup(user.Name)
	switch {
	case err != nil:
		return fmt.Errorf("its user %s: %w", user.Name, err)
	case account.UID == 0:
		return errors.New("the agent runs nothing as root: give it another user")
	case int(account.UID) == os.Geteuid():
		return errors.New("its user is the agent's own, who can read the token and make reservations: give it another")
	}
	return nil
}

// Help does one of an agent's requests as the user who runs it, if the agent's file lists that user.
func Help(ctx context.Context, path string, in io.Reader, out io.Writer) error {
	me, err := passwd.Lookup("")
	if err != nil {
		return err
	}
	if me.UID == 0 {
		return errors.New("the agent runs nothing as root")
	}
	c, err := readAgentConfig(path)
	if err != nil {
		return err
	}
	executor, err := c.ownExecutor()
	if err != nil {
		return err
	}
	var mine []adapters.User
	for _, client := range c.agent.Execute {
		if user := c.agent.Users[client]; user.Name == me.Name {
			mine = append(mine, user)
		}
	}
	return agent.Help(ctx, executor, mine, in, out)
}
