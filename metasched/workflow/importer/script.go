package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// jobScript is a script for sbatch or qsub, with its directives read.
type jobScript struct {
	agreement.Script
	file                  string // its name, without a folder
	shape                 shape
	seconds               int64 // zero if it has no limit
	window                agreement.Window
	array                 *jobArray
	environment           map[string]string
	input, output, errors string
	notes                 []string

	local       *Local
	ignorePBS   bool
	join, shell string // the values of qsub's -j and -S
}

func (j *jobScript) note(format string, args ...any) {
	j.notes = append(j.notes, fmt.Sprintf("%s: %.200s", j.file, fmt.Sprintf(format, args...)))
}

var (
	scriptStart     = regexp.MustCompile(`\A\s*#!|(?m)^#(SBATCH|PBS)\s`)
	otherDirectives = regexp.MustCompile(`(?m)^#(\$|BSUB|OAR|COBALT|MSUB|FLUX:)\s+-`)
)

// readJobScript reads a script's directives. Like sbatch, it lets #PBS lines override #SBATCH lines.
func readJobScript(text, file string, local *Local) (*jobScript, error) {
	if len(text) > workflow.MaxScript {
		return nil, agreement.TooLarge.Fault("the script is larger than %d MiB", workflow.MaxScript>>20)
	}
	j := &jobScript{file: file, local: local, environment: map[string]string{}}
	j.Name = file
	forSlurm, err := j.readDirectives(text, "#SBATCH", sbatchOptions, j.setSbatch)
	if err != nil {
		return nil, err
	}
	if !j.ignorePBS {
		j.PBS, err = j.readDirectives(text, "#PBS", qsubOptions, j.setPBS)
		if err != nil {
			return nil, err
		}
		j.joinStreams()
	}
	if other := otherDirectives.FindStringSubmatch(text); other != nil && !forSlurm && !j.PBS {
		return nil, agreement.UnknownTerm.Fault("Parley reads #SBATCH and #PBS lines, and would not honour this script's #%s lines", other[1])
	}
	text = strings.TrimLeft(text, " \t\n")
	if j.shell != "" || !strings.HasPrefix(text, "#!") {
		text = "#!" + cmp.Or(j.shell, "/bin/bash") + "\n" + text
	}
	j.Text = []byte(text)
	return j, nil
}

// readDirectives reports whether the script has any of one scheduler's directives.
func (j *jobScript) readDirectives(text, marker string, options optionSet, set func(directive) error) (bool, error) {
	words, late, err := directiveWords(text, marker)
	if err != nil {
		return false, err
	}
	if late > 0 {
		j.note("%s lines that come after the first command, and so do not count: %d", marker, late)
	}
	if indented := countIndented(text, marker); indented > 0 {
		j.note("%s lines that are indented, and so do not count: %d", marker, indented)
	}
	directives, err := options.parse(words)
	if err != nil {
		return false, err
	}
	for _, d := range directives {
		err := set(d)
		if err == nil {
			continue
		}
		code := agreement.Invalid
		if _, ok := errors.AsType[unhonoured](err); ok {
			code = agreement.UnknownTerm
		}
		return false, code.In(linePlace(d.line), "%s %s%s: %v", marker, "--"[:min(2, len(d.name))], d.name, err)
	}
	return len(directives) > 0, nil
}

// fromJobScript makes an offer of a script by itself.
func fromJobScript(text string, options Options) (*agreement.Draft, error) {
	file := "script"
	var t task
	if local := options.Local; local != nil {
		t.Arguments = local.Arguments
		if local.Path != "-" {
			file = filepath.Base(local.Path)
		}
	}
	script, err := readJobScript(text, file, options.Local)
	if err != nil {
		return nil, err
	}
	t.Name = script.Name
	t.script = script
	r := request{Name: script.Name, Tasks: []task{t}}
	return r.draft(options)
}

// loadScript reads the script that a task names, or holds.
func (t *task) loadScript(local *Local) (err error) {
	switch {
	case t.Script == "" && len(t.Arguments) > 0:
		return agreement.Invalid.In(t.place(), "arguments are for a script: a command lists its own")
	case t.Script == "":
		return nil
	case len(t.Command) > 0:
		return agreement.Invalid.In(t.place(), "it has both a command and a script")
	}
	text := string(plainText([]byte(t.Script)))
	file := cmp.Or(strings.TrimSpace(t.Name), "script")
	if !strings.Contains(text, "\n") {
		file = filepath.Base(t.Script)
		text, err = local.read(strings.TrimSpace(t.Script))
		if err != nil {
			return agreement.Invalid.Because(fmt.Sprintf("task %q", cmp.Or(t.Name, file)), fmt.Errorf("its script: %w", err))
		}
	}
	t.script, err = readJobScript(text, file, local)
	if fault, ok := errors.AsType[*agreement.Fault](err); ok {
		fault.Place = strings.TrimSuffix(file+", "+fault.Place, ", ")
	}
	return err
}

