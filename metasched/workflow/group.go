package workflow

import (
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/agreement"
)

// formGroups merges the sets of tasks that start together, and orders them.
func (r *reader) formGroups() error {
	leader := make([]int, len(r.Tasks))
	for i := range leader {
		leader[i] = i
	}
	find := func(i int) int {
		for leader[i] != i {
			leader[i] = leader[leader[i]]
			i = leader[i]
		}
		return i
	}
	for _, tasks := range r.together {
		for _, i := range tasks[1:] {
			leader[find(i)] = find(tasks[0])
		}
	}
	members := make([][]int, len(r.Tasks))
	for i := range r.Tasks {
		leader[i] = find(i)
		members[leader[i]] = append(members[leader[i]], i)
	}
	s := sorter{Workflow: &r.Workflow, leader: leader, members: members, marks: make([]mark, len(r.Tasks))}
	for i := range r.Tasks {
		if err := s.visit(i); err != nil {
			return err
		}
	}
	return nil
}

type mark uint8

const (
	unseen mark = iota
	onPath
	sorted
)

// sorter is a depth-first search from each group to those that it waits for.
type sorter struct {
	*Workflow
	leader  []int   // for each task, the one that stands for its group
	members [][]int // by leader
	marks   []mark  // by leader
	path    []wait
}

type wait struct{ task, on int }

func (s *sorter) visit(task int) error {
	group := s.leader[task]
	switch s.marks[group] {
	case sorted:
		return nil
	case onPath:
		return s.cycle(group)
	case unseen:
	}
	s.marks[group] = onPath
	for _, member := range s.members[group] {
		for _, edge := range s.Tasks[member].After {
			s.path = append(s.path, wait{member, edge.From})
			if err := s.visit(edge.From); err != nil {
				return err
			}
			s.path = s.path[:len(s.path)-1]
		}
	}
	s.marks[group] = sorted
	s.Groups = append(s.Groups, s.members[group])
	return nil
}

func (s *sorter) cycle(group int) error {
	const shown = 8
	loop := s.path[slices.IndexFunc(s.path, func(w wait) bool { return s.leader[w.task] == group }):]
	var steps []string
	for i, w := range loop[:min(len(loop), shown)] {
		step := fmt.Sprintf("%q waits for %q", s.Tasks[w.task].Name, s.Tasks[w.on].Name)
		if next := loop[(i+1)%len(loop)].task; next != w.on {
			step += fmt.Sprintf(", which starts together with %q", s.Tasks[next].Name)
		}
		steps = append(steps, step)
	}
	if len(loop) > shown {
		steps = append(steps, fmt.Sprintf("and %d more", len(loop)-shown))
	}
	return agreement.Cycle.In(s.Tasks[loop[0].task].Place(), "there is a cycle: %s", strings.Join(steps, "; "))
}
