package importer

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// synonyms has what other tools call the fields of a request.
var synonyms = map[string][]string{
	"after":       {"depends", "depends_on", "dependencies", "needs", "requires", "parents"},
	"arguments":   {"args"},
	"command":     {"cmd", "run", "executable"},
	"cores":       {"cpu", "cpus", "threads", "ntasks"},
	"deadline":    {"by", "due"},
	"directory":   {"dir", "cwd", "chdir", "workdir"},
	"environment": {"env"},
	"memory":      {"mem", "ram"},
	"not_before":  {"start", "begin"},
	"retries":     {"retry"},
	"runtime":     {"for", "duration", "length"},
	"seconds":     {"time", "walltime", "time_limit", "timeout"},
	"tasks":       {"jobs", "steps"},
}

// adviceOnField returns a clause on what was probably meant by a field that a struct does not have.
func adviceOnField(typed string, in reflect.Type) string {
	fields := fieldsOf(in)
	if len(fields) == 0 {
		return ""
	}
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(fmt.Sprintf("%.60s", typed))), "-", "_")
	switch isTask := in == reflect.TypeFor[task](); {
	case isTask && (name == "gpus" || name == "gpu"):
		return `; ask for GPUs as "resources": {"gpus": 2}`
	case isTask && !slices.Contains(fields, name) && slices.Contains(fieldsOf(RequestType), name):
		return ` in a task; it belongs at the top, beside "tasks"`
	case in == RequestType && !slices.Contains(fields, name) && slices.Contains(fieldsOf(reflect.TypeFor[task]()), name):
		return ` at the top; it belongs in a task, under "tasks"`
	}
	if meant := nearestField(name, fields); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return "; the fields here are " + strings.Join(fields, ", ")
}

// nearestField returns the field for which a name is a synonym or a slip of the hand, or "".
func nearestField(name string, fields []string) string {
	nearest := ""
	least := 2 + len(name)/4 // the fewest edits that are no longer a slip
	for _, field := range fields {
		if slices.Contains(synonyms[field], name) {
			return field
		}
		if edits := levenshtein.ComputeDistance(name, field); edits < least {
			nearest = field
			least = edits
		}
	}
	return nearest
}

// fieldsOf returns the JSON names of a struct's fields.
func fieldsOf(t reflect.Type) []string {
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	var names []string
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}
