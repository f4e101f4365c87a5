package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/sites"
)

// AgentConfig is an agent's file. docs/agent.md describes its keys.
type AgentConfig struct {
	Service    string `yaml:"service"`
	TokenFile  string `yaml:"token_file"`
	client.TLS `yaml:",inline"`
	State      string     `yaml:"state"`
	Allowed    []string   `yaml:"allowed_addresses"`
	Networks   []string   `yaml:"allowed_networks"`
	Site       siteConfig `yaml:"site"`

	path  string
	agent agent.Config
	web   *agent.Web
}

// LoadAgentConfig reads an agent's file, and those that it names.
func LoadAgentConfig(path string) (*AgentConfig, error) {
	c, err := readAgentConfig(path)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.chooseExecutor(), c.connect()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// readAgentConfig reads only the file itself, which users may read too.
func readAgentConfig(path string) (*AgentConfig, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &AgentConfig{}
	c.path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	err = decode(text, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := c.build(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c *AgentConfig) build(dir string) error {
	switch s := c.Site; {
	case c.Service == "" || c.TokenFile+c.CertFile == "" || c.State == "":
		return errors.New("it needs service, token_file or cert_file, and state")
	case slices.Contains([]string{"", "builtin", "agent"}, s.Adapter):
		return errors.New("site: set adapter to that of a scheduler, such as slurm")
	case s.Speed != nil || s.Owner != "" || s.Prices != nil || s.Sell != nil:
		return errors.New("site: speed, owner, prices and sell belong in the service's file")
	}
	one := Config{Sites: []siteConfig{c.Site}}
	one.Sites[0].Execute = nil // the service has it only for built-in sites
	if err := one.anchor(dir, &c.TokenFile, &c.CAFile, &c.CertFile, &c.KeyFile, &c.State); err != nil {
		return err
	}
	site, err := one.Sites[0].build()
	if err != nil {
		return fmt.Errorf("site: %w", err)
	}
	scheduler, ok := site.Adapter.(adapters.Scheduler)
	if !ok {
		return fmt.Errorf("site: the adapter %s has no scheduler", site.Kind)
	}
	maps.DeleteFunc(site.Users, func(client string, _ adapters.User) bool {
		return site.Clients != nil && !slices.Contains(site.Clients, client)
	})
	c.agent = agent.Config{
		Kind: site.Kind, Scheduler: scheduler, Policy: site.Policy, Users: site.Users, Execute: c.Site.Execute,
		State: c.State, Now: time.Now,
	}
	return nil
}

func (c *AgentConfig) connect() error {
	token, err := ReadToken(c.TokenFile)
	if c.TokenFile != "" && token == "" {
		return fmt.Errorf("token_file: %w", cmp.Or(err, errors.New("it is empty")))
	}
	trust, err := c.Load()
	if err != nil {
		return err
	}
	c.web, err = agent.NewWeb(c.Service, c.Site.Name, token, trust)
	if err != nil {
		return fmt.Errorf("service: %w", err)
	}
	return nil
}

// Run is the agent, until ctx ends.
func (c *AgentConfig) Run(ctx context.Context, dryRun bool, log *slog.Logger) error {
	c.agent.DryRun = dryRun
	c.agent.Log = log
	a, err := agent.Open(c.agent)
	if err != nil {
		return err
	}
	log.Info("the agent has started", "site", c.Site.Name, "state", c.State, "dry_run", dryRun)
	return errors.Join(a.Run(ctx, c.web), a.Close())
}

func agentLinks(specs []sites.Spec) map[string]*agent.Link {
	links := map[string]*agent.Link{}
	for _, s := range specs {
		if link, ok := s.Adapter.(*agent.Link); ok {
			links[s.Name] = link
		}
	}
	return links
}
