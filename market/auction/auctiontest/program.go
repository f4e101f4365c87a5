package auctiontest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Program is a mixed integer program to maximise. Variables are not negative.
type Program struct {
	objective, bounds, binaries strings.Builder
	names                       []string
	rows                        map[string]*row
	variables                   int
}

type row struct {
	terms strings.Builder
	most  float64
}

// Variable adds a variable with a gain for each unit, and returns its name.
func (p *Program) Variable(gain, most float64) string {
	p.variables++
	name := fmt.Sprint("x", p.variables)
	fmt.Fprintf(&p.objective, "%+f %s\n", gain, name)
	fmt.Fprintf(&p.bounds, "%s <= %f\n", name, most)
	return name
}

// Binary adds a variable that is 0 or 1.
func (p *Program) Binary(gain float64) string {
	name := p.Variable(gain, 1)
	fmt.Fprintln(&p.binaries, name)
	return name
}

// Add adds a term to a named sum, which may come to at most so much.
func (p *Program) Add(sum string, most, weight float64, variable string) {
	if p.rows == nil {
		p.rows = map[string]*row{}
	}
	if p.rows[sum] == nil {
		p.rows[sum] = &row{most: most}
		p.names = append(p.names, sum)
	}
	fmt.Fprintf(&p.rows[sum].terms, "%+f %s\n", weight, variable)
}

// Solution is what the solver found.
type Solution struct {
	Value, Bound float64
	Optimal      bool
	Took         time.Duration
}

// save writes the program to model.lp in a new folder, and returns the folder.
func (p *Program) save(t testing.TB) string {
	t.Helper()
	var text strings.Builder
	fmt.Fprintf(&text, "Maximize\nobj: %sSubject To\n", p.objective.String())
	for i, name := range p.names {
		fmt.Fprintf(&text, "r%d: %s <= %f\n", i, p.rows[name].terms.String(), p.rows[name].most)
	}
	fmt.Fprintf(&text, "Bounds\n%sBinary\n%sEnd\n", p.bounds.String(), p.binaries.String())
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "model.lp"), []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// SolveWithCBC runs CBC, which is at the path, for so much processor time. It returns the best value found.
func (p *Program) SolveWithCBC(t testing.TB, cbc string, limit time.Duration) float64 {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), cbc, "model.lp", "timeMode", "cpu", "seconds", fmt.Sprint(limit.Seconds()), "solve")
	cmd.Dir = p.save(t)
	out, err := cmd.CombinedOutput()
	found := regexp.MustCompile(`Objective value:\s+(\S+)`).FindSubmatch(out)
	if found == nil {
		t.Fatalf("cbc: %v\n%s", err, out)
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// Solve runs HiGHS, which is at the path, on one thread.
func (p *Program) Solve(t testing.TB, highs string, limit time.Duration) Solution {
	t.Helper()
	dir := p.save(t)
	if err := os.WriteFile(filepath.Join(dir, "options"), []byte("mip_rel_gap = 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), highs, "--options_file", "options", "--threads", "1", "--time_limit", fmt.Sprint(limit.Seconds()), "model.lp")
	cmd.Dir = dir
	start := time.Now()
	out, err := cmd.CombinedOutput()
	read := func(label string) float64 {
		found := regexp.MustCompile(`(?m)^\s*(?:` + label + `|Objective value\s*:)\s+(\S+)`).FindSubmatch(out)
		if found == nil {
			t.Fatalf("highs: %v\n%s", err, out)
		}
		value, err := strconv.ParseFloat(string(found[1]), 64)
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	return Solution{read("Primal bound"), read("Dual bound"), regexp.MustCompile(`(?i)status\s*:?\s+Optimal`).Match(out), time.Since(start)}
}
