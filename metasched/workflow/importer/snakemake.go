package importer

import (
	"cmp"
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
	rules := snakefile{local: options.Local, rules: map[string]*node{}, unread: map[string]bool{}, seen: map[string]bool{}}
	if err := rules.find(); err != nil {
		return nil, err
	}
	g := &graph{}
	unsized := map[string]bool{}
	for _, job := range dag.Nodes {
		rule := rules.rules[job.Value.Rule]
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
	local  *Local
	rules  map[string]*node
	unread map[string]bool
	seen   map[string]bool // files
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
	return s.read(name, text)
}

var (
	ruleStart     = regexp.MustCompile(`^(?:rule|checkpoint)\s+(\w+)\s*:`)
	ruleKeyword   = regexp.MustCompile(`^(\w+)\s*:(.*)$`)
	includedFile  = regexp.MustCompile(`(?m)^\s*include\s*:\s*["']([^"']+)["']`)
	ruleResource  = regexp.MustCompile(`(?:^|,)\s*(\w+)\s*=\s*([^,]*)`)
	pythonComment = regexp.MustCompile(`\s*#.*`)
)

func (s *snakefile) read(name, text string) error {
	s.seen[name] = true
	for rule, keywords := range splitRules(text) {
		s.rules[rule] = s.size(rule, keywords)
	}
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

// splitRules returns the text under each keyword of each rule.
func splitRules(text string) map[string]map[string]string {
	rules := map[string]map[string]string{}
	var rule map[string]string
	var keyword string
	var ruleIndent, keywordIndent int
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(pythonComment.ReplaceAllString(line, ""))
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		start := ruleStart.FindStringSubmatch(content)
		parts := ruleKeyword.FindStringSubmatch(content)
		switch {
		case content == "":
		case start != nil:
			rule = map[string]string{}
			rules[start[1]] = rule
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
	return rules
}

func (s *snakefile) size(rule string, keywords map[string]string) *node {
	n := &node{oneProcess: true}
	if isTarget(keywords) {
		n.runtime = new(1.0)
	}
	values := ruleResource.FindAllStringSubmatch(keywords["resources"], -1)
	if threads, stated := keywords["threads"]; stated {
		values = slices.Insert(values, 0, []string{"", "threads", threads})
	}
	for _, v := range values {
		if !n.setResource(v[1], strings.Trim(v[2], `"' ,`)) {
			s.unread[rule+"."+v[1]] = true
		}
	}
	return n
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

// setResource reports whether it could use one of a rule's resources.
func (n *node) setResource(name, text string) bool {
	number, err := parseFinite(strings.ReplaceAll(text, "_", ""))
	isNumber := err == nil
	switch {
	case name == "mem":
		bytes, err := ParseBytes(strings.ToUpper(strings.TrimRight(text, "Bb")) + "B")
		n.memory = float64(bytes)
		return err == nil
	case name == "runtime" && !isNumber:
		length, err := ParseLength(text)
		if err == nil {
			n.runtime = new(length.Seconds())
		}
		return err == nil
	case !isNumber:
		return false
	case name == "runtime":
		n.runtime = new(60 * number)
	case name == "threads" || name == "cpus_per_task":
		n.cores = number
	case name == "mem_mb" || name == "mem_mib": // Slurm is given either as MiB
		n.memory = number * (1 << 20)
	case name == "gpu" || name == "gpus" || name == "nvidia_gpu":
		n.gpus = number
	default:
		return false
	}
	return true
}
