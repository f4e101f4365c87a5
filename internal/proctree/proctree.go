// Package proctree ends all the processes that this one has started, and theirs.
// A process that uses it calls Adopt first, and has no other children.
package proctree

import (
	"syscall"
	"time"
)

// The pauses between looks double, since each may read every process of the machine.
const firstPause, longestPause = time.Millisecond, 50 * time.Millisecond

// End sends SIGTERM, and after the grace period SIGKILL. Group is the process
// group to signal on systems where descendants cannot be listed.
func End(group int, grace time.Duration) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		alive := signalTree(group, signal)
		for until, pause := time.Now().Add(grace), firstPause; alive && time.Now().Before(until); pause = min(2*pause, longestPause) {
			time.Sleep(pause)
			if signal == syscall.SIGTERM {
				signal = 0 // only ask whether any are left
			}
			alive = signalTree(group, signal)
		}
	}
}
