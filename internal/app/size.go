package app

import (
	"cmp"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/metasched/bag"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// bagTasksPerTask is how many of a bag's tasks, which are only rows and counts, cost as much as one of a workflow.
const bagTasksPerTask = 20

// sizeOf estimates what an offer comes to, without expanding it. It refuses nothing:
// an offer past a limit counts as one at the limit, and its provider says what is wrong.
func sizeOf(offer *agreement.Document) negotiation.Size {
	services := map[string]bool{}
	for term := range agreement.TermsOf[*agreement.Description](offer.Terms) {
		services[term.Service] = true
	}
	tasks := min(len(services)*datesOf(offer), workflow.MaxTasks)
	if term := agreement.BagTerm(offer.Terms); term != nil {
		tasks = max(1, runsOf(term.Bag())/bagTasksPerTask)
	}
	size := negotiation.Size{Tasks: tasks, Work: tasks}
	// A search takes long however small the workflow is, but needs little more memory.
	if offer.Context.Effort == "best" || len(workflow.ChoicePoints(offer)) > 0 {
		size.Work = max(tasks, admission.Medium)
	}
	return size
}

// datesOf returns at most how many times a workflow is repeated.
func datesOf(offer *agreement.Document) int {
	dates := int64(1)
	for guarantee := range agreement.TermsOf[*agreement.Guarantee](offer.Terms) {
		if guarantee.Objective == nil {
			continue
		}
		for e := range xmltree.Children(guarantee.Objective) {
			if !agreement.Parley.Is(e, "Repeat") {
				continue
			}
			if repeat, ok := agreement.ReadRelation(e).(agreement.Repeat); ok {
				dates = max(dates, cmp.Or(repeat.Count, workflow.MaxOccurrences))
			}
		}
	}
	return int(min(dates, workflow.MaxOccurrences))
}

// runsOf returns about how many runs a bag has: its rows, times its ranges, times its copies.
func runsOf(b agreement.Bag) int {
	runs := float64(max(1, strings.Count(b.Table, "\n")+strings.Count(b.Table, "\r")))
	for _, sweep := range b.Ranges {
		runs *= valuesOf(sweep)
	}
	runs = min(runs, bag.MaxTasks)
	if b.Compare {
		runs *= 2
	}
	return int(runs)
}

// valuesOf takes a range that it cannot count as the longest.
func valuesOf(sweep agreement.Sweep) float64 {
	const exact = 1e15 // above this, a float64 loses whole numbers
	from, _ := strconv.ParseFloat(sweep.From, 64)
	to, _ := strconv.ParseFloat(sweep.To, 64)
	step, _ := strconv.ParseFloat(cmp.Or(sweep.Step, "1"), 64)
	if step > 0 && to >= from && max(to, -from)/step < exact {
		return (to-from)/step + 1
	}
	return bag.MaxTasks
}
