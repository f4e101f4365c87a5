package importer

import (
	"cmp"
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
			if c.Extend, err = ParseLength(values[0]); err != nil {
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
	c.Tasks, c.replacesSites = query["task"], true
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
	byService := map[string]api.TaskStatus{} // the last, if it recurs
	for _, t := range current.Status.Tasks {
		byService[cmp.Or(t.Service, t.Name)] = t
	}
	for _, name := range slices.Concat(c.Tasks, c.Release) {
		if _, known := byService[name]; !known {
			return nil, agreement.UnknownTask.Fault("the agreement has no task %.60q", name)
		}
	}
	draft := current.Offer.Draft()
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
