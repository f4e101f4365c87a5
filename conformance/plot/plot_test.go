package plot_test

import (
	"encoding/xml"
	"math"
	"testing"

	"parley.example/parley/conformance/plot"
)

func TestSVG(t *testing.T) {
	for want, chart := range map[string]plot.Chart{
		"70,350 560,40 ":         {Series: []plot.Series{{Points: []plot.Point{{0, 0}, {1, math.NaN()}, {10, 5}}}}},
		"70,350 315,195 560,40 ": {X: plot.Axis{Log: true}, Series: []plot.Series{{Points: []plot.Point{{0, 9}, {1, 0}, {10, 1}, {100, 2}}}}},
		"315,195 ":               {Series: []plot.Series{{Points: []plot.Point{{4, 4}}}}},
		"":                       {Series: []plot.Series{{}}},
	} {
		chart.Title = `<a> & "b"`
		var got struct {
			Title string `xml:"title"`
			Line  struct {
				Points string `xml:"points,attr"`
			} `xml:"g>polyline"`
		}
		svg, err := chart.SVG()
		if err == nil {
			err = xml.Unmarshal(svg, &got)
		}
		if err != nil || got.Title != chart.Title || got.Line.Points != want {
			t.Errorf("got %+v, %v; want %s", got, err, want)
		}
	}
}
