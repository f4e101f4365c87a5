// Package bench measures Parley's speed and the length of its plans, beside its
// peers. docs/performance.md gives the methods and the figures.
//
// Work in this process is timed by the processor time that the process uses,
// its garbage collector's included, so that other programs disturb it less.
package bench

import (
	"syscall"
	"time"
)

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// timed returns the processor time that work takes.
func timed(work func()) time.Duration {
	began := processorTime()
	work()
	return processorTime() - began
}

// each returns the mean microseconds that an operation takes, in n calls.
func each(n int, operation func()) float64 {
	return micros(timed(func() {
		for range n {
			operation()
		}
	})) / float64(n)
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// splitMix is the SplitMix64 generator, which defines the generated workloads.
type splitMix uint64

func (s *splitMix) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// upTo returns a number from 1 to n.
func (s *splitMix) upTo(n int64) int64 { return 1 + int64(s.next()%uint64(n)) }
