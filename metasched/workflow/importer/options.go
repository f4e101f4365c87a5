package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
)

// Options amend what a file says. Zero values change nothing.
type Options struct {
	Name     string
	Template string
	Effort   string
	Leases   agreement.Leases
	// Expires, if set, replaces the ExpirationTime. A zero time removes it.
	Expires      *xsd.DateTime
	Nodes, Cores int64 // the size of every task
	GPUs         agreement.Resource
	Memory       int64
	For          time.Duration // the length of every task
	Sites        []string      // the only sites to use
	Window       agreement.Window
	Repeat       agreement.Repeat
	Relations    []agreement.Relation // for all tasks
	// Execute keeps the commands of an imported file.
	Execute bool
	// Tasks, if set, are the only ones whose size, length and sites change.
	Tasks []string
	// DefaultRuntime is the runtime of an imported task that has none.
	DefaultRuntime time.Duration
	// Runtimes, if not nil, replace those of the tasks that they name.
	Runtimes Runtimes

	// Block asks for one reservation in which an engine can run all the tasks.
	Block bool
	// Notes are added to the offer's.
	Notes []string
	// Local is nil unless the document is imported on its user's machine.
	Local *Local

	// replacesSites has Sites replace, not narrow, those that a task names.
	replacesSites bool
	bag           *bagRequest
}

// ParseOptions reads options from the parameters of a request, which have the
// names of the command line's flags. Its errors are Faults.
func ParseOptions(query url.Values) (Options, error) {
	var o Options
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if err := o.set(key, query[key]); err != nil {
			return o, agreement.Malformed.In(key, "%v", err)
		}
		if slices.Contains(query[key], "") {
			return o, agreement.Malformed.In(key, "it is empty")
		}
	}
	return o, nil
}

func (o *Options) set(key string, values []string) (err error) {
	text := strings.TrimSpace(values[len(values)-1])
	if flag := map[string]*bool{"skip": &o.Repeat.Skip, "block": &o.Block, "execute": &o.Execute}[key]; flag != nil {
		*flag, err = xsd.ParseBoolean(text)
		return err
	}
	switch key {
	case "name":
		o.Name = text
	case "template":
		o.Template = text
	case "effort":
		o.Effort = text
	case "leases":
		o.Leases = agreement.Leases(text)
	case "expires":
		o.Expires = new(xsd.DateTime)
		if text != "never" {
			*o.Expires, err = ParseQueryTime(text)
		}
	case "site":
		o.Sites = strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' })
	case "nodes":
		o.Nodes, err = parseCount(text)
	case "cores":
		o.Cores, err = parseCount(text)
	case "gpus":
		o.GPUs, err = parseGPUCount(text)
	case "memory":
		o.Memory, err = ParseBytes(text)
	case "for", "length":
		o.For, err = ParseLength(text)
	case "default_runtime":
		o.DefaultRuntime, err = ParseLength(text)
	case "not_before":
		o.Window.NotBefore, err = ParseQueryTime(text)
	case "by":
		o.Window.Deadline, err = ParseQueryTime(text)
	case "every", "at", "zone", "count", "ahead", "within":
		err = o.setRepeat(key, text)
	default:
		err = o.relate(key, text, values)
	}
	return err
}

func (o *Options) setRepeat(key, text string) (err error) {
	switch key {
	case "every":
		o.Repeat.Every = text
	case "at":
		o.Repeat.At = text
	case "zone":
		o.Repeat.Zone = text
	case "count":
		o.Repeat.Count, err = parseCount(text)
	case "ahead":
		o.Repeat.Ahead, err = parseCount(text)
	case "within":
		var within time.Duration
		within, err = ParseLength(text)
		o.Repeat.Within.Seconds = float64(wholeSeconds(within))
	}
	return err
}

func (o *Options) relate(key, text string, values []string) error {
	switch key {
	case "flexible":
		flexible, err := xsd.ParseBoolean(text)
		if flexible {
			o.Relations = append(o.Relations, agreement.Flexible{})
		}
		return err
	case "range", "aim", "heuristic", "compare", "best_effort":
		o.bag = cmp.Or(o.bag, &bagRequest{})
		return o.bag.set(key, values)
	case "budget":
		amount, err := api.ParseMoney(text)
		o.Relations = append(o.Relations, agreement.Budget{Amount: amount})
		return err
	case "retries":
		times, err := parseAmount(text)
		o.Relations = append(o.Relations, agreement.Retry{Times: int64(times)})
		return err
	case "overrun":
		upTo, err := parseGap(text)
		o.Relations = append(o.Relations, overrunOf(upTo))
		return err
	case "release_idle":
		after, err := ParseLength(text)
		o.Relations = append(o.Relations, agreement.ReleaseWhenIdle{After: xsd.Duration{Seconds: float64(wholeSeconds(after))}})
		return err
	}
	return errors.New("there is no such parameter")
}

