package importer

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// dagman reads an HTCondor DAGMan file, and the files that it names.
type dagman struct {
	*condorFiles
	nodes   []*dagNode
	edges   []dagEdge
	limits  map[string]int  // how many nodes of a category may run at once
	ignored map[string]bool // commands that change no reservation
}

// dagNode is one of DAGMan's nodes, which may queue many jobs.
type dagNode struct {
	name, folder        string
	source              string      // the name of its submit file or of its description
	description         []statement // if it is given in line or by name
	described           bool
	prepended, appended map[string]string // its VARS
	category            string
	noop, done, final   bool
	inner               *dagScope // if it is a splice or a sub-DAG, which then has no jobs itself
	// What is worked out once all is read.
	hasParent, hasChild bool
	jobs                []node
}

type dagEdge struct {
	parent, child *dagNode
	anyway        bool
}

// dagScope is one DAG file, with those that it includes. A splice or a sub-DAG has its own.
type dagScope struct {
	prefix, folder string
	depth          int
	nodes          []*dagNode
	byName         map[string]*dagNode
	descriptions   map[string][]statement
	// later has the commands about nodes, which may come before those nodes.
	later []statement
	// first and last are the nodes, at any depth, that wait for none of the others and that none waits for.
	first, last []*dagNode
}

// dagmanCommands says of each command whether it bears on the graph.
var dagmanCommands = map[string]bool{
	"JOB": true, "NODE": true, "SUBDAG": true, "FINAL": true, "PARENT": true, "WEAK": true, "DONE": true, "SUBMIT-DESCRIPTION": true, "SUBMIT_DESCRIPTION": true,
	"SPLICE": true, "INCLUDE": true, "CONNECT": true, "PIN_IN": true, "PIN_OUT": true, "SERVICE": true, "PROVISIONER": true, "REJECT": true,
	"VARS": true, "CATEGORY": true, "MAXJOBS": true, "CONFIG": true,
	"SCRIPT": false, "PRE_SKIP": false, "RETRY": false, "ABORT-DAG-ON": false, "ABORT_DAG_ON": false, "PRIORITY": false, "TOLERANCE": false,
	"SET_JOB_ATTR": false, "ENV": false, "DOT": false, "NODE_STATUS_FILE": false, "JOBSTATE_LOG": false, "SAVE_POINT_FILE": false,
}

// isDAGMan reports whether the first line that is not a comment starts with a command.
func isDAGMan(text string) bool {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			_, known := dagmanCommands[strings.ToUpper(words[0])]
			return known
		}
	}
	return false
}

// under returns a path that is given from a folder.
func under(folder, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(folder, name)
}

func fromDAGMan(text string, options Options) (*agreement.Draft, error) {
	d := &dagman{condorFiles: newCondorFiles(options.Local), limits: map[string]int{}, ignored: map[string]bool{}}
	if err := d.readScope(&dagScope{}, statementsOf(text, "")); err != nil {
		return nil, err
	}
	g, err := d.graph()
	if err != nil {
		return nil, err
	}
	return g.draft(options)
}

func (d *dagman) readScope(scope *dagScope, statements []statement) error {
	scope.byName = map[string]*dagNode{}
	scope.descriptions = map[string][]statement{}
	from := len(d.nodes)
	if err := d.declare(scope, statements, scope.depth); err != nil {
		return err
	}
	for _, s := range scope.later {
		if err := d.relate(scope, s); err != nil {
			return err
		}
	}
	for _, n := range scope.nodes {
		if description, named := scope.descriptions[n.source]; named && !n.described {
			n.description = description
			n.described = true
		}
		if err := d.putLast(n, d.nodes[from:]); err != nil {
			return err
		}
	}
	for _, n := range d.nodes[from:] {
		if !n.hasParent {
			scope.first = append(scope.first, n)
		}
		if !n.hasChild {
			scope.last = append(scope.last, n)
		}
	}
	return nil
}

// putLast has a FINAL node wait for all the others, however they end.
func (d *dagman) putLast(n *dagNode, all []*dagNode) error {
	if !n.final {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(all), func(other *dagNode) bool { return other == n })
	return d.connect(others, []*dagNode{n}, true)
}

