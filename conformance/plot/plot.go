// Package plot draws line charts as SVG.
package plot

import (
	"bytes"
	_ "embed"
	"fmt"
	"math"
	"strconv"
	"text/template"
)

// Chart is some series on shared axes.
type Chart struct {
	Name   string   `json:"name"` // for its file
	Title  string   `json:"title"`
	X      Axis     `json:"x"`
	Y      Axis     `json:"y"`
	Series []Series `json:"series"`
}

// Axis is a label, and how values are spaced.
type Axis struct {
	Label string `json:"label"`
	Log   bool   `json:"log,omitzero"`
}

// Series is one line.
type Series struct {
	Name   string  `json:"name"`
	Points []Point `json:"points"`
}

// Point is an x and a y. A point that the axes cannot show is left out.
type Point [2]float64

// The plotting area, in pixels. chart.svg draws around it.
const left, right, top, bottom = 70, 560, 40, 350

// The Okabe-Ito colours, which colour-blind readers can tell apart.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

//go:embed chart.svg
var source string

var page = template.Must(template.New("chart").Parse(source))

type line struct {
	Name, Colour string
	Points       []Point
	LegendY      int
}

// SVG returns the chart as a document.
func (c Chart) SVG() ([]byte, error) {
	x, y := newScale(c.X, left, right), newScale(c.Y, bottom, top)
	var lines []line
	for i, series := range c.Series {
		l := line{Name: series.Name, Colour: colours[i%len(colours)], LegendY: top + 8 + 20*i}
		for _, p := range series.Points {
			if x.shows(p[0]) && y.shows(p[1]) {
				x.include(p[0])
				y.include(p[1])
				l.Points = append(l.Points, p)
			}
		}
		lines = append(lines, l)
	}
	xTicks := x.ticks()
	yTicks := y.ticks()
	for _, l := range lines {
		for i, p := range l.Points {
			l.Points[i] = Point{x.pixel(x.spaced(p[0])), y.pixel(y.spaced(p[1]))}
		}
	}
	var svg bytes.Buffer
	if err := page.Execute(&svg, struct {
		Chart
		XTicks, YTicks []tick
		Lines          []line
	}{c, xTicks, yTicks, lines}); err != nil {
		return nil, fmt.Errorf("drawing %s: %w", c.Name, err)
	}
	return svg.Bytes(), nil
}

// scale maps an axis to pixels. Low and high are exponents on a log axis.
type scale struct {
	Axis
	low, high, from, to float64
}

type tick struct {
	At    float64
	Label string
}

func newScale(axis Axis, from, to float64) *scale {
	return &scale{axis, math.Inf(1), math.Inf(-1), from, to}
}

func (s *scale) spaced(value float64) float64 {
	if s.Log {
		return math.Log10(value)
	}
	return value
}

func (s *scale) shows(value float64) bool { return math.Abs(s.spaced(value)) < math.MaxFloat32 }

func (s *scale) include(value float64) {
	s.low, s.high = min(s.low, s.spaced(value)), max(s.high, s.spaced(value))
}

func (s *scale) pixel(spaced float64) float64 {
	return math.Round(10*(s.from+(spaced-s.low)/(s.high-s.low)*(s.to-s.from))) / 10
}

// ticks widens the scale to round numbers, and returns them.
func (s *scale) ticks() (ticks []tick) {
	if s.low > s.high {
		s.low, s.high = 0, 1
	} else if pad := max(1e-9, math.Abs(s.high)); s.high-s.low < pad*1e-6 {
		s.low, s.high = s.low-pad/2, s.high+pad/2
	}
	rough := (s.high - s.low) / 7
	unit := math.Pow(10, math.Floor(math.Log10(rough)))
	step := 10 * unit
	for _, multiple := range []float64{5, 2, 1} {
		if multiple*unit >= rough {
			step = multiple * unit
		}
	}
	if s.Log {
		step = math.Ceil(step)
	}
	first, last := math.Floor(s.low/step), math.Ceil(s.high/step)
	s.low, s.high = first*step, last*step
	for n := first; n <= last; n++ {
		value := n * step
		if s.Log {
			value = math.Pow(10, value)
		}
		ticks = append(ticks, tick{s.pixel(n * step), strconv.FormatFloat(value, 'g', 8, 64)})
	}
	return ticks
}