func parseCount(text string) (int64, error) {
	n, err := xsd.ParseWhole(text)
	if err != nil {
		return n, err
	}
	if n < 1 || n > workflow.MaxCount {
		return n, fmt.Errorf("%d is not from 1 to %d", n, workflow.MaxCount)
	}
	return n, nil
}

// parseGPUCount reads a number of GPUs, which may follow their type: 2, or a100:2.
func parseGPUCount(text string) (agreement.Resource, error) {
	gpus := agreement.Resource{Name: adapters.GPUs}
	number := text
	if kind, rest, typed := strings.Cut(text, ":"); typed {
		gpus.Name += ":" + kind
		number = rest
	}
	var err error
	gpus.Amount, err = parseCount(number)
	if err != nil || strings.HasSuffix(gpus.Name, ":") {
		return gpus, fmt.Errorf("%.40q is not a number of GPUs, such as 2 or a100:2", text)
	}
	return gpus, nil
}

// ParseQueryTime reads a time in a URL. It mends an offset whose plus sign was
// not escaped, and so became a space.
func ParseQueryTime(text string) (xsd.DateTime, error) {
	if i := strings.LastIndexByte(text, ' '); i > len("2006-01-02T") && i+1 < len(text) && text[i+1] >= '0' && text[i+1] <= '9' {
		text = text[:i] + "+" + text[i+1:]
	}
	return agreement.ParseTime(text)
}

func (o Options) amendsJobs() bool {
	return o.Nodes > 0 || o.Cores > 0 || o.GPUs.Amount > 0 || o.Memory > 0 || o.For > 0 || len(o.Sites) > 0
}

func (o Options) amends() bool {
	return o.amendsJobs() || o.Name != "" || o.Template != "" || o.Effort != "" || o.Leases != "" || o.Expires != nil ||
		o.Window != agreement.Window{} || o.Repeat != agreement.Repeat{} || len(o.Relations) > 0 || o.bag != nil
}

func (o Options) amend(draft *agreement.Draft) (*agreement.Document, error) {
	for _, note := range o.Notes {
		draft.AddNote(note)
	}
	if o.Name != "" {
		draft.SetName(o.Name)
	}
	if o.Template != "" {
		draft.SetTemplate(o.Template)
	}
	if o.Effort != "" {
		draft.SetEffort(o.Effort)
	}
	if o.Leases != "" {
		draft.SetLeases(o.Leases)
	}
	if o.Expires != nil {
		draft.SetExpiration(*o.Expires)
	}
	if o.amendsJobs() {
		for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
			if err := o.amendTask(draft, term); err != nil {
				return nil, err
			}
		}
	}
	if o.Window != (agreement.Window{}) {
		draft.SetWindow(o.Window)
	}
	if o.Repeat != (agreement.Repeat{}) {
		draft.SetRelation(o.Repeat)
	}
	for _, r := range o.Relations {
		draft.SetRelation(r)
	}
	if o.bag != nil {
		if err := o.bag.apply(draft); err != nil {
			return nil, err
		}
	}
	return draft.Offer()
}

func (o Options) amendTask(draft *agreement.Draft, term *agreement.Description) error {
	if len(o.Tasks) > 0 && !slices.Contains(o.Tasks, term.Service) {
		return nil
	}
	if o.For > 0 {
		draft.SetLength(term.Service, wholeSeconds(o.For))
	}
	job := term.Job()
	if job == nil {
		return nil
	}
	changes := &agreement.Job{Sites: o.Sites}
	if len(o.Sites) > 0 && len(job.Sites) > 0 && !o.replacesSites {
		changes.Sites = slices.DeleteFunc(job.Sites, func(site string) bool { return !slices.Contains(o.Sites, site) })
		if len(changes.Sites) == 0 {
			return agreement.NeverFits.In(fmt.Sprintf("task %q", term.Service), "it names its own sites, and %s is not among them", strings.Join(o.Sites, " or "))
		}
	}
	if o.Nodes > 0 || o.Cores > 0 {
		changes.Nodes = agreement.Count(o.Nodes)
		changes.Cores = agreement.Count(o.Cores)
		changes.CoresPerNode = agreement.Range{}
	}
	if o.Memory > 0 {
		changes.Memory = agreement.Count(o.Memory)
		changes.MemoryPerNode = agreement.Range{}
	}
	if o.GPUs.Amount > 0 {
		draft.RemoveResources(term, adapters.IsGPU)
		changes.Resources = []agreement.Resource{o.GPUs}
	}
	draft.AmendJob(term, changes)
	return nil
}
