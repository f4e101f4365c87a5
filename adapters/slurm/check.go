package slurm

import (
	"context"
	"fmt"
	"regexp"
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

	versionLine = regexp.MustCompile(`(?m)^SLURM_VERSION\s*= (\S+)`)
	ownerLine   = regexp.MustCompile(`(?m)^SlurmUser\s*= .*\((\d+)\)`)
	clockLine   = regexp.MustCompile(`sdiag output at .*\((\d+)\)`)
)

// Check implements adapters.Checker.
func (c *Cluster) Check(ctx context.Context, users []adapters.User) []adapters.Finding {
	config, err := c.tools.Run(ctx, "scontrol", "show", "config")
	if err != nil {
		return []adapters.Finding{{Subject: "version", Detail: err.Error(), Failed: true}}
	}
	all := []adapters.Finding{{Subject: "version", Detail: "Slurm " + firstGroup(versionLine, config)}, c.checkRights(ctx, firstGroup(ownerLine, config)), c.checkClock(ctx)}
	return append(all, command.CheckUsers(users)...)
}

func firstGroup(pattern *regexp.Regexp, text string) string {
	if found := pattern.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

func (c *Cluster) checkRights(ctx context.Context, slurmUser string) adapters.Finding {
	me, err := passwd.Lookup("")
	if err != nil {
		return adapters.Finding{Subject: "rights", Detail: err.Error(), Failed: true}
	}
	if me.UID == 0 || fmt.Sprint(me.UID) == slurmUser {
		return adapters.Finding{Subject: "rights", Detail: me.Name + " is root or the SlurmUser"}
	}
	level, _ := c.tools.Run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", me.Name, "format=AdminLevel") // a failure shows no level
	if level = strings.TrimSpace(level); level == "Operator" || level == "Administrator" {
		return adapters.Finding{Subject: "rights", Detail: me.Name + " has the level " + level}
	}
	return adapters.Finding{Subject: "rights", Detail: me.Name + " is not root, the SlurmUser or an operator, so it cannot reserve", Failed: true}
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
