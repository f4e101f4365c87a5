// Package shop shortens the schedule of a flexible job shop: tasks that wait for
// each other, on machines that each run one task at a time.
//
// It is a tabu search with moves on the critical path. It is pure, and counts its
// effort in steps, so the same problem always gives the same schedule.
package shop

// Problem is tasks, and the machines that may run them.
type Problem struct {
	Tasks    []Task
	Machines []Machine
	Edges    []Edge // they must form no cycle
	// Lag returns the time that must pass along an edge whose tasks are at two sites, or at the same.
	Lag func(edge, fromSite, toSite int) int64
}

// Task runs once, on one machine.
type Task struct {
	Release int64   // its earliest start
	Lengths []int64 // by site; zero where it cannot run
}

// Machine is one of a site's machines. They differ only in when they are first free.
type Machine struct {
	Site int
	From int64
}

// Edge makes one task wait for the end of another.
type Edge struct{ From, To int }

// Schedule gives each task a machine and a start.
type Schedule struct {
	Machines []int
	Starts   []int64
	End      int64
}
