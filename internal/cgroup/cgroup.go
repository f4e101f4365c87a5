// Package cgroup gives a process and its children a share of the processor,
// through Linux's control groups of either version.
//
// A quota only caps. A floor needs a weight as well, so a group with a share
// outweighs all ordinary processes, and its quota is what protects them.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// period is the scheduler's accounting period, in microseconds. A short period keeps a short
// run close to its share.
const period = 20_000

// knobs names the files and values of one version of control groups.
type knobs struct {
	weight, heavy, light string
	quota                string
	limit                func(microseconds int64) string
	unlimited            string
}

var (
	version1 = knobs{"cpu.shares", "262144", "256", "cpu.cfs_quota_us", func(us int64) string { return fmt.Sprint(us) }, "-1"}
	version2 = knobs{"cpu.weight", "10000", "25", "cpu.max", func(us int64) string { return fmt.Sprint(us, " ", period) }, "max"}
)

// Group is the folder of a control group.
type Group string

// Roots are where the processor's controller is usually mounted.
var Roots = []Group{"/sys/fs/cgroup", "/sys/fs/cgroup/cpu"}

// Child returns a group below g, which need not exist.
func (g Group) Child(name string) Group { return Group(filepath.Join(string(g), name)) }

func (g Group) has(file string) bool {
	_, err := os.Stat(filepath.Join(string(g), file))
	return err == nil
}

// set writes one of the group's files. It never creates the file, so it fails in a folder that
// is not a control group.
func (g Group) set(file, value string) error {
	f, err := os.OpenFile(filepath.Join(string(g), file), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// Probe returns why groups below g cannot be given shares, or nil.
func (g Group) Probe() error {
	if !g.has("cgroup.procs") {
		return fmt.Errorf("%s is not a control group", g)
	}
	trial := g.Child(fmt.Sprint("parley-probe-", os.Getpid()))
	return errors.Join(trial.Give(50), trial.Remove())
}

// Give makes the group if need be, and gives it a percentage of one core. With zero, the group
// gets only the time that others leave.
func (g Group) Give(percent int64) error {
	if err := os.Mkdir(string(g), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	k := version2
	if g.has(version1.quota) {
		k = version1
		if err := g.set("cpu.cfs_period_us", strconv.Itoa(period)); err != nil {
			return err
		}
	}
	// A group is never heavy without its quota.
	if percent == 0 {
		if err := g.set(k.weight, k.light); err != nil {
			return err
		}
		return g.set(k.quota, k.unlimited)
	}
	if err := g.set(k.quota, k.limit(period*percent/100)); err != nil {
		return err
	}
	return g.set(k.weight, k.heavy)
}

// Enter moves a process into the group. Its later children are born there.
func (g Group) Enter(pid int) error { return g.set("cgroup.procs", strconv.Itoa(pid)) }

// Remove deletes a group that has no processes, if it exists.
func (g Group) Remove() error {
	if err := os.Remove(string(g)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
