package importer

import (
	"cmp"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
)

type snakemakeEdge struct {
	From int `json:"u"`
	To   int `json:"v"`
}

// fromSnakemake reads what "snakemake --d3dag" prints. That has no sizes, so they are taken from the Snakefile beside it.
func fromSnakemake(data []byte, options Options) (*agreement.Draft, error) {
	var dag struct {
		Nodes []struct {
			ID    int `json:"id"`
			Value struct {
				Rule string `json:"rule"`
			} `json:"value"`
		} `json:"nodes"`
		Links []snakemakeEdge `json:"links"`
		Edges []snakemakeEdge `json:"edges"` // since Snakemake 9
	}
	if err := json.Unmarshal(data, &dag); err != nil {
		return nil, JSONFault(data, err)
	}
	rules := snakefile{local: options.Local, rules: map[string]map[string]string{}, unread: map[string]bool{}, seen: map[string]bool{}}
	if err := rules.find(); err != nil {
		return nil, err
	}
	g := &graph{}
	unsized := map[string]bool{}
	sizes := map[string]*node{} // by rule
	for _, job := range dag.Nodes {
		rule := sizes[job.Value.Rule]
		if rule == nil {
			rule = rules.size(job.Value.Rule)
			sizes[job.Value.Rule] = rule
		}
		if rule == nil {
			unsized[job.Value.Rule] = true
		}
		n := *cmp.Or(rule, &node{})
		n.name = strconv.Itoa(job.ID)
		n.kind = job.Value.Rule
		g.nodes = append(g.nodes, n)
	}
	for _, e := range slices.Concat(dag.Links, dag.Edges) {
		g.links = append(g.links, link{parent: strconv.Itoa(e.From), child: strconv.Itoa(e.To)})
	}
	g.noteNames("rules that were not found in a Snakefile beside the graph, so that each job has one core", unsized)
	g.noteNames("threads and resources that were left out, since they are computed or are not ones that Parley knows", rules.unread)
	return g.draft(options)
}

// snakefile reads the threads and resources that rules state as plain values. The rest is Python, and is not run.
type snakefile struct {
	local   *Local
	rules   map[string]map[string]string // the text under each keyword of each rule
	profile snakemakeProfile
	unread  map[string]bool
	seen    map[string]bool // files
}

// snakefiles are where Snakemake looks for its rules.
var snakefiles = []string{"Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile"}

func (s *snakefile) find() error {
	if s.local == nil {
		return nil
	}
	name, text, err := readFirst(s.local, snakefiles...)
	if err != nil {
		return err
	}
	s.profile, err = readSnakemakeProfile(s.local, name)
	if err != nil {
		return err
	}
	return s.read(name, text)
}

// madeFrom stands among a rule's keywords for the rule that "use rule" makes it from. It is empty for a rule of a module.
const madeFrom = "use rule"

var (
	derivedRule   = regexp.MustCompile(`^use\s+rule\s+(\w+)(\s+from\s+\w+)?(?:\s+as\s+(\w+))?\s+with\s*:`)
	ruleStart     = regexp.MustCompile(`^(?:rule|checkpoint)\s+(\w+)\s*:`)
	ruleKeyword   = regexp.MustCompile(`^(\w+)\s*:(.*)$`)
	includedFile  = regexp.MustCompile(`(?m)^\s*include\s*:\s*["']([^"']+)["']`)
	pythonComment = regexp.MustCompile(`\s*#.*`)
)

func (s *snakefile) read(name, text string) error {
	s.seen[name] = true
	s.addRules(text)
	for _, included := range includedFile.FindAllStringSubmatch(text, -1) {
		file := under(path.Dir(name), included[1])
		if s.seen[file] {
			continue
		}
		_, text, err := readFirst(s.local, file)
		if err != nil {
			return err
		}
		if err := s.read(file, text); err != nil {
			return err
		}
	}
	return nil
}

// startRule returns the keywords of the rule that a line starts, or nil if it starts none.
func (s *snakefile) startRule(line string) map[string]string {
	keywords := map[string]string{}
	var name string
	plain, derived := ruleStart.FindStringSubmatch(line), derivedRule.FindStringSubmatch(line)
	switch {
	case plain != nil:
		name = plain[1]
	case derived == nil:
		return nil
	case derived[2] != "":
		name = cmp.Or(derived[3], derived[1])
		keywords[madeFrom] = ""
	default:
		name = derived[3]
		keywords[madeFrom] = derived[1]
	}
	if s.rules[name] != nil {
		s.unread[name+" (all but the last of its definitions)"] = true
	}
	s.rules[name] = keywords
	return keywords
}

// addRules notes the text under each keyword of each rule.
func (s *snakefile) addRules(text string) {
	var rule map[string]string
	var keyword string
	var ruleIndent, keywordIndent int
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(pythonComment.ReplaceAllString(line, ""))
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		start := s.startRule(content)
		parts := ruleKeyword.FindStringSubmatch(content)
		switch {
		case content == "":
		case start != nil:
			rule = start
			ruleIndent = indent
			keyword = ""
		case rule == nil || indent <= ruleIndent:
			rule = nil
		case parts != nil && (keyword == "" || indent <= keywordIndent):
			keyword = parts[1]
			keywordIndent = indent
			rule[keyword] = parts[2]
		case keyword == "threads" || keyword == "resources":
			rule[keyword] += " " + content
		}
	}
}

