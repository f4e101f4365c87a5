//go:build !linux

package proctree

import "syscall"

// Adopt does nothing here.
func Adopt() error { return nil }

// signalTree signals a process group, and reports whether it has members. A
// process that has left the group is out of reach here.
func signalTree(group int, signal syscall.Signal) bool {
	return syscall.Kill(-group, signal) == nil || syscall.Kill(group, signal) == nil
}
