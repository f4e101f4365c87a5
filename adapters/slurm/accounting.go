package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// limitColumn is a column of sacctmgr's that holds a limit.
type limitColumn struct {
	name  string
	scope adapters.Scope
	// resource is what it counts, or "" if it holds a list of trackable resources.
	resource string
	// same is the column of a QOS that overrides this one, if that has another name.
	same    string
	perUser bool
}

var (
	qosLimits = []limitColumn{
		{name: "MaxWall", scope: adapters.MostPerJob, resource: adapters.Seconds},
		{name: "MaxTRESPerJob", scope: adapters.MostPerJob},
		{name: "MaxTRESPerNode", scope: adapters.MostPerNode},
		{name: "MaxTRESMinsPerJob", scope: adapters.MostOverTime},
		{name: "MinTRESPerJob", scope: adapters.LeastPerJob},
		{name: "MaxJobsPerUser", scope: adapters.MostAtOnce, resource: adapters.Jobs, perUser: true},
		{name: "MaxSubmitJobsPerUser", scope: adapters.MostAtOnce, resource: adapters.Jobs, perUser: true},
		{name: "MaxTRESPerUser", scope: adapters.MostAtOnce, perUser: true},
		{name: "MaxJobsPerAccount", scope: adapters.MostAtOnce, resource: adapters.Jobs},
		{name: "MaxTRESPerAccount", scope: adapters.MostAtOnce},
		{name: "GrpJobs", scope: adapters.MostAtOnce, resource: adapters.Jobs},
		{name: "GrpTRES", scope: adapters.MostAtOnce},
	}
	// An association inherits these from its account, and sacctmgr shows the result.
	inheritedLimits = []limitColumn{
		{name: "MaxWall", scope: adapters.MostPerJob, resource: adapters.Seconds},
		{name: "MaxTRESPerJob", scope: adapters.MostPerJob},
		{name: "MaxTRESPerNode", scope: adapters.MostPerNode},
		{name: "MaxTRESMinsPerJob", scope: adapters.MostOverTime},
		{name: "MaxJobs", scope: adapters.MostAtOnce, resource: adapters.Jobs, same: "MaxJobsPerUser", perUser: true},
		{name: "MaxSubmitJobs", scope: adapters.MostAtOnce, resource: adapters.Jobs, same: "MaxSubmitJobsPerUser", perUser: true},
	}
	// These bind an association together with all below it.
	groupLimits = []limitColumn{
		{name: "GrpJobs", scope: adapters.MostAtOnce, resource: adapters.Jobs},
		{name: "GrpTRES", scope: adapters.MostAtOnce},
	}

	qosColumns         = columnNames([]string{"Name", "Flags"}, qosLimits)
	associationColumns = columnNames([]string{"Account", "User", "Partition", "ParentName", "QOS", "DefaultQOS"}, slices.Concat(inheritedLimits, groupLimits))
	userColumns        = []string{"User", "DefaultAccount"}
)

func columnNames(names []string, limits []limitColumn) []string {
	for _, column := range limits {
		names = append(names, column.name)
	}
	return names
}

// row is one line of sacctmgr's, by column.
type row map[string]string

func parseRows(out string, columns []string) []row {
	var rows []row
	for line := range strings.Lines(out) {
		values := strings.Split(strings.TrimSpace(line), "|")
		if len(values) != len(columns) {
			continue
		}
		r := row{}
		for i, column := range columns {
			r[column] = values[i]
		}
		rows = append(rows, r)
	}
	return rows
}

// bounds returns the limits in one column of a row. Its cores are Slurm's CPUs.
func (r row) bounds(column limitColumn, owner string) []adapters.Bound {
	value := r[column.name]
	var number command.Numbers
	amounts := parseTRES(value)
	switch column.resource {
	case adapters.Seconds:
		amounts[column.resource] = duration(&number, value)
	case adapters.Jobs:
		amounts[column.resource] = number.Int(value)
	}
	if number.Failed {
		return nil
	}
	var all []adapters.Bound
	for _, resource := range slices.Sorted(maps.Keys(amounts)) {
		b := adapters.Bound{
			Rule:     fmt.Sprintf("%s %.100s of %s", column.name, value, owner),
			Scope:    column.scope,
			Resource: resource,
			Amount:   amounts[resource],
		}
		if column.scope == adapters.MostOverTime {
			b.Amount = min(b.Amount, adapters.Idle/minute) * minute
		}
		all = append(all, b)
	}
	return all
}

// accounting is what the database says of the site's users.
type accounting struct {
	qos, accounts, users map[string]row // by name
	associations         []row          // of the users
}

