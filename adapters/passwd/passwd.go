// Package passwd looks up this machine's users, among them those from LDAP or SSSD.
//
// Without cgo, package os/user reads only /etc/passwd and /etc/group. The
// programs getent and id ask the name service too.
package passwd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// timeout bounds the wait for a directory server.
	timeout = 10 * time.Second
	// cacheFor is how long an answer is used. Each lookup starts processes.
	cacheFor = 30 * time.Second
	// notFound is getent's exit code for a key that no source knows.
	notFound = 2
)

// ErrUnknown reports that no source knows a user.
var ErrUnknown = errors.New("this machine has no such user")

// User is a Unix account. Callers must not change its slices.
type User struct {
	Name, Home string
	UID, GID   uint32
	GroupIDs   []uint32
}

// cache keeps answers by name, for cacheFor.
type cache[T any] struct{ answers sync.Map }

type answer[T any] struct {
	value T
	at    time.Time
}

var (
	users  cache[User]
	groups cache[[]uint32]
)

func (c *cache[T]) get(name string, ask func(string) (T, error)) (T, error) {
	if known, ok := c.answers.Load(name); ok && time.Since(known.(answer[T]).at) < cacheFor {
		return known.(answer[T]).value, nil
	}
	value, err := ask(name)
	if err == nil {
		c.answers.Store(name, answer[T]{value, time.Now()})
	}
	return value, err
}

// Lookup returns the user of that name or, for "", this process's own.
func Lookup(name string) (User, error) { return users.get(name, lookup) }

func lookup(name string) (User, error) {
	entry, err := findEntry(name)
	if err != nil {
		return User{}, err
	}
	ids, err := parseIDs([]string{entry.Uid, entry.Gid})
	if err != nil {
		return User{}, err
	}
	found := User{Name: entry.Username, Home: entry.HomeDir, UID: ids[0], GID: ids[1]}
	if name == "" { // the process has its groups already
		return found, nil
	}
	listed, err := run("id", "-G", "--", found.Name)
	if err != nil {
		return User{}, fmt.Errorf("list the groups of %s: %w", name, err)
	}
	found.GroupIDs, err = parseIDs(strings.Fields(listed))
	return found, err
}

// findEntry reads the local files first, and then asks the name service.
func findEntry(name string) (*user.User, error) {
	if name == "" {
		if entry, err := user.Current(); err == nil {
			return entry, nil
		}
		return getent(strconv.Itoa(os.Geteuid()))
	}
	if entry, err := user.Lookup(name); err == nil {
		return entry, nil
	}
	entry, err := getent(name)
	if err == nil && entry.Uid == name && entry.Username != name { // getent took the name for a number
		return nil, ErrUnknown
	}
	return entry, err
}

func getent(key string) (*user.User, error) {
	out, err := run("getent", "passwd", "--", key)
	exit, exited := errors.AsType[*exec.ExitError](err)
	if exited && exit.ExitCode() == notFound || errors.Is(err, exec.ErrNotFound) {
		return nil, ErrUnknown
	}
	if err != nil {
		return nil, fmt.Errorf("getent passwd: %w", err)
	}
	fields := strings.Split(strings.TrimSpace(out), ":")
	if len(fields) < 7 {
		return nil, errors.New("getent passwd printed no entry")
	}
	// A directory may put a colon in the full name, so the home is counted from the end.
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[len(fields)-2]}, nil
}

// InGroup reports whether the user is a member of the group of that name.
func (u User) InGroup(group string) (bool, error) {
	ids, err := groups.get(group, lookupGroup)
	return len(ids) > 0 && slices.Contains(u.GroupIDs, ids[0]), err
}

// lookupGroup returns a group's number, or none if there is no such group.
func lookupGroup(name string) ([]uint32, error) {
	out, err := run("getent", "group", "--", name)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == notFound {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getent group: %w", err)
	}
	fields := strings.Split(out, ":")
	if len(fields) < 3 {
		return nil, errors.New("getent group printed no entry")
	}
	return parseIDs(fields[2:3])
}

func parseIDs(texts []string) ([]uint32, error) {
	var ids []uint32
	for _, text := range texts {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%.20q is not the number of a user or a group", text)
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}

func run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).Output()
	return string(out), err
}
