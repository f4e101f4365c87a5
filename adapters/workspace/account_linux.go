package workspace

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// As calls a function with the account's rights to files, and no others.
func (a Account) As(do func() error) error {
	if a.Credential == nil {
		return do()
	}
	done := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine, and no other code gets its rights.
		runtime.LockOSThread()
		if err := a.assumeOnThread(); err != nil {
			done <- err
			return
		}
		done <- do()
	}()
	return <-done
}

func (a Account) assumeOnThread() error {
	uid, gid := int(a.Credential.Uid), int(a.Credential.Gid)
	var groups []int
	for _, group := range a.Credential.Groups {
		groups = append(groups, int(group))
	}
	// Unlike those of package syscall, these calls change only one thread.
	if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(gid), unix.Setfsuid(uid)); err != nil {
		return err
	}
	// Setfsuid does not say when it fails. Asked again, it returns the user that is in force.
	if now, _ := unix.SetfsuidRetUid(uid); now != uid {
		return unix.EPERM
	}
	return nil
}
