package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/adapters/gridengine"
	"parley.example/parley/adapters/oar"
	"parley.example/parley/adapters/pbs"
	"parley.example/parley/adapters/peer"
	"parley.example/parley/adapters/script"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
)

func validSiteName(name string) bool { return agreement.IsName(name, "_.-") }

// sites builds the adapters, without calling them.
func (c *Config) sites() ([]sites.Spec, error) {
	var specs []sites.Spec
	for i, config := range c.Sites {
		site, err := config.build()
		if err == nil {
			err = cmp.Or(config.Sell.check(site.Kind), config.Buy.check(site.Kind), c.equip(&site, config))
		}
		if slices.ContainsFunc(specs, func(s sites.Spec) bool { return s.Name == config.Name }) {
			err = errors.New("another site has the same name")
		}
		if err != nil {
			return nil, fmt.Errorf("site %d (%s): %w", i+1, cmp.Or(config.Name, "no name"), err)
		}
		specs = append(specs, site)
	}
	return specs, nil
}

func (c siteConfig) build() (site sites.Spec, err error) {
	site = sites.Spec{
		Name: c.Name, Kind: cmp.Or(c.Adapter, "builtin"), Speed: *cmp.Or(c.Speed, new(1.0)), Users: map[string]adapters.User{},
		Open: c.Adapter == "parley" && c.Users == nil || c.Adapter == "agent", Clients: c.Clients, Owner: cmp.Or(c.Owner, adminName), Prices: billing.Prices{},
		Eviction: int64(time.Duration(c.Eviction).Seconds()), Buys: c.Buy != nil,
	}
	if !validSiteName(c.Name) {
		return site, errors.New("its name must be 1 to 64 letters, digits, '_', '.' and '-', with no spaces")
	}
	if !(site.Speed >= 1e-3 && site.Speed <= 1e6) {
		return site, errors.New("speed must be from 0.001 to 1000000")
	}
	site.Policy, err = c.Policy.build()
	if err != nil {
		return site, err
	}
	for name, p := range c.Prices {
		counted := name == api.Cores || name == api.Memory || c.Resources[name] > 0 ||
			site.Kind != "builtin" && (name == api.Nodes || name == adapters.GPUs || strings.HasPrefix(name, adapters.GPUs+":"))
		site.Prices[name] = billing.Price(p)
		if !counted {
			return site, fmt.Errorf("prices: it has no resource %q", name)
		}
	}
	if _, priced := c.Prices[api.Nodes]; priced { // a part of a node would cost nothing
		site.Policy.WholeNodes = true
	}
	for client, user := range c.Users {
		if err := checkUser(site.Kind, user); err != nil {
			return site, fmt.Errorf("users: %s: %w", client, err)
		}
		site.Users[client] = user
	}
	site.Adapter, err = c.adapter(site.Kind)
	return site, err
}

// checkUser refuses an entry of users that a site of that kind would not honour.
func checkUser(kind string, user adapters.User) error {
	switch {
	case user.Name == "" && !user.Class():
		return errors.New("say which user it is, as in {user: alice}")
	case kind == "slurm":
		return slurm.CheckUser(user)
	case kind != "exec" && (user.Class() || user.QOS != "" || user.WholeAccount):
		return errors.New("only Slurm has a qos, or reserves for a whole account or a group")
	}
	return nil
}

func (c siteConfig) adapter(kind string) (adapters.Site, error) {
	if err := c.checkKeys(kind); err != nil {
		return nil, err
	}
	switch kind {
	case "builtin":
		pool := adapters.Pool{Nodes: int64(c.Nodes), CoresPerNode: int64(c.CoresPerNode), MemoryPerNode: int64(c.MemoryPerNode), Resources: api.Amounts{}}
		for name, amount := range c.Resources {
			pool.Resources[name] = int64(amount)
		}
		return builtin.New(pool)
	case "slurm":
		config := *cmp.Or(c.Slurm, &slurm.Config{})
		config.Users = c.Users
		return slurm.New(config)
	case "gridengine":
		return gridengine.New(*cmp.Or(c.GridEngine, &gridengine.Config{}))
	case "oar":
		return oar.New(*cmp.Or(c.OAR, &oar.Config{}))
	case "pbs":
		return pbs.New(*cmp.Or(c.PBS, &pbs.Config{})), nil
	case "parley":
		return peer.New(*cmp.Or(c.Parley, &peer.Config{}))
	case "exec":
		return script.New(*cmp.Or(c.Exec, &script.Config{}))
	}
	return agent.NewLink(), nil
}

