package app

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"

	"parley.example/parley/adapters/builtin"
	"parley.example/parley/internal/cgroup"
	"parley.example/parley/metasched/sites"
)

// sharesConfig has a built-in site divide its cores among standbys. Amounts are in percent.
type sharesConfig struct {
	System  *count `yaml:"system"`
	Minimum *count `yaml:"minimum"`
	Cgroup  string `yaml:"cgroup"`
}

func (c *sharesConfig) shares() sites.Shares {
	return sites.Shares{System: int64(*cmp.Or(c.System, new(count(10)))), Minimum: int64(*cmp.Or(c.Minimum, new(count(30))))}
}

func (c *Config) checkShares() error {
	cores := 0
	for _, s := range c.Sites {
		if s.Shares == nil {
			continue
		}
		cores += int(s.Nodes * max(1, s.CoresPerNode))
		switch shares := s.Shares.shares(); {
		case len(s.Execute) == 0:
			return fmt.Errorf("site %s: shares are for a built-in site that lists somebody under execute", s.Name)
		case shares.System > 50 || shares.Minimum < 10 || shares.Minimum > 100:
			return fmt.Errorf("site %s: shares: system must be from 0 to 50, and minimum from 10 to 100", s.Name)
		case cores > runtime.NumCPU():
			return fmt.Errorf("site %s: the sites with shares have %d cores, and this machine has %d", s.Name, cores, runtime.NumCPU())
		}
	}
	return nil
}

// enforceShares lets the sites that ask for it promise shares, if this machine can keep them.
func (c *Config) enforceShares(specs []sites.Spec, log *slog.Logger) {
	for i, s := range c.Sites {
		executor, ok := specs[i].Executor.(*builtin.Executor)
		if !ok || s.Shares == nil {
			continue
		}
		roots := cgroup.Roots
		problems := []error(nil)
		if s.Shares.Cgroup != "" {
			roots = []cgroup.Group{cgroup.Group(s.Shares.Cgroup)}
		}
		for _, root := range roots {
			if err := root.Probe(); err != nil {
				problems = append(problems, err)
			} else if executor.Shares == "" {
				executor.Shares = root
				specs[i].Shares = s.Shares.shares()
			}
		}
		if executor.Shares == "" {
			log.Warn("no control group can enforce shares, so standbys get whole cores", "site", s.Name, "error", errors.Join(problems...))
		}
	}
}