// declare reads the commands that make nodes, and keeps the others for later.
func (d *dagman) declare(scope *dagScope, statements []statement, depth int) error {
	if err := d.spend(len(statements)); err != nil {
		return err
	}
	for len(statements) > 0 {
		s := statements[0]
		statements = statements[1:]
		words := strings.Fields(s.text)
		command := strings.ToUpper(words[0])
		matters, known := dagmanCommands[command]
		var err error
		switch {
		case !known:
			err = agreement.UnknownTerm.In(s.place(), "DAGMan has no command %.40q", words[0])
		case !matters:
			d.ignored[command] = true
		case slices.Contains([]string{"JOB", "NODE", "FINAL", "SERVICE", "PROVISIONER", "SUBMIT-DESCRIPTION", "SUBMIT_DESCRIPTION"}, command):
			statements, err = d.declareJob(scope, s, statements)
		case command == "SPLICE":
			err = d.declareDAG(scope, s, words[1:], depth)
		case command == "SUBDAG":
			err = d.declareDAG(scope, s, words[min(2, len(words)):], depth)
		case command == "INCLUDE":
			err = d.include(scope, s, words[len(words)-1], depth)
		default:
			scope.later = append(scope.later, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *dagman) include(scope *dagScope, s statement, file string, depth int) error {
	if depth == maxNesting {
		return agreement.Cycle.In(s.place(), "%.60q includes itself, or too many others in turn", file)
	}
	included, err := d.statements(under(scope.folder, file))
	if err != nil {
		return agreement.Invalid.Because(s.place(), err)
	}
	return d.declare(scope, included, depth+1)
}

// declareJob reads a node or a named description. It returns the statements that follow any description in line.
func (d *dagman) declareJob(scope *dagScope, s statement, following []statement) (rest []statement, err error) {
	words := strings.Fields(s.text)
	command := strings.ToUpper(words[0])
	if len(words) < 3 {
		return nil, agreement.Malformed.In(s.place(), "%s needs a name and a file", command)
	}
	var description []statement
	closer := ""
	if words[2] == "{" {
		closer = "}"
	} else if tag, ok := strings.CutPrefix(words[2], "@="); ok {
		closer = "@" + tag
	}
	if closer != "" {
		end := slices.IndexFunc(following, func(s statement) bool { return s.text == closer || strings.HasPrefix(s.text, closer+" ") })
		if end < 0 {
			return nil, agreement.Malformed.In(s.place(), "a submit description lacks its closing %s", closer)
		}
		words = append(words, strings.Fields(following[end].text)[1:]...)
		description = following[:end]
		following = following[end+1:]
	}
	if strings.HasPrefix(command, "SUBMIT") {
		scope.descriptions[words[1]] = description
		return following, nil
	}
	if command == "SERVICE" || command == "PROVISIONER" {
		d.unused["when a "+command+" node runs"] = true
	}
	n := scope.newNode(words[1:])
	n.final = command == "FINAL"
	n.description = description
	n.described = closer != ""
	return following, d.add(n)
}

// newNode reads NAME FILE [DIR FOLDER] [NOOP] [DONE].
func (scope *dagScope) newNode(words []string) *dagNode {
	n := &dagNode{name: scope.prefix + words[0], source: words[1], folder: scope.folder}
	for i := 2; i < len(words); i++ {
		switch strings.ToUpper(words[i]) {
		case "DIR":
			i++
			n.folder = under(scope.folder, words[min(i, len(words)-1)])
		case "NOOP":
			n.noop = true
		case "DONE":
			n.done = true
		}
	}
	scope.nodes = append(scope.nodes, n)
	scope.byName[words[0]] = n
	return n
}

func (d *dagman) add(n *dagNode) error {
	d.nodes = append(d.nodes, n)
	return workflow.CheckSize(len(d.nodes))
}

// declareDAG reads a splice or a sub-DAG. A sub-DAG that has yet to be written is one task.
func (d *dagman) declareDAG(scope *dagScope, s statement, words []string, depth int) error {
	if len(words) < 2 {
		return agreement.Malformed.In(s.place(), "it needs a name and a file")
	}
	if depth == maxNesting {
		return agreement.Cycle.In(s.place(), "%.60q is part of itself, or is nested too deep", words[1])
	}
	n := scope.newNode(words)
	file := under(n.folder, n.source)
	isSplice := strings.EqualFold(s.text[:len("SPLICE")], "SPLICE")
	if !isSplice {
		_, found, err := d.optional(file)
		if err == nil && (!found || n.noop || n.done) {
			n.described = true
			return d.add(n)
		}
	}
	statements, err := d.statements(file)
	if err != nil {
		return agreement.Invalid.Because(s.place(), err)
	}
	n.inner = &dagScope{prefix: n.name + "+", folder: n.folder, depth: depth + 1}
	return d.readScope(n.inner, statements)
}

// relate reads a command about nodes that have been declared.
func (d *dagman) relate(scope *dagScope, s statement) error {
	words := strings.Fields(s.text)
	command := strings.ToUpper(words[0])
	switch {
	case command == "PARENT":
		return d.order(scope, s, words[1:], false)
	case command == "WEAK":
		return d.order(scope, s, words[min(2, len(words)):], true)
	case command == "CONFIG":
		return d.configure(scope, words[len(words)-1])
	case command == "MAXJOBS" && len(words) == 3:
		limit, err := strconv.ParseUint(words[2], 10, 31)
		if err != nil {
			return agreement.Invalid.In(s.place(), "%.40q is not a number of jobs", words[2])
		}
		d.limits[scope.category(words[1])] = int(limit)
		return nil
	case command == "DONE" && len(words) == 2, command == "CATEGORY" && len(words) == 3, command == "VARS" && len(words) > 2:
		return d.amend(scope, s, words)
	case slices.Contains([]string{"MAXJOBS", "DONE", "CATEGORY", "VARS"}, command):
		return agreement.Malformed.In(s.place(), "%s has too many or too few words after it", command)
	}
	return agreement.UnknownTerm.In(s.place(), "Parley cannot follow %s", command)
}

// category returns the full name of a category. One that starts with + is shared by all splices.
func (scope *dagScope) category(name string) string {
	if strings.HasPrefix(name, "+") {
		return name
	}
	return scope.prefix + name
}

// allNodes is the category of the limit on the whole workflow. No name in a file has a space.
const allNodes = "all nodes"

// dagmanSetting matches the settings that bear on how many jobs run, or on their sizes.
var dagmanSetting = regexp.MustCompile(`(?i)^DAGMAN_(MAX_JOBS|DEFAULT_APPEND_VARS|INSERT_SUB_FILE)`)

func (d *dagman) configure(scope *dagScope, file string) error {
	settings, _, err := d.optional(under(scope.folder, file))
	for _, s := range settings {
		parts := assignment.FindStringSubmatch(s.text)
		if parts == nil || !dagmanSetting.MatchString(parts[1]) {
			continue
		}
		limit, notWhole := strconv.ParseUint(parts[2], 10, 31)
		if notWhole == nil && scope.depth == 0 && strings.EqualFold(parts[1], "DAGMAN_MAX_JOBS_SUBMITTED") {
			d.limits[allNodes] = int(limit)
		} else {
			d.unused[parts[1]] = true
		}
	}
	return err
}

var (
	variable    = regexp.MustCompile(`([+]?[\w.]+)\s*=\s*"((?:[^"\\]|\\.)*)"`)
	unescapeVar = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// amend reads DONE, CATEGORY or VARS.
func (d *dagman) amend(scope *dagScope, s statement, words []string) error {
	nodes := []*dagNode{scope.byName[words[1]]}
	if strings.EqualFold(words[1], "ALL_NODES") {
		nodes = slices.DeleteFunc(slices.Clone(scope.nodes), func(n *dagNode) bool { return n.final })
	} else if nodes[0] == nil {
		return agreement.UnknownTask.In(s.place(), "there is no task %.60q", words[1])
	}
	variables := variable.FindAllStringSubmatch(s.text, -1)
	if err := d.spend(len(nodes) * (1 + len(variables))); err != nil {
		return err
	}
	for _, n := range nodes {
		switch command := strings.ToUpper(words[0]); {
		case n.inner != nil:
			d.unused[command+" for a whole sub-DAG"] = true
		case command == "DONE":
			n.done = true
		case command == "CATEGORY":
			n.category = scope.category(words[2])
		case strings.EqualFold(words[2], "APPEND"):
			n.appended = withVariables(n.appended, variables)
		default:
			n.prepended = withVariables(n.prepended, variables)
		}
	}
	return nil
}

func withVariables(macros map[string]string, variables [][]string) map[string]string {
	if macros == nil {
		macros = map[string]string{}
	}
	for _, v := range variables {
		macros[macroName(v[1])] = unescapeVar.Replace(v[2])
	}
	return macros
}

func (d *dagman) order(scope *dagScope, s statement, words []string, anyway bool) error {
	split := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "CHILD") })
	if split < 1 || split == len(words)-1 {
		return agreement.Malformed.In(s.place(), "PARENT needs names, then CHILD, then names")
	}
	var parents, children []*dagNode
	for i, name := range words {
		n := scope.byName[name]
		switch {
		case i == split:
		case n == nil:
			return agreement.UnknownTask.In(s.place(), "there is no task %.60q", name)
		case len(parents)+len(children) > workflow.MaxEdges:
			return errTooManyEdges()
		case i < split:
			parents = append(parents, n.ends().last...)
		default:
			children = append(children, n.ends().first...)
		}
	}
	return d.connect(parents, children, anyway)
}

// ends returns what a dependency on the node is attached to.
func (n *dagNode) ends() *dagScope {
	return cmp.Or(n.inner, &dagScope{first: []*dagNode{n}, last: []*dagNode{n}})
}

func errTooManyEdges() error {
	return agreement.TooLarge.Fault("there are more than %d dependencies", workflow.MaxEdges)
}

func (d *dagman) connect(parents, children []*dagNode, anyway bool) error {
	if len(d.edges)+len(parents)*len(children) > workflow.MaxEdges {
		return errTooManyEdges()
	}
	for _, parent := range parents {
		for _, child := range children {
			d.edges = append(d.edges, dagEdge{parent, child, anyway})
			parent.hasChild = true
			child.hasParent = true
		}
	}
	return nil
}

func (n *dagNode) kind() string {
	return strings.TrimSuffix(path.Base(n.source), path.Ext(n.source))
}

func (n *dagNode) jobName(i int) string {
	if len(n.jobs) == 1 {
		return n.name
	}
	return fmt.Sprint(n.name, ".", i)
}
