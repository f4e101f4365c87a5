package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/passwd"
)

// maxSkew is how many seconds the controller's clock may differ from this machine's.
const maxSkew = 5

var (
	_ adapters.Checker = (*Cluster)(nil)

	userNumber = regexp.MustCompile(`\((\d+)\)`)
	clockLine  = regexp.MustCompile(`sdiag output at .*\((\d+)\)`)
)

// Check implements adapters.Checker.
func (c *Cluster) Check(ctx context.Context, users []adapters.User) []adapters.Finding {
	s, err := c.readSettings(ctx)
	if err != nil {
		return []adapters.Finding{{Subject: "version", Detail: err.Error(), Failed: true}}
	}
	rights, admin := c.checkRights(ctx, firstGroup(userNumber, s["SlurmUser"]))
	all := []adapters.Finding{{Subject: "version", Detail: "Slurm " + s["SLURM_VERSION"]}, rights, c.checkClock(ctx)}
	all = append(all, command.CheckUsers(users)...)
	c.accounting.expire()
	c.setAside.expire()
	l, err := c.readLayout(ctx, s)
	if err != nil {
		return append(all, adapters.Finding{Subject: "partitions", Detail: err.Error(), Failed: true})
	}
	return slices.Concat(all, l.checkPartitions(users), l.checkNodes(admin))
}

// checkPartitions fails for a partition that runs no job, and for a user whom none would serve.
func (l *layout) checkPartitions(users []adapters.User) []adapters.Finding {
	var all []adapters.Finding
	for _, what := range l.unread {
		all = append(all, adapters.Finding{Subject: "limits", Detail: what, Failed: true})
	}
	var open []partition
	for _, p := range l.offered {
		detail := cmp.Or(p.closed(), describeBounds(p.bounds(nil)))
		all = append(all, adapters.Finding{Subject: "partition " + p.name, Detail: detail, Failed: p.closed() != ""})
		if p.closed() == "" {
			open = append(open, p)
		}
	}
	for _, user := range users {
		var finding adapters.Finding
		for _, p := range open {
			limits := l.limits(user, p)
			finding.Subject = "jobs of " + cmp.Or(user.Name, user.Group, user.Account)
			finding.Detail = cmp.Or(limits.Closed, describeBounds(limits.Bounds))
			finding.Failed = limits.Closed != ""
			if !finding.Failed {
				break
			}
		}
		if len(open) > 0 {
			all = append(all, finding)
		}
	}
	return all
}

func describeBounds(bounds []adapters.Bound) string {
	if len(bounds) == 0 {
		return "no limits on a job"
	}
	var rules []string
	for _, b := range bounds {
		rules = append(rules, b.Rule)
	}
	return strings.Join(slices.Compact(rules), "; ")
}

// checkNodes says what can be reserved of a node, and whether Parley can wake those that sleep.
func (l *layout) checkNodes(admin bool) []adapters.Finding {
	nodes, _ := l.describeAll(nil)
	some := func(test func(adapters.Node) bool) bool { return slices.ContainsFunc(nodes, test) }
	parts := "only whole nodes can be reserved"
	if some(func(n adapters.Node) bool { return n.Parts.Cores }) {
		parts = "cores can be reserved"
		if some(func(n adapters.Node) bool { return n.Parts.Cores && len(n.Resources) > 0 && n.Parts.CoresWithGPUs == 0 }) {
			parts += "; a task with GPUs takes whole nodes (to reserve GPUs takes Slurm 23.11, one type on a node, and both gres/gpu and gres/gpu:TYPE in AccountingStorageTRES)"
		}
		if some(func(n adapters.Node) bool { return n.Parts.Cores && !n.Parts.Memory }) {
			parts += "; a task that names its memory takes whole nodes (only MaxMemPerCPU would keep others from using it)"
		}
	}
	all := []adapters.Finding{{Subject: "parts of nodes", Detail: parts}}
	if note := l.threadsNote(nodes); note != "" {
		all = append(all, adapters.Finding{Subject: "cores", Detail: note})
	}
	if !admin && some(func(n adapters.Node) bool { return n.BootSeconds > 0 }) {
		all = append(all, adapters.Finding{Subject: "power saving", Detail: "only an administrator can wake the nodes that are powered down", Failed: true})
	}
	return all
}

func firstGroup(pattern *regexp.Regexp, text string) string {
	if found := pattern.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

// checkRights also reports whether Parley's account is more than an operator.
func (c *Cluster) checkRights(ctx context.Context, slurmUser string) (_ adapters.Finding, admin bool) {
	me, err := passwd.Lookup("")
	if err != nil {
		return adapters.Finding{Subject: "rights", Detail: err.Error(), Failed: true}, false
	}
	if me.UID == 0 || fmt.Sprint(me.UID) == slurmUser {
		return adapters.Finding{Subject: "rights", Detail: me.Name + " is root or the SlurmUser"}, true
	}
	out, _ := c.tools.Run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", me.Name, "format=AdminLevel") // a failure shows no level
	level := strings.TrimSpace(out)
	if level == "Operator" || level == "Administrator" {
		return adapters.Finding{Subject: "rights", Detail: me.Name + " has the level " + level}, level == "Administrator"
	}
	return adapters.Finding{Subject: "rights", Detail: me.Name + " is not root, the SlurmUser or an operator, so it cannot reserve", Failed: true}, false
}

func (c *Cluster) checkClock(ctx context.Context) adapters.Finding {
	out, err := c.tools.Run(ctx, "sdiag")
	theirs, unreadable := strconv.ParseInt(firstGroup(clockLine, out), 10, 64)
	if err != nil || unreadable != nil {
		return adapters.Finding{Subject: "controller's clock", Detail: "sdiag does not give it", Failed: true}
	}
	skew := theirs - time.Now().Unix()
	return adapters.Finding{Subject: "controller's clock", Detail: fmt.Sprintf("%+d s from this machine's", skew), Failed: max(skew, -skew) > maxSkew}
}
