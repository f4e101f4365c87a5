package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

// sourcesOfLast says where the last task of a request gets its inputs, and what its edges carry.
func sourcesOfLast(tasks ...string) (string, error) {
	for i, task := range tasks {
		tasks[i] = fmt.Sprintf(`{"seconds": 1, "command": ["true"], %s}`, task)
	}
	offer, err := importer.Import([]byte(`{"tasks": [`+strings.Join(tasks, ",")+"]}"), importer.Options{})
	if err != nil {
		return "", err
	}
	w, err := workflow.Read(offer, workflow.Selection{})
	if err != nil {
		return "", err
	}
	last := w.Tasks[len(w.Tasks)-1]
	var words []string
	for _, input := range last.Program.Inputs {
		words = append(words, input.Path+"<"+input.Producer)
	}
	for _, edge := range last.After {
		words = append(words, fmt.Sprint(w.Tasks[edge.From].Name, ":", edge.Bytes))
	}
	return strings.Join(words, " "), nil
}

func TestAnInputComesFromTheNearestTaskThatMakesIt(t *testing.T) {
	const a = `"name": "a", "outputs": [{"path": "x", "bytes": "2kB"}, "d"]`
	for _, c := range []struct {
		tasks []string
		want  string
	}{
		{[]string{a, `"after": ["a"], "inputs": ["./x", "d/part", "own"]`}, "x<a d/part<a own< a:2001"},
		{[]string{a, `"after": [{"task": "a", "bytes": 9000}], "inputs": ["x"]`}, "x<a a:9000"},
		{[]string{a, `"name": "b", "after": ["a"]`, `"after": ["b"], "inputs": ["x"]`}, "x<a b:0 a:2000"},
		{[]string{a, `"name": "b", "after": ["a"], "outputs": ["x"]`, `"after": ["b"], "inputs": ["x"]`}, "x<b b:1"},
		{[]string{a, `"inputs": ["x"]`}, `an output of "a", which it does not wait for`},
		{[]string{a + `, "inputs": ["x"]`, `"inputs": ["x"]`}, "x<"},
		{[]string{a + `, "after": ["b"]`, `"name": "b", "after": ["c"]`, `"name": "c", "inputs": ["x"]`}, "x<"},
		{[]string{`"inputs": ["x"], "outputs": ["x"]`}, "x<"},
		{[]string{a, `"name": "b", "outputs": ["x"]`, `"after": ["a", "b"], "inputs": ["x"]`}, `an output of both "a" and "b"`},
		{[]string{`"inputs": ["x", "./x"]`}, "twice"},
		{[]string{`"outputs": ["d/x", "d"]`}, "is part of"},
		{[]string{`"outputs": ["/etc/x"]`}, "not a path inside"},
		{[]string{`"outputs": ["d/../../x"]`}, "not a path inside"},
		{[]string{`"inputs": [{"path": "x", "sha256": "../x"}]`}, "64 hexadecimal"},
		{[]string{`"inputs": [{"path": "x", "from": "sftp://host/x"}]`}, "rclone remotes"},
	} {
		got, err := sourcesOfLast(c.tasks...)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%v: got %q and %v, want %q", c.tasks, got, err, c.want)
		}
	}
}
