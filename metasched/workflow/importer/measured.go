package importer

import (
	"cmp"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// What is added to a time that Parley has measured: a share of it, and at least some seconds.
const (
	measuredMargin = 0.25
	leastMargin    = 10
)

// AddMeasured takes the times of an agreement's tasks that have succeeded, with a margin. Of a series
// it takes each task's longest date. Speeds are by site. It returns a note that says what it has done.
func (r Runtimes) AddMeasured(earlier api.Status, speeds map[string]float64) (note string, err error) {
	if earlier.Bag != nil || earlier.Standby != nil {
		return "", agreement.Invalid.In(earlier.ID, "runtimes are taken from a workflow or a series, and not from a bag or a standby")
	}
	measured := 0
	for _, t := range earlier.Tasks {
		if t.Phase != api.Succeeded {
			continue
		}
		measured++
		seconds := t.End.Sub(t.Start).Seconds()
		seconds += max(leastMargin, measuredMargin*seconds)
		name := cmp.Or(t.Service, t.Name)
		r[name] = max(r[name], seconds*cmp.Or(speeds[t.Site], 1))
	}
	if measured == 0 {
		return "", agreement.Invalid.In(earlier.ID, "none of its tasks has run to a successful end, so nothing has been measured")
	}
	return fmt.Sprintf("the runtimes are those measured in %s, plus %.0f%% and at least %d s", earlier.ID, 100*measuredMargin, leastMargin), nil
}

// takeMeasured gives a request's tasks their measured runtimes, and returns a note on that.
// A task that had a longer time keeps the difference as its overrun, so that it is stopped no sooner.
func (r *request) takeMeasured(runtimes Runtimes) (string, error) {
	taken := 0
	for i := range r.Tasks {
		t := &r.Tasks[i]
		seconds, known := runtimes[t.Name]
		if !known {
			continue
		}
		taken++
		measured := length(ceiling(max(1, seconds)))
		before := max(t.Seconds, t.Runtime)
		if t.Overrun == nil && len(t.Command) > 0 && (before > 2*measured || t.Seconds > measured) {
			t.Overrun = new(gap(before - measured))
		}
		t.Runtime = measured
		t.Seconds = 0
		t.Runtimes = nil
	}
	if taken == 0 {
		return "", agreement.Invalid.Fault("none of the runtimes is for a task such as %q", r.Tasks[0].Name)
	}
	return fmt.Sprint(MeasuredNote, taken), nil
}
