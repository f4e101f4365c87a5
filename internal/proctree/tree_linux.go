package proctree

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Adopt makes this process the parent of all its orphaned descendants,
// so that none escapes by leaving its process group.
func Adopt() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// childless reaps the orphans that have ended, and reports whether no child is left.
// That spares reading every process of the machine. It reaps nothing while the
// child that this process started is still to be waited for.
func childless(child int) bool {
	if !errors.Is(syscall.Kill(child, 0), syscall.ESRCH) {
		return false
	}
	for {
		if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
	}
}

// signalTree signals every living descendant of this process, and reports
// whether there was one.
func signalTree(child int, signal syscall.Signal) bool {
	if childless(child) {
		return false
	}
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The state and the parent follow the name, which may hold anything.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && fields[0][0] != 'Z' {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	tree := children[os.Getpid()]
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
		_ = syscall.Kill(tree[i], signal) // it may just have ended
	}
	return len(tree) > 0
}
