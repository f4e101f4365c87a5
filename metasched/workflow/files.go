package workflow

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/agreement"
)

const (
	// MaxFiles bounds the inputs of a task, and also its outputs.
	MaxFiles = 10_000
	maxPath  = 1000 // bytes
	// searchEffort bounds the edges that are followed to find the producers of a workflow's inputs.
	searchEffort = 20 * MaxEdges
)

var (
	// remoteForm has the name of a remote that the user has set up. It leaves out rclone's
	// connection strings, with which a request could make up a remote of its own.
	remoteForm = regexp.MustCompile(`^\w[\w.+@-]*:([^/]|/[^/]|/?$)`)
)

// IsPlainPath reports whether a path is clean, printable and not too long, and stays inside the folder that it starts from.
func IsPlainPath(file string) bool {
	return file == path.Clean(file) && file != "." && filepath.IsLocal(file) && len(file) <= maxPath && !strings.ContainsFunc(file, unprintable)
}

// ProducerOf returns the name of the task that makes one of this task's inputs.
func (t *Task) ProducerOf(input agreement.InputFile) string {
	if t.Date == "" {
		return input.Producer
	}
	return input.Producer + "@" + t.Date
}

// readFiles checks the tasks' inputs and outputs, and joins each input to the task that makes it.
// An input that no task makes is left without a Producer, for the command line to upload.
func (r *reader) readFiles() error {
	search := producerSearch{Workflow: &r.Workflow, makers: map[string][]int{}, effort: searchEffort}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if !t.Program.HasFiles() {
			continue
		}
		r.HasFiles = true
		if err := t.CheckFiles(); err != nil {
			return err
		}
		for _, output := range t.Program.Outputs {
			search.makers[output.Path] = append(search.makers[output.Path], i)
		}
	}
	if !r.HasFiles {
		return nil
	}
	for i := range r.Tasks {
		if r.Tasks[i].Program.HasFiles() {
			if err := search.joinInputs(i); err != nil {
				return err
			}
		}
	}
	r.markSoleInputs()
	return search.checkUploads()
}

// markSoleInputs finds the files that only one task needs. An upload serves every date of a series.
func (r *reader) markSoleInputs() {
	type source struct{ producer, name string }
	users := map[source][]*agreement.InputFile{}
	for i := range r.Tasks {
		p := r.Tasks[i].Program
		for k := 0; p != nil && k < len(p.Inputs); k++ {
			input := &p.Inputs[k]
			from := source{input.Producer, cmp.Or(input.SHA256, input.Path)}
			users[from] = append(users[from], input)
		}
	}
	for from, inputs := range users {
		inputs[0].Sole = len(inputs) == 1 && (from.producer != "" || r.Repeat == nil)
	}
}

// CheckFiles returns the Fault that refuses the paths of a task's inputs and outputs. It also cleans them.
func (t *Task) CheckFiles() error {
	p := t.Program
	if max(len(p.Inputs), len(p.Outputs)) > MaxFiles {
		return agreement.TooLarge.In(t.Place(), "it may have %d inputs and as many outputs: put the files in an archive", MaxFiles)
	}
	var inputs, outputs []*string
	for i := range p.Inputs {
		input := &p.Inputs[i]
		if input.SHA256 != "" && (input.From != "" || !agreement.IsSHA256(input.SHA256)) {
			return agreement.Invalid.In(t.Place(), "the input %.60q: sha256 must be 64 hexadecimal digits in lower case, and does not go with from", input.Path)
		}
		if err := t.checkRemote(input.From); err != nil {
			return err
		}
		inputs = append(inputs, &input.Path)
	}
	for i := range p.Outputs {
		if err := t.checkRemote(p.Outputs[i].To); err != nil {
			return err
		}
		outputs = append(outputs, &p.Outputs[i].Path)
	}
	if err := t.cleanPaths("input", inputs); err != nil {
		return err
	}
	return t.cleanPaths("output", outputs)
}

func (t *Task) checkRemote(remote string) error {
	if remote == "" || remoteForm.MatchString(remote) && len(remote) <= maxPath && !strings.ContainsFunc(remote, unprintable) {
		return nil
	}
	return agreement.Invalid.In(t.Place(), "%.60q is not a path at one of your rclone remotes, such as s3:bucket/data", remote)
}

func (t *Task) cleanPaths(kind string, paths []*string) error {
	seen := make(map[string]bool, len(paths))
	for _, p := range paths {
		clean := path.Clean(*p)
		switch {
		case !IsPlainPath(clean):
			return agreement.Invalid.In(t.Place(), "the %s %.60q is not a path inside the task's folder, of up to %d bytes of printable text", kind, *p, maxPath)
		case seen[clean]:
			return agreement.Invalid.In(t.Place(), "it has the %s %.60q twice", kind, *p)
		}
		seen[clean] = true
		*p = clean
	}
	for _, p := range paths {
		for folder := path.Dir(*p); folder != "."; folder = path.Dir(folder) {
			if seen[folder] {
				return agreement.Invalid.In(t.Place(), "the %s %.60q is part of the %s %.60q", kind, *p, kind, folder)
			}
		}
	}
	return nil
}