// checkKeys refuses an unknown adapter, and keys that the adapter would pass over.
func (c siteConfig) checkKeys(kind string) error {
	given := map[string]bool{
		"builtin": false, "agent": false, "slurm": c.Slurm != nil, "gridengine": c.GridEngine != nil, "oar": c.OAR != nil,
		"pbs": c.PBS != nil, "parley": c.Parley != nil, "exec": c.Exec != nil,
	}
	kinds := slices.Sorted(maps.Keys(given))
	switch other := slices.IndexFunc(kinds, func(k string) bool { return given[k] && k != kind }); {
	case !slices.Contains(kinds, kind):
		return fmt.Errorf("there is no adapter %q: use one of %s", kind, strings.Join(kinds, ", "))
	case kind == "agent" && (other >= 0 || c.Users != nil || c.Execute != nil || c.Rclone):
		return errors.New("users, execute and the scheduler's settings belong in the agent's own file")
	case other >= 0:
		return fmt.Errorf("%s is for the adapter %[1]s: set adapter, or remove it", kinds[other])
	case kind != "builtin" && (c.Nodes > 0 || c.CoresPerNode > 0 || c.MemoryPerNode > 0 || c.Resources != nil || c.Execute != nil || c.RunAs+c.WorkDir != ""):
		return errors.New("nodes, cores_per_node, memory_per_node, resources, execute, run_as and work_dir are for built-in sites: a scheduler reports its own size")
	}
	return nil
}

// SuperviseCommand is the hidden command under which the binary supervises a run.
const SuperviseCommand = "supervise"

// equip gives a site its executor. At a built-in site, the admin's programs run
// as the service, and anyone else's only under another account.
func (c *Config) equip(site *sites.Spec, config siteConfig) error {
	web := c.allowed.Client(c.allowed.Transport())
	if cluster, ok := site.Adapter.(*slurm.Cluster); ok {
		site.Executor = slurm.Executor{Cluster: cluster, Web: web, Rclone: config.Rclone}
	}
	if link, ok := site.Adapter.(*agent.Link); ok {
		site.Executor = link
	}
	if len(config.Execute) == 0 {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	site.Executor = &builtin.Executor{
		State:      c.runsFolder(),
		Root:       config.WorkDir,
		Rclone:     config.Rclone,
		Supervisor: []string{self, SuperviseCommand},
		Web:        web,
	}
	site.Users = map[string]adapters.User{}
	taken := map[string]string{} // by account: its client
	for _, client := range config.Execute {
		site.Users[client] = adapters.User{}
		if client == adminName {
			continue
		}
		account := cmp.Or(config.Users[client].Name, config.RunAs)
		site.Users[client] = adapters.User{Name: account}
		if account == "" {
			return fmt.Errorf("execute lists %s, who needs an account in run_as or users: one that cannot read the service's data", client)
		}
		if other := cmp.Or(taken[account], client); other != client {
			return fmt.Errorf("%s and %s would both run as %s, and could read each other's files: give each an account in users", other, client, account)
		}
		if err := site.Executor.Permits(site.Users[client]); err != nil {
			return fmt.Errorf("the account of %s: %w", client, err)
		}
		taken[account] = client
	}
	return nil
}

func (c *Config) checkLinks() error {
	for i, l := range c.Links {
		if len(l.Between) != 2 || l.Between[0] == l.Between[1] || l.Bandwidth == 0 {
			return fmt.Errorf("link %d: it needs two sites in between, and a bandwidth", i+1)
		}
		for _, name := range l.Between {
			if !slices.ContainsFunc(c.Sites, func(s siteConfig) bool { return s.Name == name }) {
				return fmt.Errorf("link %d: there is no site %q", i+1, name)
			}
		}
	}
	return nil
}

// bandwidth returns the bytes a second between two sites.
func (c *Config) bandwidth(from, to string) float64 {
	for _, l := range c.Links {
		if l.Between[0] == from && l.Between[1] == to || l.Between[0] == to && l.Between[1] == from {
			return float64(l.Bandwidth)
		}
	}
	return float64(c.Bandwidth)
}