// valuesOf returns the threads and resources that a rule states, over those of any rule that it is made from.
func (s *snakefile) valuesOf(rule string, depth int) ruleValues {
	keywords := s.rules[rule]
	values := ruleValues{}
	if parent := keywords[madeFrom]; parent != "" && depth < maxNesting {
		values = s.valuesOf(parent, depth+1)
	}
	if threads, stated := keywords["threads"]; stated {
		values["threads"] = threads
	}
	resources, stated := keywords["resources"]
	if stated { // they replace all of the other rule's
		maps.DeleteFunc(values, func(name, _ string) bool { return name != "threads" })
	}
	for _, argument := range splitArguments(resources) {
		name, value, _ := strings.Cut(argument, "=")
		values[strings.TrimSpace(name)] = value
	}
	return values
}

// splitArguments divides Python's arguments at the commas that are in no brackets.
func splitArguments(text string) []string {
	depth := 0
	arguments := strings.FieldsFunc(text, func(r rune) bool {
		switch r {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		}
		return r == ',' && depth == 0
	})
	return slices.DeleteFunc(arguments, func(argument string) bool { return strings.TrimSpace(argument) == "" })
}

// size returns the size of a rule's jobs, or nil if there is no such rule.
func (s *snakefile) size(rule string) *node {
	keywords := s.rules[rule]
	if keywords == nil {
		return nil
	}
	if isTarget(keywords) {
		return &node{oneProcess: true, runtime: new(1.0)}
	}
	if parent, made := keywords[madeFrom]; made && s.rules[parent] == nil {
		s.unread[rule+" (what it takes from a module)"] = true
	}
	amounts := ruleAmounts{}
	for name, text := range s.profile.apply(rule, s.valuesOf(rule, 0)) {
		if !amounts.read(name, strings.Trim(text, `"' ,`)) {
			s.unread[rule+"."+name] = true
		}
	}
	return amounts.node()
}

// isTarget reports whether a rule only names its inputs, and so runs nothing.
func isTarget(keywords map[string]string) bool {
	for keyword := range keywords {
		if !slices.Contains([]string{"input", "default_target", "localrule", "message"}, keyword) {
			return false
		}
	}
	return true
}

// memoryNames are the ways to state one resource.
var memoryNames = []string{"mem", "mem_mb", "mem_mib"}

// under returns the values with others in their place.
func (v ruleValues) under(others ruleValues) ruleValues {
	all := ruleValues{}
	maps.Copy(all, v)
	for _, name := range memoryNames {
		if _, stated := others[name]; stated {
			maps.DeleteFunc(all, func(other, _ string) bool { return slices.Contains(memoryNames, other) })
		}
	}
	maps.Copy(all, others)
	return all
}

// ruleAmounts are a rule's values as numbers, in Snakemake's own units. All memory is under mem_mb, and all GPUs under gpu.
type ruleAmounts map[string]float64

var (
	arithmetic = regexp.MustCompile(`^[\d\s*+()_.e-]+$`)
	gresOfGPUs = regexp.MustCompile(`^gpu(?::(\d+))?$`)
)

// read reports whether it could use one of a rule's values.
func (a ruleAmounts) read(name, text string) bool {
	var number float64
	isNumber := false
	if arithmetic.MatchString(text) {
		number, isNumber = evaluateClassAd(strings.ReplaceAll(text, "_", ""), nil)
	}
	switch {
	case name == "mem" && !isNumber:
		bytes, err := ParseBytes(strings.ToUpper(strings.TrimRight(text, "Bb")) + "B")
		a["mem_mb"] = math.Ceil(float64(bytes) / 1e6)
		return err == nil
	case name == "runtime" && !isNumber:
		length, err := ParseLength(text)
		if err == nil {
			a[name] = length.Minutes()
		}
		return err == nil
	case name == "gres" && gresOfGPUs.MatchString(text):
		return a.read("gpu", cmp.Or(gresOfGPUs.FindStringSubmatch(text)[1], "1"))
	case !isNumber:
		return false
	case name == "mem":
		a["mem_mb"] = number
	case name == "mem_mib":
		a["mem_mb"] = math.Floor(number * (1 << 20) / 1e6)
	case name == "gpu" || name == "gpus" || name == "nvidia_gpu":
		a["gpu"] = max(a["gpu"], number)
	case slices.Contains([]string{"threads", "cpus_per_task", "tasks", "tasks_per_node", "nodes", "mem_mb", "mem_mb_per_cpu", "runtime"}, name):
		a[name] = number
	default:
		return false
	}
	return true
}

// node returns what Snakemake's Slurm plugin would ask for. It passes megabytes to Slurm, which reads them as MiB on each node.
func (a ruleAmounts) node() *node {
	n := &node{cores: cmp.Or(a["cpus_per_task"], a["threads"]), nodes: a["nodes"], gpus: a["gpu"]}
	processes := cmp.Or(a["tasks"], a["tasks_per_node"]*max(1, n.nodes))
	n.oneProcess = processes <= 1 || a["tasks"] == 0
	if processes > 1 {
		n.cores = processes * max(1, n.cores)
	}
	n.memory = (1 << 20) * cmp.Or(a["mem_mb_per_cpu"]*max(1, n.cores), a["mem_mb"]*max(1, n.nodes))
	if minutes, stated := a["runtime"]; stated {
		n.runtime = new(math.Round(60 * minutes))
	}
	return n
}
