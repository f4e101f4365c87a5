package api

import (
	"fmt"
	"strings"
	"time"
)

// Lateness is the facts of a refusal for a missed deadline. A client can word them in its user's time zone.
type Lateness struct {
	// End is when the task would end in the best plan that was found.
	End      time.Time `json:"end"`
	Deadline time.Time `json:"deadline"`
	Delay
	// Remarks say what else was tried, such as leasing.
	Remarks []string `json:"remarks,omitempty"`
}

// Delay says why a task cannot start sooner. It is empty if the work is simply too long for its window.
type Delay struct {
	// WaitsFor is set if the Obstacles are in the way of that earlier task.
	WaitsFor  string     `json:"waits_for,omitempty"`
	Obstacles []Obstacle `json:"obstacles,omitempty"`
}

// Obstacle is something that keeps a site from starting a task.
type Obstacle struct {
	Site string `json:"site"`
	// Cause continues a sentence that begins with the site's name, as in "is taken by other bookings".
	Cause string `json:"cause"`
	// From and Until are set if they are known.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Describe words the obstacle, and writes its times with format.
func (o Obstacle) Describe(format func(time.Time) string) string {
	text := o.Site + " " + o.Cause
	if !o.From.IsZero() {
		text += " from " + format(o.From)
	}
	if !o.Until.IsZero() {
		text += " until " + format(o.Until)
	}
	return text
}

// String words the obstacle for a message of the service's.
func (o Obstacle) String() string {
	return o.Describe(func(t time.Time) string { return FormatTime(t.Unix()) })
}

// Clauses words the delay for the end of a message. Each clause begins with a semicolon.
func (d Delay) Clauses() string {
	var text strings.Builder
	if d.WaitsFor != "" {
		fmt.Fprintf(&text, "; it waits for %q", d.WaitsFor)
	}
	for _, obstacle := range d.Obstacles {
		text.WriteString("; " + obstacle.String())
	}
	return text.String()
}
