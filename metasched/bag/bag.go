// Package bag provides for bags of tasks: one program, run for each row of a
// table. It books blocks of capacity, divides them into lanes that each run one
// task at a time, and hands the tasks out as lanes come free.
package bag

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/workflow"
)

// Limits on a bag.
const (
	MaxTasks  = 1_000_000
	maxGroups = 200
)

// The columns that mean something to Parley. A runtime for one site is "runtime@SITE".
const (
	nameColumn    = "name"
	groupColumn   = "group"
	runtimeColumn = "runtime"
)

// What a bag's plan aims for.
const (
	earliest = "earliest"
	cheapest = "cheapest"
	most     = "most"
)

var heuristics = map[string]func(*mapping.Problem) *mapping.Plan{"best": mapping.Best, "min-min": mapping.MinMin, "earliest-available": mapping.EarliestAvailable}

// Bag is the terms of an offer, as read. Tasks are numbered from zero, with the
// last range counting fastest and the table's rows slowest.
type Bag struct {
	agreement.Bag
	workflow.Task // what all tasks have in common
	budget        *api.Money
	promises      []workflow.Promise

	size    int
	columns map[string]int // by heading, in lower case
	rows    [][]string
	sweeps  []sweep
	// runtimes has a value for each row, by site; "" is for any, at speed 1. An empty cell is zero.
	runtimes map[string][]float64
	groups   []string
	groupOf  []int // by row
	// takers counts the tasks that have an upload as an input, by the input's path. Equals counts the uploads, by checksum.
	takers, equals map[string]int
}

// sweep is a range. Its numbers are exact, and are written with so many digits after the point.
type sweep struct {
	name          string
	from, step    *big.Rat
	count, digits int
}

// Size returns how many tasks it has.
func (b *Bag) Size() int { return b.size }

func (b *Bag) row(task int) int { return task / (b.size / len(b.rows)) }

func (b *Bag) cell(row int, heading string) (string, bool) {
	if column, ok := b.columns[heading]; ok && column >= 0 {
		return b.rows[row][column], true
	}
	return "", false
}

func (b *Bag) value(task int, name string) (string, error) {
	column, ok := b.columns[strings.ToLower(name)]
	if !ok {
		return "", fmt.Errorf("the command uses {%s}, but there are only the columns %.300q; write {{%[1]s}} for the text itself", name, slices.Sorted(maps.Keys(b.columns)))
	}
	if column >= 0 {
		return b.rows[b.row(task)][column], nil
	}
	s := b.sweeps[-1-column]
	for _, faster := range b.sweeps[-column:] {
		task /= faster.count
	}
	n := big.NewRat(int64(task%s.count), 1)
	return n.Add(s.from, n.Mul(n, s.step)).FloatString(s.digits), nil
}

func (b *Bag) program(task int) (*agreement.Program, error) { return b.expand(b.Program, task) }

func (b *Bag) expand(p *agreement.Program, task int) (*agreement.Program, error) {
	return p.Expand(func(name string) (string, error) { return b.value(task, name) })
}

// name returns a task's name from the table or, failing that, its number from 1.
func (b *Bag) name(task int) string {
	if name, named := b.cell(b.row(task), nameColumn); named && len(b.sweeps) == 0 {
		return name
	}
	return strconv.Itoa(task + 1)
}

func (b *Bag) group(task int) int { return b.groupOf[b.row(task)] }

// copies returns how many runs of a task must agree.
func (b *Bag) copies() int {
	if b.Compare {
		return 2
	}
	return 1
}

// estimator returns a function for how many seconds a task should take at a site,
// which is infinite if it may not run there.
func (b *Bag) estimator(site string, speed float64) func(task int) float64 {
	usual := b.Task
	if len(usual.Runtimes) > 0 {
		usual.Fixed = 0 // then it is only a limit
	}
	here := b.runtimes[site]
	anywhere := b.runtimes[""]
	otherwise := float64(usual.Length(site, speed))
	allowed := len(b.Sites) == 0 || slices.Contains(b.Sites, site)
	return func(task int) float64 {
		switch row := b.row(task); {
		case !allowed:
		case here != nil && here[row] > 0:
			return here[row]
		case anywhere != nil && anywhere[row] > 0:
			return anywhere[row] / speed
		case otherwise > 0:
			return otherwise
		}
		return math.Inf(1)
	}
}

// fairOrder sorts tasks so that in any start of the list, the groups have had
// equal time, as far as they want it. Within a group, before decides.
func (b *Bag) fairOrder(tasks []int, before func(x, y float64) int) []int {
	cost := b.estimator("", 1)
	had := make([]float64, len(b.groups))
	turn := make([]float64, b.size)
	for _, task := range tasks {
		turn[task] = cost(task)
		if math.IsInf(turn[task], 1) {
			turn[task] = 1
		}
	}
	slices.SortFunc(tasks, func(x, y int) int { return cmp.Or(before(turn[x], turn[y]), x-y) })
	if len(b.groups) == 1 {
		return tasks
	}
	for i, task := range tasks {
		if group := b.group(task); i == 0 || tasks[i-1] != task {
			turn[task], had[group] = had[group], had[group]+turn[task]
		}
	}
	slices.SortStableFunc(tasks, func(x, y int) int { return cmp.Compare(turn[x], turn[y]) })
	return tasks
}

// byMerit returns all tasks in the order in which a short budget is spent on them.
func (b *Bag) byMerit() []int {
	tasks := make([]int, b.size)
	for i := range tasks {
		tasks[i] = i
	}
	if b.Aim != most {
		return tasks
	}
	return b.fairOrder(tasks, cmp.Compare[float64])
}
