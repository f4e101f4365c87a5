package bag

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// Read returns the bag that an offer describes. Its errors are Faults.
func Read(offer *agreement.Document) (*Bag, error) {
	draft := offer.Draft()
	term := agreement.BagTerm(draft.Terms())
	b := &Bag{Bag: term.Bag(), columns: map[string]int{}, rows: [][]string{nil}, runtimes: map[string][]float64{}, groupOf: []int{0}}
	b.Aim = cmp.Or(b.Aim, earliest)
	b.Heuristic = cmp.Or(b.Heuristic, "best")
	for _, read := range []func() error{b.readTable, b.readRanges, b.readRuntimes, b.readGroups} {
		if err := read(); err != nil {
			return nil, cmp.Or(agreement.CodeOf(err), agreement.Invalid).In("the bag", "%v", err)
		}
	}
	draft.RemoveTerm(term)
	if err := b.readJob(draft, term.Service); err != nil {
		return nil, err
	}
	if err := b.check(); err != nil {
		return nil, agreement.Invalid.In("the bag", "%v", err)
	}
	if err := b.readFiles(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bag) readTable() error {
	if b.Table == "" {
		return nil
	}
	rows, err := csv.NewReader(strings.NewReader(b.Table)).ReadAll()
	if err != nil {
		return fmt.Errorf("its table: %w", err)
	}
	if len(rows) < 2 {
		return errors.New("its table has headings, and no rows")
	}
	for i, heading := range rows[0] {
		if err := b.addColumn(heading, i); err != nil {
			return err
		}
	}
	b.rows = rows[1:]
	b.Table = ""
	return nil
}

func (b *Bag) addColumn(heading string, index int) error {
	if _, taken := b.columns[strings.ToLower(heading)]; taken {
		return fmt.Errorf("two columns or ranges are called %.60q", heading)
	}
	if site, ok := strings.CutPrefix(strings.ToLower(heading), runtimeColumn+"@"); ok {
		b.runtimes[heading[len(heading)-len(site):]] = nil
	} else if strings.EqualFold(heading, runtimeColumn) && index >= 0 {
		b.runtimes[""] = nil
	}
	b.columns[strings.ToLower(heading)] = index
	return nil
}

func (b *Bag) readRanges() error {
	b.size = len(b.rows)
	if len(b.columns)+len(b.Ranges) == 0 {
		return errors.New("it needs a table or a range")
	}
	for i, r := range b.Ranges {
		s, err := readSweep(r)
		if err != nil {
			return err
		}
		if err := b.addColumn(r.Name, -1-i); err != nil {
			return err
		}
		b.sweeps = append(b.sweeps, s)
		b.size = min(b.size*s.count, MaxTasks+1)
	}
	if b.size > MaxTasks {
		return agreement.TooLarge.Fault("it has more than %d tasks, which is the limit", MaxTasks)
	}
	return nil
}

func readSweep(r agreement.Sweep) (sweep, error) {
	s := sweep{name: r.Name}
	var numbers []*big.Rat
	for _, text := range []string{r.From, r.To, cmp.Or(r.Step, "1")} {
		if len(text) > 30 || strings.Trim(text, "+-.0123456789") != "" || strings.ContainsAny(text, "eEpPxX/_") {
			text = ""
		}
		n, ok := new(big.Rat).SetString(text)
		if !ok {
			return s, fmt.Errorf("the range %.60q is not made of decimal numbers", r.Name)
		}
		_, decimals, _ := strings.Cut(text, ".")
		numbers = append(numbers, n)
		s.digits = max(s.digits, len(decimals))
	}
	s.from = numbers[0]
	s.step = numbers[2]
	if s.step.Sign() <= 0 || numbers[1].Cmp(s.from) < 0 {
		return s, fmt.Errorf("the range %.60q must go up, by a step above zero", r.Name)
	}
	steps, _ := new(big.Rat).Quo(new(big.Rat).Sub(numbers[1], s.from), s.step).Float64()
	s.count = int(min(steps, MaxTasks)) + 1
	return s, nil
}

func (b *Bag) readRuntimes() error {
	for site := range b.runtimes {
		heading := strings.TrimSuffix(runtimeColumn+"@"+site, "@")
		values := make([]float64, len(b.rows))
		column := b.columns[strings.ToLower(heading)]
		for i, row := range b.rows {
			if row[column] == "" {
				continue
			}
			seconds, err := strconv.ParseFloat(row[column], 64)
			values[i] = seconds
			if err != nil || !(seconds > 0 && seconds <= workflow.MaxSeconds) {
				return fmt.Errorf("row %d: its %s, %.40q, is not a number of seconds above zero", i+1, heading, row[column])
			}
		}
		b.runtimes[site] = values
	}
	return nil
}

func (b *Bag) readGroups() error {
	b.groupOf = make([]int, len(b.rows))
	names := map[string]bool{}
	index := map[string]int{}
	for i := range b.rows {
		name, named := b.cell(i, nameColumn)
		if named && (name == "" || len(name) > 200 || names[name]) {
			return fmt.Errorf("row %d: its name, %.60q, is empty, too long or that of another row", i+1, name)
		}
		if named {
			names[name] = true
		}
		group, _ := b.cell(i, groupColumn)
		if _, known := index[group]; !known {
			index[group] = len(b.groups)
			b.groups = append(b.groups, group)
		}
		b.groupOf[i] = index[group]
		if len(b.groups) > maxGroups {
			return agreement.TooLarge.Fault("it has more than %d groups", maxGroups)
		}
	}
	return nil
}

// readJob reads the rest of the offer as a workflow of one task.
func (b *Bag) readJob(draft *agreement.Draft, service string) error {
	lengthless := false
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		if job := term.Job(); job != nil && job.WallTime == nil && len(job.Runtimes) == 0 && len(b.runtimes) > 0 {
			draft.AmendJob(term, &agreement.Job{Runtimes: []agreement.Runtime{{Seconds: 1}}})
			lengthless = true
		}
	}
	offer, err := draft.Offer()
	if err != nil {
		return err
	}
	w, err := workflow.Read(offer, workflow.Selection{})
	if err != nil {
		return err
	}
	b.Task = w.Tasks[0]
	b.budget = w.Budget
	b.promises = w.Promises
	if lengthless {
		b.Runtimes = nil
	}
	if len(w.Tasks) > 1 || b.Name != service || b.Program == nil || w.Repeat != nil || len(b.Gates) > 0 || len(workflow.ChoicePoints(offer)) > 0 {
		return agreement.Invalid.In("the bag", "it must be the only service, with a job that has a command, and no repetition, gates or choices")
	}
	return nil
}

func (b *Bag) check() error {
	switch {
	case !slices.Contains([]string{earliest, cheapest, most}, b.Aim):
		return fmt.Errorf("there is no aim %.40q: use earliest, cheapest or most", b.Aim)
	case heuristics[b.Heuristic] == nil:
		return fmt.Errorf("there is no heuristic %.40q: use best, min-min or earliest-available", b.Heuristic)
	case b.BestEffort && (b.Demand.Nodes > 0 || len(b.Demand.Resources) > 0):
		return errors.New("best effort borrows only cores, so its tasks cannot ask for nodes or other resources")
	case b.Aim == most && b.budget == nil && b.Deadline == slottable.Never:
		return errors.New("to aim for the most tasks it needs a budget or a deadline")
	}
	for row := range b.rows {
		if b.Fixed == 0 && len(b.Runtimes) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(b.runtimes)), func(by []float64) bool { return by[row] > 0 }) {
			return fmt.Errorf("row %d has no runtime: fill it in, or use --default-runtime", row+1)
		}
	}
	_, err := b.program(0)
	return err
}
