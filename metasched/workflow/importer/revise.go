package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
)

// Change is a renegotiation in short: what to alter in an agreement's offer.
type Change struct {
	Options
	Extend  time.Duration // for the Tasks or, if there are none, those that end last
	Release []string      // tasks to give up
}

// ParseChange is ParseOptions with the parameters extend, release and task.
func ParseChange(query url.Values) (c Change, err error) {
	rest := url.Values{}
	for key, values := range query {
		switch key {
		case "extend":
			c.Extend, err = ParseLength(values[0])
			if err != nil {
				return c, agreement.Malformed.In(key, "%v", err)
			}
		case "release":
			c.Release = values
		case "task":
		default:
			rest[key] = values
		}
	}
	c.Options, err = ParseOptions(rest)
	c.Tasks = query["task"]
	c.replacesSites = true
	return c, err
}

// Revise returns an agreement's next offer: the document in data, if there is
// one, and otherwise its present offer, with the change made.
func Revise(current agreement.Agreement, data []byte, c Change) (*agreement.Document, error) {
	relative := c.Extend > 0 || len(c.Release) > 0
	switch {
	case len(data) > 0 && relative:
		return nil, agreement.Malformed.Fault("extend and release change the present offer, so they take no document")
	case len(data) > 0:
		return Import(data, c.Options)
	case !relative && !c.amends():
		return nil, agreement.Malformed.Fault("nothing is to change: send a new offer, or a parameter such as extend")
	}
	draft := current.Offer.Draft()
	c, err := c.changeDates(draft, current.Status.Tasks)
	if err != nil {
		return nil, err
	}
	byService := map[string]api.TaskStatus{} // the last, if it recurs
	for _, t := range current.Status.Tasks {
		byService[cmp.Or(t.Service, t.Name)] = t
	}
	for _, name := range slices.Concat(c.Tasks, c.Release) {
		if _, known := byService[name]; !known {
			return nil, agreement.UnknownTask.Fault("the agreement has no task %.60q", name)
		}
	}
	switch {
	case c.Extend == 0:
	case current.Status.Standby != nil:
		draft.MoveWindows(func(_ []string, w agreement.Window) agreement.Window {
			if !w.Deadline.IsZero() {
				w.Deadline = xsd.At(w.Deadline.Time.Add(time.Duration(wholeSeconds(c.Extend)) * time.Second))
			}
			return w
		})
	case len(current.Status.Tasks) == 0:
		return nil, agreement.Invalid.In("extend", "the agreement has no task to extend: to move its expiry, set expires")
	default:
		c.extend(draft, current.Status.End, byService)
	}
	for _, name := range c.Release {
		draft.RemoveService(name)
	}
	return c.amend(draft)
}

// extend lengthens tasks, and moves the deadlines that they or their successors would miss.
func (c Change) extend(draft *agreement.Draft, end time.Time, byService map[string]api.TaskStatus) {
	firstEnd := end
	for name, t := range byService {
		if slices.Contains(c.Tasks, name) || len(c.Tasks) == 0 && t.End.Equal(end) {
			draft.SetLength(name, wholeSeconds(t.End.Sub(t.Start)+c.Extend))
			if t.End.Before(firstEnd) {
				firstEnd = t.End
			}
		}
	}
	draft.MoveWindows(func(scope []string, w agreement.Window) agreement.Window {
		for name, t := range byService {
			needed := t.End.Add(time.Duration(wholeSeconds(c.Extend)) * time.Second)
			inScope := len(scope) == 0 || slices.Contains(scope, name)
			if inScope && !w.Deadline.IsZero() && !t.End.Before(firstEnd) && needed.After(w.Deadline.Time) {
				w.Deadline = xsd.At(needed)
			}
		}
		return w
	})
}

// changeDates makes the part of a change that names single dates of a series, such as
// model@2031-03-07, and returns the rest of the change.
func (c Change) changeDates(draft *agreement.Draft, tasks []api.TaskStatus) (Change, error) {
	dates := map[string]api.TaskStatus{}
	for _, t := range tasks {
		if t.Service != "" {
			dates[t.Name] = t
		}
	}
	isDate := func(name string) bool { return dates[name].Name != "" }
	for _, name := range c.Release {
		if isDate(name) {
			draft.AmendOccurrence(agreement.Occurrence{Task: name, Released: true})
		}
	}
	c.Release = slices.DeleteFunc(slices.Clone(c.Release), isDate)
	if !slices.ContainsFunc(c.Tasks, isDate) {
		return c, nil
	}
	for _, name := range c.Tasks {
		if !isDate(name) || c.Nodes > 0 || c.Cores > 0 || len(c.Sites) > 0 {
			return c, agreement.Invalid.In(fmt.Sprintf("task %.60q", name), "a change to single dates may name only dates, and set only their window and length")
		}
		occurrence := agreement.Occurrence{Task: name, Window: c.Window, Seconds: wholeSeconds(c.For)}
		if c.Extend > 0 {
			occurrence.Seconds = wholeSeconds(dates[name].End.Sub(dates[name].Start) + c.Extend)
		}
		draft.AmendOccurrence(occurrence)
	}
	c.Tasks = nil
	c.Window = agreement.Window{}
	c.For = 0
	c.Extend = 0
	return c, nil
}
