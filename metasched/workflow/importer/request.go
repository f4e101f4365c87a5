package importer

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
)

// request is Parley's own JSON form of an offer.
type request struct {
	Name      string      `json:"name"`
	Template  string      `json:"template"`
	NotBefore instant     `json:"not_before"`
	Deadline  instant     `json:"deadline"`
	Tasks     []task      `json:"tasks"`
	Together  [][]string  `json:"together"` // sets of tasks, by name, that start at the same instant
	Flexible  bool        `json:"flexible"` // lets bare reservations be moved earlier, or to another site
	Budget    *api.Money  `json:"budget"`   // the most that it may cost; allows leasing from markets
	Bag       *bagRequest `json:"bag"`      // runs the one task many times
}

// RequestType is that of the JSON request, for describing it.
var RequestType = reflect.TypeFor[request]()

// task is work that runs at one site without a break.
type task struct {
	Name          string            `json:"name"`
	Nodes         *count            `json:"nodes"` // whole nodes, unless CoresPerNode is set
	Cores         *count            `json:"cores"` // in all
	CoresPerNode  *count            `json:"cores_per_node"`
	Memory        *size             `json:"memory"` // in all
	MemoryPerNode *size             `json:"memory_per_node"`
	Exclusive     bool              `json:"exclusive"` // shares no node
	Resources     map[string]count  `json:"resources"` // other things that a site counts, such as gpus or gpus:a100
	Sites         []string          `json:"sites"`     // where it may run; the default is anywhere
	Seconds       length            `json:"seconds"`   // its length at any site, which is a limit
	Runtime       length            `json:"runtime"`   // an estimate of its length, at speed 1
	Runtimes      map[string]length `json:"runtimes"`  // estimates by site
	NotBefore     instant           `json:"not_before"`
	Deadline      instant           `json:"deadline"`
	After         []dependency      `json:"after"` // the tasks that must end first

	Command     []string             `json:"command"`   // the program and its arguments; without one, the task is a bare reservation
	Script      string               `json:"script"`    // the path of a job script, or its text
	Arguments   []string             `json:"arguments"` // for the script
	Environment map[string]string    `json:"environment"`
	Directory   string               `json:"directory"` // where it runs; the default is the task's own folder
	Staging     []agreement.Transfer `json:"staging"`
	Inputs      []inputFile          `json:"inputs"`       // files that it needs: uploads, or outputs of the tasks that it waits for
	Outputs     []outputFile         `json:"outputs"`      // files that it makes, which can be fetched
	Retries     count                `json:"retries"`      // how often it is run again if it fails
	Overrun     *gap                 `json:"overrun"`      // how much longer than its time it may run, if there is room
	IfSucceeded string               `json:"if_succeeded"` // an agreement's id
	IfFailed    string               `json:"if_failed"`    // an agreement's id

	script          *jobScript // once it has been read
	coresPerProcess int64
	// turnAfter names a task that must be over before this one starts, however it ends.
	turnAfter string
}

func (t *task) place() string { return fmt.Sprintf("task %q", t.Name) }

// dependency is written as an object, or as just the name of the task.
type dependency struct {
	Task  string `json:"task"`
	Gap   gap    `json:"gap"`
	Bytes size   `json:"bytes"`
}

func (d *dependency) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type plain dependency
	return decodeTextOrObject(decoder, &d.Task, (*plain)(d))
}

type (
	count   int64 // not negative
	size    int64 // bytes, or a string such as "6GB"
	length  int64 // seconds, or a string such as "2h"; positive
	gap     int64 // a length or zero
	instant xsd.DateTime
)

// decodeScalar reads a number or string with parse. It takes null as absent.
func decodeScalar[T ~int64 | ~float64 | instant](decoder *jsontext.Decoder, into *T, parse func(string) (T, error)) error {
	if decoder.PeekKind() == 'n' {
		return decoder.SkipValue()
	}
	text, err := scalar(decoder)
	if err != nil {
		return err
	}
	*into, err = parse(text)
	return err
}

func parseAmount(text string) (count, error) {
	n, err := xsd.ParseWhole(text)
	if err != nil {
		return count(n), err
	}
	if n < 0 {
		return count(n), fmt.Errorf("%d is negative", n)
	}
	return count(n), nil
}

func parseWholeLength(text string) (length, error) {
	d, err := ParseLength(text)
	return length(wholeSeconds(d)), err
}

func (c *count) UnmarshalJSONFrom(d *jsontext.Decoder) error { return decodeScalar(d, c, parseAmount) }

func (l *length) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return decodeScalar(d, l, parseWholeLength)
}

func (g *gap) UnmarshalJSONFrom(d *jsontext.Decoder) error { return decodeScalar(d, g, parseGap) }

func parseGap(text string) (gap, error) {
	if seconds, err := parseSeconds(text); err == nil && seconds == 0 {
		return 0, nil
	}
	l, err := parseWholeLength(text)
	return gap(l), err
}

func overrunOf(upTo gap) agreement.Overrun {
	return agreement.Overrun{UpTo: xsd.Duration{Seconds: float64(upTo)}}
}

func (s *size) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return decodeScalar(d, s, func(text string) (size, error) {
		n, err := ParseBytes(text)
		return size(n), err
	})
}

func (i *instant) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return decodeScalar(d, i, func(text string) (instant, error) {
		t, err := agreement.ParseTime(text)
		return instant(t), err
	})
}

func window(notBefore, deadline instant) agreement.Window {
	return agreement.Window{NotBefore: xsd.DateTime(notBefore), Deadline: xsd.DateTime(deadline)}
}

func exactly[T count | size](n *T) agreement.Range {
	if n == nil {
		return nil
	}
	return agreement.Exactly(float64(*n))
}

