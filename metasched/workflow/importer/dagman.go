package importer

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// dagman reads an HTCondor DAGMan file.
type dagman struct {
	graph
	final   string          // the node that runs after all others
	done    map[string]bool // the nodes that need not run
	ignored map[string]bool // commands that change no reservation
	closer  string          // the line that ends the submit description being read
	inline  bool            // that description belongs to the last node
}

// dagmanCommands says of each command whether it bears on the graph.
var dagmanCommands = map[string]bool{
	"JOB": true, "NODE": true, "SUBDAG": true, "FINAL": true, "PARENT": true, "DONE": true, "SUBMIT-DESCRIPTION": true,
	"SPLICE": true, "INCLUDE": true, "CONNECT": true, "PIN_IN": true, "PIN_OUT": true, "SERVICE": true, "PROVISIONER": true, "REJECT": true,
	"SCRIPT": false, "PRE_SKIP": false, "RETRY": false, "ABORT-DAG-ON": false, "VARS": false, "PRIORITY": false, "CATEGORY": false,
	"MAXJOBS": false, "CONFIG": false, "SET_JOB_ATTR": false, "ENV": false, "DOT": false, "NODE_STATUS_FILE": false,
	"JOBSTATE_LOG": false, "SAVE_POINT_FILE": false,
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

func fromDAGMan(text string, options Options) (*agreement.Draft, error) {
	d := &dagman{done: map[string]bool{}, ignored: map[string]bool{}}
	var statement strings.Builder
	number := 0
	for line := range strings.Lines(text + "\n\n") {
		number++
		line, continues := strings.CutSuffix(strings.TrimSpace(line), `\`)
		if strings.HasPrefix(line, "#") {
			continue
		}
		if statement.WriteString(line + " "); continues {
			continue
		}
		if err := d.read(strings.TrimSpace(statement.String()), fmt.Sprint("line ", number)); err != nil {
			return nil, err
		}
		statement.Reset()
	}
	if d.closer != "" {
		return nil, agreement.Malformed.Fault("a submit description lacks its closing %s", d.closer)
	}
	return d.finish().draft(options)
}

func (d *dagman) read(line, place string) error {
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	} else if d.closer != "" {
		return d.describe(line, place)
	}
	command, last := strings.ToUpper(words[0]), words[len(words)-1]
	switch matters, known := dagmanCommands[command]; {
	case !known:
		return agreement.UnknownTerm.In(place, "DAGMan has no command %.40q", words[0])
	case !matters:
		d.ignored[command] = true
		return nil
	case last == "{":
		d.closer = "}"
	case strings.HasPrefix(last, "@="):
		d.closer = "@" + last[2:]
	}
	switch d.inline = command != "SUBMIT-DESCRIPTION"; command {
	case "SUBMIT-DESCRIPTION":
		d.ignored[command] = true
	case "JOB", "NODE", "FINAL":
		return d.node(command, words[1:], place)
	case "SUBDAG":
		return d.node(command, words[min(2, len(words)):], place)
	case "PARENT":
		return d.order(words[1:], place)
	case "DONE":
		d.done[last] = true
	default:
		return agreement.UnknownTerm.In(place, "Parley cannot follow %s: give it one file, with every node as a JOB or a SUBDAG", command)
	}
	return nil
}

// describe reads a line of a submit description.
func (d *dagman) describe(line, place string) error {
	key, value, _ := strings.Cut(line, "=")
	number := numbers{place: place}
	switch key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value); {
	case line == d.closer || strings.HasPrefix(line, d.closer+" "):
		d.closer = ""
	case d.inline && key == "request_cpus":
		d.nodes[len(d.nodes)-1].cores = number.read(key, value)
		d.nodes[len(d.nodes)-1].oneProcess = true
	case d.inline && key == "request_memory":
		d.nodes[len(d.nodes)-1].memory = number.mebibytes(value)
	}
	return number.err
}

func (d *dagman) node(command string, words []string, place string) error {
	if len(words) < 2 {
		return agreement.Malformed.In(place, "%s needs a name and a file", command)
	}
	n := node{name: words[0], kind: strings.TrimSuffix(path.Base(words[1]), path.Ext(words[1]))}
	for i := 2; i < len(words); i++ {
		switch strings.ToUpper(words[i]) {
		case "DIR":
			i++
		case "NOOP":
			n.runtime, n.kind = new(1.0), ""
		case "DONE":
			d.done[n.name] = true
		}
	}
	if d.nodes = append(d.nodes, n); command == "FINAL" {
		d.final = n.name
	}
	return workflow.CheckSize(len(d.nodes))
}

func (d *dagman) order(words []string, place string) error {
	split := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "CHILD") })
	if split < 1 || split == len(words)-1 {
		return agreement.Malformed.In(place, "PARENT needs names, then CHILD, then names")
	}
	if len(d.links)+split*(len(words)-split-1) > workflow.MaxEdges {
		return agreement.TooLarge.In(place, "there are more than %d dependencies", workflow.MaxEdges)
	}
	for _, parent := range words[:split] {
		for _, child := range words[split+1:] {
			d.links = append(d.links, link{parent, child})
		}
	}
	return nil
}

func (d *dagman) finish() *graph {
	d.nodes = slices.DeleteFunc(d.nodes, func(n node) bool { return d.done[n.name] })
	d.links = slices.DeleteFunc(d.links, func(l link) bool { return d.done[l.parent] || d.done[l.child] })
	for _, n := range d.nodes {
		if d.final != "" && n.name != d.final {
			d.links = append(d.links, link{n.name, d.final})
		}
	}
	d.notes = append(d.notes, "submit files are not read, so a node has one core unless it is described in line")
	if len(d.done) > 0 {
		d.notes = append(d.notes, fmt.Sprint("nodes left out, since they are done: ", len(d.done)))
	}
	if len(d.ignored) > 0 {
		d.notes = append(d.notes, "commands that were passed over: "+strings.Join(slices.Sorted(maps.Keys(d.ignored)), ", "))
	}
	return &d.graph
}
