package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
)

// statement is a line of an HTCondor file, joined with those that continue it.
type statement struct {
	text string
	file string // empty for the document itself
	line int
}

func (s statement) place() string { return strings.TrimPrefix(s.file+", "+linePlace(s.line), ", ") }

// statementsOf leaves out comments and empty lines.
func statementsOf(text, file string) []statement {
	var all []statement
	var joined strings.Builder
	number := 0
	for line := range strings.Lines(text + "\n\n") {
		number++
		line, continues := strings.CutSuffix(strings.TrimSpace(line), `\`)
		if strings.HasPrefix(line, "#") {
			continue
		}
		joined.WriteString(line + " ")
		if continues {
			continue
		}
		if text := strings.TrimSpace(joined.String()); text != "" {
			all = append(all, statement{text, file, number})
		}
		joined.Reset()
	}
	return all
}

const (
	// maxNesting bounds files that name files, and macros that name macros.
	maxNesting = 20
	// maxEffort bounds the statements and macros that are gone through for one workflow.
	maxEffort = 20_000_000
	// macroEffort is how many statements the expansion of a text counts as.
	macroEffort = 50
)

// condorFiles reads the files of one DAGMan workflow, each once.
type condorFiles struct {
	local  *Local
	read   map[string][]statement
	effort int
	// What the notes will name.
	unread, unused, unevaluated map[string]bool
}

func newCondorFiles(local *Local) *condorFiles {
	return &condorFiles{
		local:       local,
		read:        map[string][]statement{},
		unread:      map[string]bool{},
		unused:      map[string]bool{},
		unevaluated: map[string]bool{},
	}
}

func (f *condorFiles) statements(path string) ([]statement, error) {
	if all, read := f.read[path]; read {
		return all, nil
	}
	text, err := f.local.read(path)
	if err != nil {
		return nil, err
	}
	f.read[path] = statementsOf(text, path)
	return f.read[path], nil
}

// optional reads a file that may not be there yet, since an earlier node may write it.
func (f *condorFiles) optional(path string) (all []statement, found bool, err error) {
	if f.local == nil || f.unread[path] {
		f.unread[path] = true
		return nil, false, nil
	}
	all, err = f.statements(path)
	if errors.Is(err, fs.ErrNotExist) {
		f.unread[path] = true
		return nil, false, nil
	}
	return all, err == nil, err
}

func (f *condorFiles) spend(effort int) error {
	f.effort += effort
	if f.effort > maxEffort {
		return agreement.TooLarge.Fault("the files and macros that the DAG names come to more than %d lines", maxEffort)
	}
	return nil
}

// submission reads one node's submit description, and makes the jobs that it queues.
type submission struct {
	*condorFiles
	folder   string
	macros   map[string]string // by name, in lower case
	appended map[string]string // these override the description's own
	branches []branch
	jobs     []node
}

// branch is where a description stands in an if statement.
type branch struct{ active, taken bool }

var (
	assignment = regexp.MustCompile(`^([+]?[\w.]+)\s*=\s*(.*)$`)
	include    = regexp.MustCompile(`(?i)^include\s*:\s*(.*[^|])$`)
)

// macroName returns the one name for a command's several spellings.
func macroName(text string) string {
	name := strings.ToLower(text)
	if attribute, ok := strings.CutPrefix(name, "my."); ok {
		name = "+" + attribute
	}
	switch bare := strings.TrimPrefix(name, "+"); bare {
	case "requestcpus", "requestmemory", "requestgpus", "requestdisk":
		return "request_" + strings.TrimPrefix(bare, "request")
	}
	return name
}

func (s *submission) run(description []statement, depth int) error {
	if err := s.spend(len(description)); err != nil {
		return err
	}
	for len(description) > 0 {
		current := description[0]
		description = description[1:]
		keyword := strings.ToLower(strings.Fields(current.text)[0])
		rest := strings.TrimSpace(current.text[len(strings.Fields(current.text)[0]):])
		var err error
		switch {
		case slices.Contains([]string{"if", "elif", "else", "endif"}, keyword):
			err = s.follow(keyword, rest)
		case slices.ContainsFunc(s.branches, func(b branch) bool { return !b.active }):
		case keyword == "queue":
			description, err = s.queue(s.expand(rest, 0), description)
		default:
			err = s.set(current.text, depth)
		}
		if err != nil && agreement.CodeOf(err) == "" {
			err = agreement.Invalid.In(current.place(), "%v", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *submission) set(text string, depth int) error {
	if parts := assignment.FindStringSubmatch(text); parts != nil {
		name := macroName(parts[1])
		value := parts[2]
		// Other macros are expanded when a job is queued, but this one's earlier value is taken now.
		if self := "$(" + parts[1] + ")"; strings.Count(value, self)*len(s.macros[name]) <= maxExpression {
			value = strings.ReplaceAll(value, self, s.macros[name])
		}
		s.macros[name] = value
		return nil
	}
	parts := include.FindStringSubmatch(text)
	if parts == nil {
		s.unused[fmt.Sprintf("%.30q", text)] = true
		return nil
	}
	if depth == maxNesting {
		return errors.New("it includes itself, or too many others in turn")
	}
	included, _, err := s.optional(under(s.folder, s.expand(parts[1], 0)))
	if err != nil {
		return err
	}
	return s.run(included, depth+1)
}

// follow takes in one line of an if statement.
func (s *submission) follow(keyword, condition string) error {
	if keyword == "if" {
		s.branches = append(s.branches, branch{})
	}
	if len(s.branches) == 0 || len(s.branches) > maxNesting {
		return fmt.Errorf("this %s has no if, or is nested too deep", keyword)
	}
	last := &s.branches[len(s.branches)-1]
	if keyword == "endif" {
		s.branches = s.branches[:len(s.branches)-1]
		return nil
	}
	last.active = !last.taken && (keyword == "else" || s.holds(condition))
	last.taken = last.taken || last.active
	return nil
}

func (s *submission) holds(condition string) bool {
	text := strings.ToLower(strings.TrimSpace(s.expand(condition, 0)))
	if negated, ok := strings.CutPrefix(text, "!"); ok {
		return !s.holds(negated[:min(len(negated), maxExpression)])
	}
	if name, ok := strings.CutPrefix(text, "defined"); ok {
		return s.macros[macroName(strings.TrimSpace(name))] != ""
	}
	value, defined := evaluateClassAd(text, map[string]float64{"yes": 1, "no": 0})
	if !defined && text != "" {
		s.unevaluated["if "+text] = true
	}
	return value != 0
}

var macroUse = regexp.MustCompile(`\$(\$|ENV|INT|REAL|)\(([\w.+]+)(?:[:,]([^()]*))?\)`)

// expand replaces the macros in a text. One that is not set is empty, as it is for HTCondor.
func (s *submission) expand(text string, depth int) string {
	if !strings.Contains(text, "$") || depth == maxNesting || s.spend(macroEffort+len(text)/10) != nil {
		return text // dagman.submit reports the effort
	}
	return macroUse.ReplaceAllStringFunc(text, func(use string) string {
		parts := macroUse.FindStringSubmatch(use)
		value, set := s.lookup(macroName(parts[2]))
		switch function := parts[1]; {
		case function == "$" || s.spend(len(value)/10) != nil: // $$(NAME) is for the machine that gets the job
			return use
		case function == "ENV":
			value, _ = s.local.variable(parts[2])
			return value
		case function != "":
			return asNumber(s.expand(value, depth+1), function == "INT")
		case !set:
			return parts[3]
		}
		return s.expand(value, depth+1)
	})
}

// asNumber returns the value of an expression, or the expression itself if that is not known yet.
func asNumber(expression string, whole bool) string {
	value, defined := evaluateClassAd(strings.TrimSpace(expression), nil)
	if !defined {
		return "(" + expression + ")"
	}
	if whole {
		value = math.Trunc(value)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func (s *submission) lookup(name string) (string, bool) {
	if value, set := s.appended[name]; set {
		return value, true
	}
	value, set := s.macros[name]
	return value, set
}

func (s *submission) value(name string) string {
	text, _ := s.lookup(name)
	return strings.TrimSpace(s.expand(text, 0))
}

// number returns zero for a command that is not set, or whose value depends on where or how its job runs.
func (s *submission) number(name string, known classAd) float64 {
	text := s.value(name)
	known = known.with(text, func(attribute string) string { return s.value("+" + attribute) })
	value, defined := evaluateClassAd(text, known)
	if name == "request_memory" || name == "vm_memory" {
		value, defined = condorMemory(text, known)
	}
	if !defined && text != "" {
		s.unevaluated[name+" = "+text] = true
	}
	return value
}

// condorMemory returns the bytes in an amount with a unit, or in an expression that counts MiB.
func condorMemory(text string, known map[string]float64) (bytes float64, defined bool) {
	var number numbers
	if bytes := number.mebibytes(text); number.err == nil && text != "" {
		return bytes, true
	}
	mebibytes, defined := evaluateClassAd(text, known)
	return mebibytes * (1 << 20), defined
}

// job returns the job that the description would queue now.
func (s *submission) job() node {
	known := newJobAd()
	n := node{cores: s.number("request_cpus", known), oneProcess: true}
	known["requestcpus"] = max(1, n.cores)
	n.gpus = s.number("request_gpus", known)
	known["requestgpus"] = n.gpus
	n.memory = s.number("request_memory", known)
	if machines := s.number("machine_count", known); machines > 1 && strings.EqualFold(s.value("universe"), "parallel") {
		n.nodes = machines
		n.coresPerNode = max(1, n.cores)
		n.cores = machines * n.coresPerNode
		n.gpus *= machines
		n.memory *= machines
	}
	if strings.EqualFold(s.value("universe"), "vm") {
		n.cores = cmp.Or(n.cores, s.number("vm_vcpus", known))
		n.memory = cmp.Or(n.memory, s.number("vm_memory", known))
	}
	for _, limit := range condorTimeLimits {
		if seconds := s.number(limit, known); seconds > 0 && n.runtime == nil {
			n.runtime = &seconds
		}
	}
	return n
}

var (
	condorTimeLimits = []string{"allowed_execute_duration", "allowed_job_duration", "batch_runtime", "+maxruntime"}
	// condorDemand matches the commands that say what a job needs, or when it may run.
	condorDemand = regexp.MustCompile(`^(\+|request_?\w|require|gpus_|cuda_|concurrency_|max_(idle|materialize)|deferral_|cron_|image_size|retry_request_|batch_|grid_resource|(arc|globus|nordugrid)_(rsl|resources)|ec2_instance_type|gce_machine_type|noop_job|(docker|container)_image)`)
)

// noteUnused records the demands that job does not read.
func (s *submission) noteUnused() {
	used := slices.Concat(condorTimeLimits, []string{"request_cpus", "request_gpus", "request_memory", "batch_name"})
	for _, name := range slices.Concat(slices.Collect(maps.Keys(s.macros)), slices.Collect(maps.Keys(s.appended))) {
		if !s.unused[name] && !slices.Contains(used, name) && condorDemand.MatchString(name) {
			s.unused[name] = true
		}
	}
	if _, set := s.lookup("machine_count"); set && !strings.EqualFold(s.value("universe"), "parallel") {
		s.unused["machine_count outside the parallel universe"] = true
	}
}