func fromRequest(r *request, options Options) (*agreement.Draft, error) {
	if err := workflow.CheckSize(len(r.Tasks)); err != nil {
		return nil, err
	}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if err := t.loadScript(options.Local); err != nil {
			return nil, err
		}
		t.Name = cmp.Or(strings.TrimSpace(t.Name), t.script.jobName(), fmt.Sprint("task-", i+1))
	}
	return r.draft(options)
}

func (r *request) draft(options Options) (*agreement.Draft, error) {
	notes, err := r.takeScripts(options)
	if err != nil {
		return nil, err
	}
	if options.Runtimes != nil {
		note, err := r.takeMeasured(options.Runtimes)
		if err != nil {
			return nil, err
		}
		notes = append(notes, note)
	}
	draft := agreement.NewDraft(r.Name, cmp.Or(r.Template, agreement.DefaultTemplate))
	for _, note := range notes {
		draft.AddNote(note)
	}
	for i := range r.Tasks {
		if err := r.Tasks[i].add(draft, options); err != nil {
			return nil, err
		}
	}
	for _, t := range r.Tasks {
		var waits []agreement.Relation
		for _, d := range t.After {
			waits = append(waits, agreement.After{Service: d.Task, Gap: xsd.Duration{Seconds: float64(d.Gap)}, Bytes: int64(d.Bytes)})
		}
		if t.turnAfter != "" {
			waits = append(waits, agreement.After{Service: t.turnAfter, Anyway: true})
		}
		addWaits(draft, t.Name, waits)
		if w := window(t.NotBefore, t.Deadline); w != (agreement.Window{}) {
			draft.AddGuarantee("window-"+t.Name, []string{t.Name}, w)
		}
	}
	for i, group := range r.Together {
		if len(group) == 0 || slices.ContainsFunc(group, func(name string) bool { return strings.TrimSpace(name) == "" }) {
			return nil, agreement.Invalid.In(fmt.Sprint("together/", i), "it must name its tasks")
		}
		draft.AddGuarantee(fmt.Sprint("together-", i+1), group, agreement.Together{})
	}
	if r.Budget != nil {
		draft.SetRelation(agreement.Budget{Amount: *r.Budget})
	}
	if r.Flexible {
		draft.SetRelation(agreement.Flexible{})
	}
	if w := window(r.NotBefore, r.Deadline); w != (agreement.Window{}) {
		draft.AddGuarantee("deadline", nil, w)
	}
	if r.Bag != nil {
		return draft, r.Bag.apply(draft)
	}
	return draft, nil
}

func addWaits(draft *agreement.Draft, task string, waits []agreement.Relation) {
	if len(waits) > 0 {
		draft.AddGuarantee("after-"+task, []string{task}, waits...)
	}
}

func (t *task) add(draft *agreement.Draft, options Options) error {
	term := draft.AddJob(t.Name, t.job(options))
	if len(t.Command) > 0 {
		p := &agreement.Program{Executable: t.Command[0], Arguments: t.Command[1:], Directory: t.Directory, Staging: t.Staging}
		for _, name := range slices.Sorted(maps.Keys(t.Environment)) {
			p.Environment = append(p.Environment, api.Setting{Name: name, Value: t.Environment[name]})
		}
		t.declareFiles(p)
		t.script.attach(p)
		draft.SetProgram(term, p)
	} else if len(t.Environment)+len(t.Directory)+len(t.Staging)+len(t.Inputs)+len(t.Outputs) > 0 {
		return agreement.Invalid.In(fmt.Sprintf("task %q", t.Name), "environment, directory, staging, inputs and outputs need a command")
	}
	if t.Retries > 0 {
		draft.AddGuarantee("retry-"+t.Name, []string{t.Name}, agreement.Retry{Times: int64(t.Retries)})
	}
	if t.Overrun != nil {
		draft.AddGuarantee("overrun-"+t.Name, []string{t.Name}, overrunOf(*t.Overrun))
	}
	if t.IfSucceeded != "" {
		draft.AddGate(t.Name+"-if-succeeded", t.Name, agreement.Gate{Agreement: t.IfSucceeded})
	}
	if t.IfFailed != "" {
		draft.AddGate(t.Name+"-if-failed", t.Name, agreement.Gate{Agreement: t.IfFailed, OnFailure: true})
	}
	return nil
}

func (t *task) job(options Options) *agreement.Job {
	job := &agreement.Job{
		CoresPerProcess: t.coresPerProcess,
		Sites:           t.Sites, Exclusive: t.Exclusive,
		Nodes: exactly(t.Nodes), Cores: exactly(t.Cores), CoresPerNode: exactly(t.CoresPerNode),
		Memory: exactly(t.Memory), MemoryPerNode: exactly(t.MemoryPerNode),
	}
	for _, name := range slices.Sorted(maps.Keys(t.Resources)) {
		job.Resources = append(job.Resources, agreement.Resource{Name: name, Amount: int64(t.Resources[name])})
	}
	if t.Seconds > 0 {
		job.WallTime = new(int64(t.Seconds))
	}
	if t.Seconds == 0 && t.Runtime == 0 && len(t.Runtimes) == 0 {
		t.Runtime = length(wholeSeconds(options.DefaultRuntime))
	}
	if t.Runtime > 0 {
		job.Runtimes = append(job.Runtimes, agreement.Runtime{Seconds: int64(t.Runtime)})
	}
	for _, site := range slices.Sorted(maps.Keys(t.Runtimes)) {
		job.Runtimes = append(job.Runtimes, agreement.Runtime{Seconds: int64(t.Runtimes[site]), Site: site})
	}
	return job
}
