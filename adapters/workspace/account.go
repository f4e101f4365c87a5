// Package workspace is what running a program is like at any site: its account,
// its folder, its files and the script around it.
//
// Everything in a run's folder is touched only as the run's own account, so a
// link that the program leaves there leads nowhere that it could not go itself.
package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// path is the PATH of a run.
const path = "/usr/local/bin:/usr/bin:/bin"

// Account is a user of this machine.
type Account struct {
	Name, Home string
	// Credential is nil for the service's own account.
	Credential *syscall.Credential
}

// Lookup returns the account of that name or, for "", the service's own. It
// fails if the service could not act as it.
func Lookup(name string) (Account, error) {
	u, err := user.Current()
	if name != "" {
		u, err = user.Lookup(name)
	}
	if err != nil {
		return Account{}, fmt.Errorf("the account %q: %w", name, err)
	}
	a, uid := Account{Name: u.Username, Home: u.HomeDir}, number(u.Uid)
	if int(uid) == os.Geteuid() {
		return a, nil
	}
	if os.Geteuid() != 0 {
		return a, fmt.Errorf("the service does not run as root, so it cannot act as %s", name)
	}
	a.Credential = &syscall.Credential{Uid: uid, Gid: number(u.Gid)}
	groups, err := u.GroupIds()
	for _, group := range groups {
		a.Credential.Groups = append(a.Credential.Groups, number(group))
	}
	return a, err
}

func number(id string) uint32 {
	n, _ := strconv.ParseUint(id, 10, 32) // ids are numbers on every Unix
	return uint32(n)
}

// Environment returns a clean environment for the account.
func (a Account) Environment() []string {
	return []string{"PATH=" + path, "HOME=" + a.Home, "USER=" + a.Name, "LOGNAME=" + a.Name, "LANG=C.UTF-8"}
}

// Become makes a command run as the account, with a clean environment.
func (a Account) Become(cmd *exec.Cmd) {
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", a.Environment(), &syscall.SysProcAttr{Credential: a.Credential}
}

// DefaultRoot returns where the account's runs have their folders, unless the
// site says otherwise.
func (a Account) DefaultRoot() string {
	uid := os.Geteuid()
	if a.Credential != nil {
		uid = int(a.Credential.Uid)
	}
	if info, err := os.Stat(a.Home); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) == uid {
			return filepath.Join(a.Home, "parley-work")
		}
	}
	return fmt.Sprint("/var/tmp/parley-work-", uid)
}
