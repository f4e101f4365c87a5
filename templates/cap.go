package templates

import (
	"fmt"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
)

// taskCap applies an item's limit to a task however the task states the quantity. An item sees
// only one way of writing it. A template that limits TotalCPUCount/Exact is meant to limit
// cores, also when they are asked for as a range or as nodes.
type taskCap struct {
	facets   *facet.Restriction
	scope    *location.Path // nil for every task
	quantity *quantity      // nil for the sites
}

// capOf returns the cap that a branch of an item's location implies, if any.
func capOf(facets *facet.Restriction, branch location.Branch) (taskCap, bool) {
	if facets == nil {
		return taskCap{}, false
	}
	c := taskCap{facets: facets, scope: branch.Scope}
	for _, step := range branch.Steps {
		if step == agreement.JSDL.Name("HostName") || step == agreement.JSDL.Name("CandidateHosts") {
			return c, true
		}
		c.quantity = quantities[step]
		if c.quantity != nil {
			// A cap that allows every amount that can be booked need not be checked.
			return c, c.broken(agreement.Interval{Low: 1, High: c.quantity.ceiling}) != ""
		}
	}
	return c, false
}

func (c taskCap) check(root *etree.Element, tasks []*task, budget *location.Budget) []string {
	inScope, err := c.selection(root, budget)
	if err != nil {
		return []string{err.Error()}
	}
	var breaches []string
	for _, t := range tasks {
		if len(breaches) >= maxBreaches || !slices.ContainsFunc(t.terms, inScope) {
			continue
		}
		if c.quantity == nil {
			if len(t.job.Sites) == 0 {
				breaches = append(breaches, fmt.Sprintf("task %q could run at any site: give it CandidateHosts", t.name))
			}
			continue
		}
		for _, in := range c.quantity.of(t) {
			if broken := c.broken(in); broken != "" {
				breaches = append(breaches, fmt.Sprintf("task %q %s, which breaks %s", t.name, c.quantity.describe(in), broken))
				break
			}
		}
	}
	return breaches
}

// selection returns a test for the terms that the scope selects, or lies above
// or below.
func (c taskCap) selection(root *etree.Element, budget *location.Budget) (func(*etree.Element) bool, error) {
	if c.scope == nil {
		return func(*etree.Element) bool { return true }, nil
	}
	nodes, err := c.scope.Select(root, budget)
	selected := map[*etree.Element]bool{}
	above := map[*etree.Element]bool{}
	for _, node := range nodes {
		selected[node.Element] = true
		for e := node.Element; e != nil && !above[e]; e = e.Parent() {
			above[e] = true
		}
	}
	return func(term *etree.Element) bool {
		for e := term; e != nil; e = e.Parent() {
			if selected[e] {
				return true
			}
		}
		return above[term]
	}, err
}

// broken describes the rules that some number in the interval may break.
func (c taskCap) broken(in agreement.Interval) string {
	low, high := c.quantity.clamp(in.Low), c.quantity.clamp(in.High)
	broken := c.facets.Check(xsd.FormatDouble(high), "double")
	if len(broken) == 0 && low != high {
		broken = c.facets.Check(xsd.FormatDouble(low), "double")
		if len(broken) == 0 && !c.facets.IsInterval() {
			return "a rule that only exact values can meet"
		}
	}
	return strings.Join(broken, " and ")
}
