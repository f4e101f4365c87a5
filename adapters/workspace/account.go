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
	"path/filepath"
	"syscall"

	"parley.example/parley/adapters/passwd"
)

// path is the PATH of a run.
const path = "/usr/local/bin:/usr/bin:/bin"

// Account is a user of this machine.
type Account struct {
	Name, Home string
	// Credential is nil for the service's own account.
	Credential *syscall.Credential
	// Inherited is the environment of the pilot job in which the account's programs run.
	Inherited []string `json:",omitempty"`
}

// Lookup returns the account of that name or, for "", the service's own. It
// fails if the service could not act as it.
func Lookup(name string) (Account, error) {
	user, err := passwd.Lookup(name)
	if err != nil {
		return Account{}, fmt.Errorf("the account %q: %w", name, err)
	}
	account := Account{Name: user.Name, Home: user.Home}
	if int(user.UID) == os.Geteuid() {
		return account, nil
	}
	if os.Geteuid() != 0 {
		return account, fmt.Errorf("the service does not run as root, so it cannot act as %s", name)
	}
	account.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.GroupIDs}
	return account, nil
}

// Environment returns a clean environment for the account.
func (a Account) Environment() []string {
	return append([]string{"PATH=" + path, "HOME=" + a.Home, "USER=" + a.Name, "LOGNAME=" + a.Name, "LANG=C.UTF-8"}, a.Inherited...)
}

// Become makes a command run as the account, with a clean environment.
func (a Account) Become(cmd *exec.Cmd) {
	cmd.Dir = "/"
	cmd.Env = a.Environment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.Credential}
}

// DefaultRoot returns where the account's runs have their folders, unless the
// site says otherwise.
func (a Account) DefaultRoot() string {
	if a.owns(a.Home) {
		return filepath.Join(a.Home, "parley-work")
	}
	return fmt.Sprint("/var/tmp/parley-work-", a.uid())
}

// owns reports whether a file is the account's.
func (a Account) owns(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == a.uid()
}

func (a Account) uid() int {
	if a.Credential != nil {
		return int(a.Credential.Uid)
	}
	return os.Geteuid()
}
