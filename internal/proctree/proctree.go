// Package proctree ends all the processes that this one has started, and theirs.
// A process that uses it calls Adopt first, and has no other children.
package proctree

import (
	"syscall"
	"time"
)

const pollInterval = 5 * time.Millisecond

// End sends SIGTERM, and after the grace period SIGKILL. Group is the process
// group to signal on systems where descendants cannot be listed.
func End(group int, grace time.Duration) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		alive := signalTree(group, signal)
		for until := time.Now().Add(grace); alive && time.Now().Before(until); time.Sleep(pollInterval) {
			if signal == syscall.SIGTERM {
				signal = 0 // only ask whether any are left
			}
			alive = signalTree(group, signal)
		}
	}
}