func (c *Cluster) readAccounting(ctx context.Context, cluster string) (*accounting, error) {
	var names []string
	for _, user := range c.config.Users {
		if command.Plain(user.Name) == nil {
			names = append(names, user.Name)
		}
	}
	var qos, accounts, users, associations []row
	var group errgroup.Group
	read := func(into *[]row, columns []string, what ...string) {
		group.Go(func() error {
			args := slices.Concat([]string{"--noheader", "--parsable2", "show"}, what, []string{"format=" + strings.Join(columns, ",")})
			out, err := c.tools.Run(ctx, "sacctmgr", args...)
			*into = parseRows(out, columns)
			return err
		})
	}
	read(&qos, qosColumns, "qos")
	read(&accounts, associationColumns, "association", "cluster="+cluster, `user=""`)
	if len(names) > 0 {
		read(&users, userColumns, "user", "names="+strings.Join(names, ","), "cluster="+cluster)
		read(&associations, associationColumns, "association", "cluster="+cluster, "user="+strings.Join(names, ","))
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(accounts) == 0 { // every cluster has the account root
		return nil, command.Unreadable("sacctmgr", "")
	}
	return &accounting{qos: index(qos, "Name"), accounts: index(accounts, "Account"), users: index(users, "User"), associations: associations}, nil
}

func index(rows []row, column string) map[string]row {
	indexed := make(map[string]row, len(rows))
	for _, r := range rows {
		indexed[r[column]] = r
	}
	return indexed
}

// standing is how the accounting database sees one user's jobs in one partition.
type standing struct {
	association row      // nil if there is none
	lineage     []string // the jobs' account, and then those above it
	qos         string
}

// standingOf may be called on nil, for a cluster that enforces no accounting.
func (a *accounting) standingOf(user adapters.User, partition string) standing {
	s := standing{qos: user.QOS}
	account := user.Account
	if a == nil {
		s.lineage = list(account)
		return s
	}
	// The database keeps names in lower case.
	name := strings.ToLower(user.Name)
	account = strings.ToLower(cmp.Or(account, a.users[name]["DefaultAccount"]))
	if name == "" {
		s.association = a.accounts[account]
	}
	for _, r := range a.associations {
		general := r["Partition"] == "" && s.association == nil
		if r["User"] == name && r["Account"] == account && (general || strings.EqualFold(r["Partition"], partition)) {
			s.association = r
		}
	}
	for account != "" && !slices.Contains(s.lineage, account) {
		s.lineage = append(s.lineage, account)
		account = a.accounts[account]["ParentName"]
	}
	s.qos = strings.ToLower(cmp.Or(s.qos, s.association["DefaultQOS"]))
	if allowed := list(s.association["QOS"]); s.qos == "" && len(allowed) == 1 {
		s.qos = allowed[0]
	}
	if s.qos == "" && s.association != nil {
		s.qos = "normal"
	}
	return s
}

// limits returns all that binds a user's jobs in a partition, but for its State.
// Its cores are Slurm's CPUs.
func (a *accounting) limits(user adapters.User, p partition) adapters.Limits {
	s := a.standingOf(user, p.name)
	limits := adapters.Limits{Closed: p.excludes(user, s.lineage, s.qos)}
	if a == nil || user.Name == "" && user.Account == "" { // a group's members each have accounts of their own
		limits.Bounds = p.bounds(nil)
		return limits
	}
	switch {
	case s.association == nil && user.Name == "":
		limits.Closed = fmt.Sprintf("Slurm's accounting has no account %s", user.Account)
	case s.association == nil:
		limits.Closed = fmt.Sprintf("Slurm's accounting has no association of the user %s with %s in the partition %s", user.Name, cmp.Or(user.Account, "an account"), p.name)
	case p.cluster.enforces("qos") && !slices.Contains(list(s.association["QOS"]), s.qos):
		limits.Closed = fmt.Sprintf("the account %s allows the QOS %s, not %s", s.lineage[0], s.association["QOS"], s.qos)
	}
	limits.Bounds = p.bounds(list(a.qos[s.qos]["Flags"]))
	if p.cluster.enforces("limits") && s.association != nil {
		limits.Bounds = append(limits.Bounds, a.bounds(s, p.get("QoS"), user.Class())...)
	}
	return limits
}

// bounds applies Slurm's order: of each limit, the first that is set counts. The
// partition's QOS comes first, then the job's, and then the association.
func (a *accounting) bounds(s standing, partitionQOS string, class bool) []adapters.Bound {
	var all []adapters.Bound
	setByQOS := map[[2]string]bool{}
	add := func(r row, columns []limitColumn, owner string, isQOS bool) {
		for _, column := range columns {
			for _, b := range r.bounds(column, owner) {
				key := [2]string{cmp.Or(column.same, column.name), b.Resource}
				if setByQOS[key] || class && column.perUser {
					continue
				}
				setByQOS[key] = isQOS
				all = append(all, b)
			}
		}
	}
	order := []string{partitionQOS, s.qos}
	if slices.Contains(list(a.qos[s.qos]["Flags"]), "OverPartQOS") {
		slices.Reverse(order)
	}
	for _, name := range order {
		add(a.qos[name], qosLimits, "the QOS "+name, true)
	}
	owner := "the account " + s.lineage[0]
	if user := s.association["User"]; user != "" {
		owner = fmt.Sprintf("the user %s in %s", user, owner)
	}
	add(s.association, inheritedLimits, owner, false)
	if s.association["User"] != "" && !class {
		add(s.association, groupLimits, owner, false)
	}
	for _, account := range s.lineage {
		add(a.accounts[account], groupLimits, "the account "+account, false)
	}
	return all
}
