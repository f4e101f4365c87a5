// Package experiments reruns published experiments on the real mechanisms, and
// sets the results beside the published findings. The inputs that the papers
// omit are constants here, and docs/experiments.md lists them.
package experiments

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/conformance/plot"
)

// Report is the result of one paper's experiments.
type Report struct {
	Tables   []Table      `json:"tables"`
	Findings []Finding    `json:"findings"`
	Charts   []plot.Chart `json:"-"`
}

// Finding is one claim of a paper, and what was measured.
type Finding struct {
	Claim      string `json:"claim"`
	Measured   string `json:"measured"`
	Reproduced bool   `json:"reproduced"`
}

// Table is a sweep. Its first column is what was varied.
type Table struct {
	Title   string      `json:"title"`
	Columns []string    `json:"columns"`
	Rows    [][]float64 `json:"rows"`
}

func (t *Table) add(row ...float64) { t.Rows = append(t.Rows, row) }

func (t *Table) column(name string) []float64 {
	values := make([]float64, len(t.Rows))
	index := slices.Index(t.Columns, name)
	for i, row := range t.Rows {
		values[i] = row[index]
	}
	return values
}

// Text returns the table for people, headings first. A long one is sampled evenly.
func (t *Table) Text() [][]string {
	const mostRows = 12
	text := [][]string{nil}
	for _, name := range t.Columns {
		text[0] = append(text[0], strings.ToUpper(name))
	}
	shown := min(mostRows, len(t.Rows))
	for i := range shown {
		var cells []string
		for _, value := range t.Rows[i*(len(t.Rows)-1)/max(1, shown-1)] {
			cells = append(cells, number(value))
		}
		text = append(text, cells)
	}
	return text
}

// number keeps four digits, and never an exponent.
func number(value float64) string {
	scale := math.Pow(10, min(6, max(0, 3-math.Floor(math.Log10(math.Abs(value))))))
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64)
}

// chart plots some columns of a table against its first.
func (r *Report) chart(name string, t *Table, x, y plot.Axis, columns ...string) {
	x.Label = t.Columns[0]
	c := plot.Chart{Name: name, Title: t.Title, X: x, Y: y}
	for _, column := range columns {
		series := plot.Series{Name: column}
		for i, value := range t.column(column) {
			series.Points = append(series.Points, plot.Point{t.Rows[i][0], value})
		}
		c.Series = append(c.Series, series)
	}
	r.Charts = append(r.Charts, c)
}

// find records a finding. Each %s in the format takes one of the values.
func (r *Report) find(claim string, reproduced bool, format string, values ...float64) {
	for _, value := range values {
		format = strings.Replace(format, "%s", number(value), 1)
	}
	r.Findings = append(r.Findings, Finding{claim, format, reproduced})
}

// direction is how a second figure stands to a first.
type direction func(first, second float64) bool

// A change counts from 1%, and a figure is steady within 10%.
func rises(first, second float64) bool  { return second > first*1.01 }
func falls(first, second float64) bool  { return second < first*0.99 }
func steady(first, second float64) bool { return math.Abs(second-first) <= first*0.1 }

func (r *Report) compare(claim string, want direction, first, second float64) {
	r.find(claim, want(first, second), fmt.Sprint(number(first), " to ", number(second)))
}

// trend compares the means of the first and last tenths of a sweep.
func (r *Report) trend(claim string, want direction, values []float64) {
	tenth := max(1, len(values)/10)
	r.compare(claim, want, mean(values[:tenth]), mean(values[len(values)-tenth:]))
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func last(values []float64) float64 { return values[len(values)-1] }