// producerSearch finds the tasks that make inputs.
type producerSearch struct {
	*Workflow
	makers map[string][]int // by the path of an output: the tasks that make it
	effort int
}

// product is an output, and the index of the task that makes it.
type product struct {
	task   int
	output *agreement.OutputFile
}

// joinInputs gives a task's inputs their producers, and its edges the bytes that they carry.
// It looks first at the tasks that this one waits for, then at those that they wait for, and so on.
func (s *producerSearch) joinInputs(i int) error {
	t := &s.Tasks[i]
	var open []*agreement.InputFile
	for k := range t.Program.Inputs {
		input := &t.Program.Inputs[k]
		if input.AwaitsUpload() && s.isMade(input.Path) {
			open = append(open, input)
		}
	}
	carried := map[int]int64{}
	seen := map[int]bool{}
	for level := s.before([]int{i}, seen); len(open) > 0 && len(level) > 0; level = s.before(level, seen) {
		products := s.productsOf(level)
		if s.effort < 0 {
			return agreement.TooLarge.In(t.Place(), "its inputs are made too far up the workflow: name their tasks under after")
		}
		var left []*agreement.InputFile
		for _, input := range open {
			var found []product
			for p := input.Path; p != "."; p = path.Dir(p) {
				found = append(found, products[p]...)
			}
			switch len(found) {
			case 0:
				left = append(left, input)
			case 1:
				input.Producer = s.Tasks[found[0].task].Name
				found[0].output.Consumed = found[0].output.Consumed || found[0].output.Path == input.Path
				// An unknown size counts as a byte, so that the plan leaves a moment for it.
				carried[found[0].task] = min(MaxBytes, carried[found[0].task]+min(MaxBytes, max(1, found[0].output.Bytes)))
			default:
				return agreement.Invalid.In(t.Place(), "its input %.60q is an output of both %q and %q: give them different names",
					input.Path, s.Tasks[found[0].task].Name, s.Tasks[found[1].task].Name)
			}
		}
		open = left
	}
	t.carry(carried)
	return nil
}

// checkUploads checks each input that was joined to no task.
func (s *producerSearch) checkUploads() error {
	for i := range s.Tasks {
		if !s.Tasks[i].Program.HasFiles() {
			continue
		}
		for _, input := range s.Tasks[i].Program.Inputs {
			if !input.AwaitsUpload() {
				continue
			}
			if err := s.checkUpload(i, input.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkUpload refuses to upload a task's input that a task beside it makes afresh. Most likely an
// "after" was forgotten, and the file on the user's machine is a stale one from an earlier run.
func (s *producerSearch) checkUpload(i int, file string) error {
	makers := s.makers[file]
	if len(makers) != 1 || makers[0] == i {
		return nil
	}
	maker := &s.Tasks[makers[0]]
	changesItsCopy := slices.ContainsFunc(maker.Program.Inputs, func(input agreement.InputFile) bool { return input.Path == file })
	if changesItsCopy || s.mayWaitFor(makers[0], i) {
		return nil
	}
	return agreement.Invalid.In(s.Tasks[i].Place(), "its input %.60q is an output of %q, which it does not wait for: name that task under after, or rename one of the files",
		file, maker.Name)
}

// mayWaitFor reports whether a task waits for another, however indirectly, or the search has run out of effort.
func (s *producerSearch) mayWaitFor(later, earlier int) bool {
	seen := map[int]bool{}
	for level := []int{later}; len(level) > 0; level = s.before(level, seen) {
		if seen[earlier] || s.effort < 0 {
			return true
		}
	}
	return false
}

func (s *producerSearch) isMade(file string) bool {
	for p := file; p != "."; p = path.Dir(p) {
		if len(s.makers[p]) > 0 {
			return true
		}
	}
	return false
}

// before returns the tasks that some tasks wait for, but for those that were seen.
func (s *producerSearch) before(tasks []int, seen map[int]bool) []int {
	var found []int
	for _, i := range tasks {
		s.effort -= len(s.Tasks[i].After)
		for _, edge := range s.Tasks[i].After {
			if !seen[edge.From] {
				seen[edge.From] = true
				found = append(found, edge.From)
			}
		}
	}
	return found
}

// productsOf returns the outputs of some tasks, by path.
func (s *producerSearch) productsOf(tasks []int) map[string][]product {
	products := map[string][]product{}
	for _, i := range tasks {
		p := s.Tasks[i].Program
		if p == nil {
			continue
		}
		s.effort -= len(p.Outputs)
		for k := range p.Outputs {
			products[p.Outputs[k].Path] = append(products[p.Outputs[k].Path], product{i, &p.Outputs[k]})
		}
	}
	return products
}

// carry has the task's edges carry at least so many bytes from each producer, and adds the edges that it lacks.
func (t *Task) carry(bytes map[int]int64) {
	for k := range t.After {
		edge := &t.After[k]
		edge.Bytes = max(edge.Bytes, bytes[edge.From])
		delete(bytes, edge.From)
	}
	for _, from := range slices.Sorted(maps.Keys(bytes)) {
		t.After = append(t.After, Edge{From: from, Bytes: bytes[from]})
	}
}