// takeScripts gives the tasks what their scripts ask for, and returns the notes on that.
func (r *request) takeScripts(options Options) (notes []string, err error) {
	someMoveFiles := slices.ContainsFunc(r.Tasks, func(t task) bool { return t.movesFiles() })
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if t.script == nil {
			continue
		}
		// Parley moves files to and from the folder where a task runs, so that must not be the user's own.
		if t.Directory == "" && !someMoveFiles {
			t.script.Folder = options.Local.submitFolder()
		}
		t.chooseDirectory()
		if err := t.takeScript(options); err != nil {
			return nil, err
		}
		notes = append(notes, t.script.notes...)
	}
	slices.Sort(notes)
	return slices.Compact(notes), r.expandArrays(options)
}

func (t *task) declaresFiles() bool { return len(t.Inputs)+len(t.Outputs) > 0 }

func (t *task) movesFiles() bool { return t.declaresFiles() || len(t.Staging) > 0 }

// chooseDirectory decides where a script runs. Scripts pass files on by name, so they work in the
// agreement's shared folder. One that declares its files keeps the task's own folder, where it
// cannot take another task's file, or another date's, for its own.
func (t *task) chooseDirectory() {
	j := t.script
	if t.Directory != "" {
		j.WorkFolder = ""
		return
	}
	if t.movesFiles() && j.WorkFolder != "" {
		j.note("its --chdir has no effect, since it runs where Parley puts its files")
		j.WorkFolder = ""
	}
	if !t.declaresFiles() {
		t.Directory = ".."
	}
}

// takeScript fills in the fields that the task leaves to its script.
func (t *task) takeScript(options Options) error {
	j := t.script
	if err := t.takeSize(options); err != nil {
		return agreement.Invalid.In(t.place(), "%v", err)
	}
	if t.Seconds == 0 && t.Runtime == 0 && len(t.Runtimes) == 0 {
		t.Seconds = length(j.seconds)
		if j.seconds == 0 && options.For+options.DefaultRuntime == 0 && options.Runtimes == nil {
			return agreement.NeverFits.In(t.place(), "its script has no time limit, such as #SBATCH --time").Lacking(agreement.Missing{Parameter: "for"})
		}
	}
	t.NotBefore = cmp.Or(t.NotBefore, instant(j.window.NotBefore))
	t.Deadline = cmp.Or(t.Deadline, instant(j.window.Deadline))
	maps.Copy(j.environment, t.Environment)
	t.Environment = j.environment
	t.Command = append([]string{j.file}, t.Arguments...)
	return nil
}

func (t *task) takeSize(options Options) error {
	j := t.script
	s := &j.shape
	given := func(n *count) int64 {
		if n == nil {
			return 0
		}
		return int64(min(*n, workflow.MaxCount+1))
	}
	nodes, cores, coresPerNode := given(t.Nodes), given(t.Cores), given(t.CoresPerNode)
	if options.Nodes+options.Cores > 0 {
		nodes = options.Nodes
		cores = options.Cores
		coresPerNode = 0
	}
	// A script that states no size is run like any program in what its task asks for.
	sized := s.statesCores() || nodes+cores+coresPerNode == 0
	s.resize(nodes, cores, coresPerNode)
	note, err := s.complete()
	if err != nil {
		return err
	}
	if note != "" {
		j.note("%s", note)
	}
	if sized {
		t.takeCores(s)
		j.takeRanks()
	}
	t.Exclusive = t.Exclusive || s.exclusive
	switch {
	case t.Memory != nil || t.MemoryPerNode != nil || s.memory.amount == 0:
	case s.memory.per == perNode:
		t.MemoryPerNode = new(size(s.memory.amount))
	default:
		t.Memory = new(size(s.total(s.memory)))
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(t.Resources)), isGPUs) {
		gpus := s.gpusByResource()
		maps.Copy(gpus, t.Resources)
		t.Resources = gpus
	}
	return nil
}

func isGPUs(resource string) bool {
	kind, _, _ := strings.Cut(resource, ":")
	return kind == gpuResource("")
}

func (t *task) takeCores(s *shape) {
	t.Cores = new(count(s.allCores()))
	t.Nodes = nil
	t.CoresPerNode = nil
	t.coresPerProcess = s.coresPerRank
	if s.nodes > 1 || s.nodes == 1 && (*t.Cores > 1 || len(s.gpus) > 0 || s.exclusive) {
		t.Nodes = new(count(s.nodes))
		t.CoresPerNode = new(count(s.coresPerNode()))
	}
}

// takeRanks keeps what Slurm has to be told again when the script is submitted.
func (j *jobScript) takeRanks() {
	s := &j.shape
	j.Ranks = s.ranks
	j.RanksPerNode = s.ranksPerNode
	j.CoresPerRank = s.coresPerRank
	if j.Ranks+j.RanksPerNode == 0 && !slices.Contains(j.Options, "--exclusive") {
		j.RanksPerNode = 1
	}
	bound := func(option string) bool { return strings.HasPrefix(option, "--gpu-bind=") }
	if each := s.gpusPer(perRank); each > 0 && !slices.ContainsFunc(j.Options, bound) {
		j.Options = append(j.Options, fmt.Sprint("--gpu-bind=per_task:", each))
	}
}

// jobName returns nothing if there is no script.
func (j *jobScript) jobName() string {
	if j == nil {
		return ""
	}
	return j.Name
}

// attach makes a program run the script, if there is one.
func (j *jobScript) attach(p *agreement.Program) {
	if j == nil {
		return
	}
	p.Script = &j.Script
	p.Input = j.input
	p.Output = j.output
	p.Error = j.errors
}
