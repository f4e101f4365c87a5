// Package scenario holds the tests that drive the whole service over HTTP on a
// fake clock, with sites that fail on cue.
//
// A scenario is a file in testdata. A line that starts with "> " is a command,
// and the lines after it, up to a blank one, are what it must print. The
// invariants are checked after each command. The clock starts at
// 2031-03-03T09:00:00Z, and in a command @10:00 stands for that time on that
// day. script_test.go lists the commands. To rewrite the expected output, run
//
//	go test ./conformance/scenario -update
//
// and read the diff.
//
// TestSimulation takes random steps in the same world. docs/architecture.md describes it.
package scenario
